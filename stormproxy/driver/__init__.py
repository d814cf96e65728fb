"""Sends prompts to an agent through lanes, and collects the verdicts."""
