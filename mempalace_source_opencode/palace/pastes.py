"""Finds huge pastes of machine text: logs, data, base64, minified code.

Filed in full, one paste would take minutes to embed, and its thousands of drawers would bury every answer.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

# In characters. Less than this makes a few dozen drawers, which do no harm.
HUGE = 30_000

# Whole lines, unless one is longer.
_WINDOW = re.compile(r".{1,800}(?:\n|\Z)|.{1,800}", re.DOTALL)
_PARAGRAPH = re.compile(r"(?:^(?![ \t]*+(?:```|~~~|\r?$))[^\n]++\n?)++", re.MULTILINE)
_SYMBOL = re.compile(r"[\[\]{}<>=/\\|_$;:+&^%@~()]")
_DIGIT = re.compile(r"[0-9]")
_UNBROKEN = re.compile(r"[!-~]{48,}")
_SENTENCE_END = re.compile(r"[^\W\d][.!?](?:\s|$)|[。！？।؟]")
_LOG_LINE = re.compile(
    r"^[^\n]{0,30}?(?:\d\d:\d\d:\d\d|\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b)", re.MULTILINE
)


class Section(NamedTuple):
    start: int
    end: int
    is_filed: bool


def sections(text: str) -> list[Section]:
    """All of the text, in order. Of a paste, the start, the end and any prose within it are filed."""
    found, at = [], 0
    for start, end in _unfiled(text) if len(text) >= HUGE else ():
        found += [Section(at, start, True), Section(start, end, False)]
        at = end
    return [*found, Section(at, len(text), True)]


def _unfiled(text: str) -> Iterator[tuple[int, int]]:
    windows = _WINDOW.findall(text)
    starts = [0, *accumulate(map(len, windows))]
    kinds = "".join("m" if _is_machine_text(window) else "p" for window in windows)
    # A log has its wordy stretches.
    for run in re.finditer("m(?:p{0,3}m)*+", kinds):
        if starts[run.end()] - starts[run.start()] < HUGE or run[0].count("m") < 2 * run[0].count("p"):
            continue
        # The first and last windows are the sample, and may hold the person's words as well.
        start, end = starts[run.start() + 1], starts[run.end() - 1]
        seen = set()
        for paragraph in _PARAGRAPH.finditer(text, starts[run.start()], starts[run.end()]):
            if not _is_machine_text(paragraph[0]) and (words := _DIGIT.sub("", paragraph[0])) not in seen:
                seen.add(words)
                if start < min(paragraph.start(), end):
                    yield start, min(paragraph.start(), end)
                start = max(start, paragraph.end())
        if start < end:
            yield start, end


def _is_machine_text(text: str) -> bool:
    """By signs that no language's prose has. Repetition alone is none of them."""
    size = len("".join(text.split()))
    if len(_SYMBOL.findall(text)) > size * 0.1 or len(_DIGIT.findall(text)) > size * 0.35:
        return True
    if sum(map(len, _UNBROKEN.findall(text))) > size * 0.5:
        return True
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 3:
        return False
    # A record of a meeting has times on its lines too, but it has sentences.
    if len(_SENTENCE_END.findall(text)) >= len(lines) / 2:
        return len(re.findall(r"\d{4}-\d\d-\d\d[T ]\d\d:|\b(?:DEBUG|INFO|WARN)", text)) >= len(lines) / 2
    openings = {_DIGIT.sub("", line).strip()[:4] for line in lines}
    return len(_LOG_LINE.findall(text)) >= len(lines) / 2 or len(openings) <= len(lines) / 3
