"""Putting the plugin into OpenCode, and checking that it works."""
