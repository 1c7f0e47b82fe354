"""Puts OpenCode conversations into MemPalace."""

__version__ = "0.1.0"
