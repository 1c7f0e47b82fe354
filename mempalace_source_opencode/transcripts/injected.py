"""Separates a person's words from what memory plugins added to their message."""

import re

_BLOCK = re.compile(r"(?ms)^<(system[-_]reminder|mempalace-recall)>.*?</\1>\n*")
_CONTEXT_LOAD = re.compile(r"(?s)\A\[SYSTEM — MemPalace Context Load\]\n.*?(?:\n\n|\Z)")


def without_injected(text: str) -> str:
    return _BLOCK.sub("", _CONTEXT_LOAD.sub("", text))
