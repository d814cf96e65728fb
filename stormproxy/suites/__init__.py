"""The suite format: the agent, its golden prompts, and what must hold."""
