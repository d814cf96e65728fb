"""Session files: their format, redaction, and the matching of requests to recordings."""
