"""Carries MCP's older HTTP+SSE transport, where a call is a POST and its reply comes on a shared GET stream.

Each call is made one exchange, whose response is the call's own events from the stream. So rules, faults, sessions
and replay treat it as they treat a call over Streamable HTTP.
"""
