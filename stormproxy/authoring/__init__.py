"""Helps to write scenarios: what they cover, and drafts of new ones."""
