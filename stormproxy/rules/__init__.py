"""Profiles, and the schedule that decides which of their rules fire."""
