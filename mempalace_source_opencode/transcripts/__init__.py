"""What is kept of a conversation, and the files that keep it."""
