"""Cuts text into pieces that fit a drawer, at the most natural boundary on offer."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator

# How many of a text's characters the embedder reads.
Readable = Callable[[str], int]

_FENCE_OR_BREAK = re.compile(r"^[ \t]*(`{3,}|~{3,})([^\n]*)|\n(?:[ \t\r]*+\n)*+", re.MULTILINE)
_LIST_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) ")
_HEADING = re.compile(r"#{1,6} [^\n]*|\*\*[^\n*]+\*\*:?")
_WELL_FILLED = 0.7
_CONTENT = re.compile(r"\S")
# Each matches up to the last boundary of its kind: a line, a sentence, a word.
_FALLBACKS = [
    re.compile(f".*{end}", re.DOTALL) for end in (r"\n", r"(?:[.!?;]\s|[。！？；])", r"(?:\s|[，、])")
]


def _boundaries(text: str) -> tuple[list[int], list[int]]:
    """Where a paragraph or code block ends, and where an item of a list does. A heading ends neither."""
    blocks, items, fence = [], [], ""
    for found in _FENCE_OR_BREAK.finditer(text):
        at = found.start()
        if not found[1]:
            if fence or _HEADING.fullmatch(text, text.rfind("\n", 0, at) + 1, at):
                continue
            if len(found[0]) > 1 or text.startswith(("```", "~~~", "#"), found.end()):
                blocks.append(at)
            elif _LIST_ITEM.match(text, found.end()) and text[at - 1] != ":":
                items.append(at)
        elif not fence:
            fence = "" if "`" in found[2] else found[1]
        elif found[1].startswith(fence) and not found[2].strip():
            fence = ""
            blocks.append(found.end())
    return blocks, items


def _last_between(positions: list[int], after: int, limit: int) -> int | None:
    index = bisect_right(positions, limit)
    return positions[index - 1] if index and positions[index - 1] > after else None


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
        ends = _boundaries(text)
        start = 0
        while content := _CONTENT.search(text, start):
            line_start = text.rfind("\n", start, content.start()) + 1
            is_indent = (line_start or not start) and content.start() - line_start < self.size // 8
            start = line_start if is_indent else content.start()
            limit = start + self._readable(text[start : start + self.size])
            end = len(text) if limit >= len(text) else self._boundary(text, ends, start, limit, keep_together)
            yield text[start:end].rstrip()
            start = end

    def _boundary(
        self, text: str, ends: tuple[list[int], list[int]], start: int, limit: int, keep_together: int
    ) -> int:
        room = limit - start
        earliest = max(start + room // 5, min(keep_together, limit - room // 10))
        block, item = (_last_between(positions, earliest, limit) or 0 for positions in ends)
        # Full drawers are found more often, so a list is split sooner than a drawer is left half empty.
        if block or item:
            return block if block > start + room * _WELL_FILLED else max(block, item)
        for fallback in _FALLBACKS:
            if found := fallback.match(text, max(earliest, start + room // 2), limit):
                return found.end()
        # Half a word can take more tokens than it did as part of the whole.
        while limit - start > 1 and not self.fits(text[start:limit]):
            limit -= 1
        return max(limit, start + 1)
