"""What a run found: its format, scores and findings."""
