"""Judges a trial from its record. Nothing here does any input or output."""
