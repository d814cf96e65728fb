"""WebSockets: their messages go through exchanges, and so meet rules, recordings and the session."""
