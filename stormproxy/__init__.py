"""A chaos proxy for AI agents. docs/compatibility.md says what is public."""

__version__ = "0.1.0"
