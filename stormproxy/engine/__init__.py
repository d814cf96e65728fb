"""Runs trials: it owns the proxy and the agents, and reports what happens as events."""
