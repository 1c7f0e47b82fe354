"""Replaces secrets in text with `[masked:<kind>]`."""

import re
from collections import Counter
from collections.abc import Sequence

RULES_VERSION = 1

_MARKER = re.compile(r"(\[masked:[a-z-]{1,40}\])")
_PRIVATE = r"(?is)<private>.*?(?:</private>|\Z)"
_RULES = [
    ("private-key", r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)"),
    ("github-token", r"gh[pousr]_[A-Za-z0-9]{30,}"),
    ("anthropic-key", r"sk-ant-[\w-]{20,}"),
    ("openai-key", r"sk-proj-[\w-]{20,}"),
    ("aws-key", r"AKIA[A-Z0-9]{16}"),
]


class Masker:
    def __init__(self, patterns: Sequence[str] = (), allow: Sequence[str] = (), enabled: bool = True) -> None:
        self.counts: Counter[str] = Counter()
        self._rules = [*_RULES, *(("custom", pattern) for pattern in patterns)] if enabled else []
        self._allow = frozenset(allow)

    def mask(self, text: str) -> str:
        text = re.sub(_PRIVATE, lambda found: self._marker("private"), text)
        for kind, pattern in self._rules:
            pieces = _MARKER.split(text)
            pieces[::2] = [self._mask_piece(piece, kind, pattern) for piece in pieces[::2]]
            text = "".join(pieces)
        return text

    def _mask_piece(self, piece: str, kind: str, pattern: str) -> str:
        return re.sub(
            pattern, lambda found: found[0] if found[0] in self._allow else self._marker(kind), piece
        )

    def _marker(self, kind: str) -> str:
        self.counts[kind] += 1
        return f"[masked:{kind}]"
