"""Decodes, redacts and writes exchanges in a process of their own, so that traffic never waits for that."""
