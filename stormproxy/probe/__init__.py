"""Code that runs inside the agent's own processes, whose Python may be as old as 3.9 and may lack stormproxy.

So it uses only the standard library, and its modules import each other by relative names.
"""
