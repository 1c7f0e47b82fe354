"""What a conversation is told from memory."""
