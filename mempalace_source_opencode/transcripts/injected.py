"""Separates a person's words from what memory plugins added to their message.

Filed recall would be recalled and filed again. But a person may also write about these plugins, so a block
is removed only where a plugin would put it: whole, on lines of its own or at the message's edge, and not in
a code fence.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from ..model import Block, Exchange
from .exchanges import joined_by_speaker

# Raise it when a change to what is kept should reach the transcripts already written.
KEEPING_VERSION = 1

_TAGS = (
    "mempalace-recall",
    "system-reminder",
    "system_reminder",
    "memory_context",  # opencode-mem
    "opencode-mem-context",
    "claude-mem-context",
    "hindsight_memories",
)
_BRACKET_TAGS = ("MemPalace Identity", "MemPalace Recall", "MemPalace L1")  # opencode-mempalace-persistence
_TAG_OR_FENCE = (
    rf"[<\[](/?)((?<!\[)(?:{'|'.join(_TAGS)})|(?<!<)(?:{'|'.join(_BRACKET_TAGS)}))"
    r"(?: [^<>\]\n]{0,200})?[>\]]|(?<![^\n]) {0,3}(```|~~~)"
)

# opencode-mempalace and its forks write this header, their text, a blank line, and then the person's text.
_HEADER = r'(\s*+"?)\[SYSTEM [—–-] MemPalace Context Load\]\r?\n'
_LINES = r"(?:[^\n]++(?:\n|\Z))"
# Their text has blank lines of its own, so each known form is followed to its end.
_CONTEXT = rf"""(?x)
    (?: \[MemPalace[ ]Project[ ]Wing\]\n {_LINES}*+ \n )?
    (?: .{{3000,4000}}? \n\.\.\.\[Memory[ ]Truncated\]
      | .{{0,2000}}? \n<!--[ ]MEMPALACE[ ]-->
      | Spawn[ ]a[ ]background .{{0,2000}}? when[ ]the[ ]notification[ ]arrives\.
      | (?: (?:Wake-up[ ]text|\#\#[ ]L0) .{{0,4000}}? \n\n )?                 # `mempalace wake-up`
        \#\#[ ](?:L1|Palace[ ]is[ ]busy) {_LINES}++ (?: \n\[[^\n]*\]\n (?:[ ][ ]{_LINES})++ )*+
      | (?:Wake-up[ ]text|\#\#[ ]L0) {_LINES}++ \nNo[ ]palace[ ]found {_LINES}
      | {_LINES}*+ )
    \n{{0,2}}
"""
_MOST_LAYERS = 8


def remove_injected(exchange: Exchange) -> None:
    prompt = [
        Block("user", without_injected(b.text))
        for b in takewhile(lambda b: b.role == "user", exchange.blocks)
    ]
    exchange.blocks[: len(prompt)] = joined_by_speaker(prompt)


def without_injected(text: str) -> str:
    """The person's own words, verbatim. Applying it again changes nothing."""
    # Plugins stack, each around the others' text, so removing one block can bring another to the edge.
    words = text
    for _ in range(_MOST_LAYERS):
        shorter = _without_blocks(_without_context_load(words))
        if len(shorter) == len(words):
            return words
        words = shorter
    # No real stack is this deep. Leaving such text whole keeps the time linear and the result stable.
    return text


def _without_context_load(text: str) -> str:
    if "MemPalace Context Load]" not in text:
        return text
    quote, position = "", 0
    header_at, context_at = re.compile(_HEADER).match, re.compile(_CONTEXT, re.DOTALL).match
    while (header := header_at(text, position)) and (context := context_at(text, header.end())):
        quote, position = quote or header[1].strip(), context.end()
    return quote + text[position:] if position < len(text) else ""


def _without_blocks(text: str) -> str:
    if "[/MemPalace " not in text and not ("</" in text and any(tag in text for tag in _TAGS)):
        return text
    kept, position = [], 0
    for start, end in _blocks(text):
        kept.append(text[position:start])
        position = _after_line_breaks(text, end)
    if not kept:
        return text
    if text[position:].strip() in ("", '"'):
        # The line breaks before a closing block were the plugin's too.
        words = "".join(kept).rstrip("\r\n") + text[position:].strip()
        return "" if words.strip() in ("", '""') else words
    return "".join(kept) + text[position:]


def _after_line_breaks(text: str, position: int) -> int:
    breaks = re.compile(r"(?:[ \t]*+\r?\n)*+").match(text, position)
    return breaks.end() if breaks else position


def _blocks(text: str) -> Iterator[tuple[int, int]]:
    marks = list(re.finditer(_TAG_OR_FENCE, text))
    first = len(text) - len(text.lstrip().removeprefix('"'))
    last = len(text.rstrip().removesuffix('"'))
    closers = _closers(text, marks)
    fence, end = "", 0
    for mark in marks:
        if mark.start() < end:
            continue
        if mark[3]:
            fence = "" if fence == mark[3] else fence or mark[3]
        elif (closer := closers.get(mark.start())) and (not fence or closer.end() >= last):
            starts_line = mark.start() in (first, end) or text[mark.start() - 1] == "\n"
            ends_message = closer.end() >= last
            if _is_tall(text, mark) and _is_tall(text, closer):
                is_block = starts_line or ends_message
            else:
                # "<tag> is what I see, and it ends with </tag>" is a sentence.
                ends_line = ends_message or text[closer.end()] in "\r\n<"
                is_block = starts_line and ends_line and text[mark.end()] != " "
            if is_block:
                yield mark.start(), closer.end()
                end = closer.end()


def _is_tall(text: str, tag: re.Match[str]) -> bool:
    """Whether a line break parts the tag from the block's content."""
    return text.endswith("\n", 0, tag.start()) if tag[1] else text.startswith(("\n", "\r\n"), tag.end())


def _closers(text: str, marks: list[re.Match[str]]) -> dict[int, re.Match[str]]:
    """The closing tag for each opening tag's place."""
    closers = {}
    # Recalled text can mention these tags, paired or not, so tall tags are first paired among themselves.
    for tall_only in (False, True):
        opened: dict[str, list[int]] = {tag: [] for tag in _TAGS + _BRACKET_TAGS}
        for mark in marks:
            if mark[3] or (tall_only and not _is_tall(text, mark)):
                continue
            if not mark[1]:
                opened[mark[2]].append(mark.start())
            elif opened[mark[2]]:
                closers[opened[mark[2]].pop()] = mark
    return closers
