"""Reads the files that users write, and explains their mistakes."""
