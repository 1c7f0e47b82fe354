"""Finds secrets and `<private>` text, and puts markers in their place."""

from .masker import MARKER, RULES_VERSION, Masker

__all__ = ["MARKER", "RULES_VERSION", "Masker"]
