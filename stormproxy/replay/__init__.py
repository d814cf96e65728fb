"""Matches requests with recorded exchanges, and serves their replies."""
