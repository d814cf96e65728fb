"""Session files: their format, and how they are recorded, read and exported."""
