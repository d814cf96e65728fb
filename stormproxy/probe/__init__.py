"""Code that runs inside the agent's own process. It uses only the standard library."""
