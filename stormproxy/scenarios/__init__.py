"""What happens within a trial: one prompt, a conversation, or a scenario's steps."""
