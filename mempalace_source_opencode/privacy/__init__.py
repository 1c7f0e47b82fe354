"""What may be kept and shown, and the only way that anything is removed for good."""
