"""Cuts text into pieces that fit a drawer, at the most natural boundary on offer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator

# How many of a text's characters the embedder reads.
Readable = Callable[[str], int]

_FENCE_OR_GAP = re.compile(r"^[ \t]*(`{3,}|~{3,})([^\n]*)|\n(?:[ \t\r]*+\n)++", re.MULTILINE)
_HEADING = re.compile(r"#{1,6} [^\n]*|\*\*[^\n*]+\*\*:?")
_CONTENT = re.compile(r"\S")
# Each matches up to the last boundary of its kind: a line, a sentence, a word.
_FALLBACKS = [
    re.compile(f".*{end}", re.DOTALL) for end in (r"\n", r"(?:[.!?;]\s|[。！？；])", r"(?:\s|[，、])")
]


def _paragraph_ends(text: str) -> list[int]:
    """Where a paragraph or code block ends. A heading stays with what follows it."""
    ends, fence = [], ""
    for found in _FENCE_OR_GAP.finditer(text):
        if not found[1]:
            line_start = text.rfind("\n", 0, found.start()) + 1
            if not fence and not _HEADING.fullmatch(text, line_start, found.start()):
                ends.append(found.start())
        elif not fence:
            if "`" not in found[2]:
                fence = found[1]
                if found.start() > 1 and text[found.start() - 2] != "\n":
                    ends.append(found.start() - 1)
        elif found[1].startswith(fence) and not found[2].strip():
            fence = ""
            ends.append(found.end())
    return ends


class Cutter:
    def __init__(self, size: int, readable: Readable = len) -> None:
        self.size = size
        self._readable = readable

    def fits(self, text: str) -> bool:
        return len(text) <= self.size and self._readable(text) == len(text)

    def cut(self, text: str, keep_together: int = 0) -> Iterator[str]:
        """Verbatim pieces; only white space between them is dropped.

        No boundary is chosen within the first `keep_together` characters. Appending to the text can
        change only the pieces at its end.
        """
        ends = _paragraph_ends(text) if len(text) > self.size // 8 else []
        start = 0
        while content := _CONTENT.search(text, start):
            line_start = text.rfind("\n", start, content.start()) + 1
            is_indent = (line_start or not start) and content.start() - line_start < self.size // 8
            start = line_start if is_indent else content.start()
            limit = start + self._readable(text[start : start + self.size])
            end = len(text) if limit >= len(text) else self._boundary(text, ends, start, limit, keep_together)
            yield text[start:end].rstrip()
            start = end

    def _boundary(self, text: str, ends: list[int], start: int, limit: int, keep_together: int) -> int:
        room = limit - start
        earliest = max(start + room // 5, min(keep_together, limit - room // 10))
        if candidates := ends[bisect_left(ends, earliest + 1) : bisect_right(ends, limit)]:
            return candidates[-1]
        for fallback in _FALLBACKS:
            if found := fallback.match(text, max(earliest, start + room // 2), limit):
                return found.end()
        # Half a word can take more tokens than it did as part of the whole.
        while limit - start > 1 and not self.fits(text[start:limit]):
            limit -= 1
        return max(limit, start + 1)
