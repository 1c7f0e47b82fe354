"""Drawers, wings, embedding and writing. Knows nothing of OpenCode's formats."""
