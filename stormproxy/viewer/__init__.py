"""The web view. `stormproxy ui` serves it, and report.html is the same page with its data inside."""
