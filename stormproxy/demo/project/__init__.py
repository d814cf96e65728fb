"""The agent that the demo hunts, before and after its fix. The demo copies both files to its folder."""
