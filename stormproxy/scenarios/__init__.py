"""Help with writing scenarios, and with reading runs."""
