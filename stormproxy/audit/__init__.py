"""Judges recorded traffic, with no agent to drive and no clean run to compare with."""
