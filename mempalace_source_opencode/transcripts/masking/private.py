"""What the person marked with `<private>`. Apple's logs and generic types use the same tag as plain text."""

import re
from bisect import bisect
from collections.abc import Iterator

from .rules.values import Span, regex

_TAG = r"(?i)<(/?)private\s*+>"
_FENCE = r"(?m)^ {0,3}(?:```|~~~)"
_LOG_LINE = r"\d\d:\d\d:\d\d|\w\[\d+(?::\w+)?\]|[\[(]com\.apple\.|\w=<private>"
_LAST_FIELD = r"(?m)\w: <private>\r?$"


def private_spans(text: str) -> list[Span]:
    if "<" not in text or not (tags := list(regex(_TAG).finditer(text))):
        return []
    plain = set(_plain_tags(text, tags))
    spans: list[Span] = []
    opened: list[int] = []
    passed: list[int] = []
    for tag in tags:
        if not tag[1]:
            (passed if tag.start() in plain else opened).append(tag.start())
        elif opened or passed:
            # A closing tag that nothing else accounts for shows that a plain-looking one was meant.
            spans.append(((opened or passed).pop(), tag.end(), "private"))
    return [*spans, (opened[0], len(text), "private")] if opened else spans


def _plain_tags(text: str, tags: list[re.Match[str]]) -> Iterator[int]:
    """The places of those that stand for a value or a type. In doubt, a tag is a marker."""
    fences = [fence.start() for fence in regex(_FENCE).finditer(text)]
    is_listing = len(regex(_LAST_FIELD).findall(text)) > 1
    for tag in tags:
        before = text[max(0, tag.start() - 400) : tag.start()].rpartition("\n")[2]
        after = text[tag.end() : tag.end() + 8]
        if tag[0] == "<Private>" and regex(r"[\w:]\Z").search(before[-1:]) and not after[:1].isalnum():
            yield tag.start()
        elif before.strip() and not after[:1].isalnum():
            fences_before = bisect(fences, tag.start())
            if (
                regex(r"""[=`"'(\[/@]""").match(before[-1])
                or regex(r"[,;)\]}>]|[.:](?:\s|\d|\Z)| tags?\b").match(after)
                or regex(_LOG_LINE).search(before)
                or (fences_before % 2 and fences_before < len(fences))
                or (is_listing and regex(_LAST_FIELD).match(text, tag.start() - 3))
            ):
                yield tag.start()


def private_words(span: str) -> str:
    """What stands between the tags, as a reply would repeat it. Empty if part of it is masked already."""
    return "" if "[masked:" in span else regex(_TAG).sub("", span).strip().rstrip(".!?")
