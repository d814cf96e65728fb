"""Runs a game day on one proxy or several, and reports on it."""
