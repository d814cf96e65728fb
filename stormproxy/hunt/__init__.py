"""Finds failures without being told where, and leaves a file that reproduces each."""
