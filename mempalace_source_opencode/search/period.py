"""The time that a question names, as in "the bug that we fixed in March". No passage says when it was written."""

import re
from contextlib import suppress

from ..errors import UsageFailure
from ..support.dates import parse_date

_MONTH = "(?:january|february|march|april|may|june|july|august|september|october|november|december)"
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_NAMED = re.compile(
    rf"""\b(?:
        (?:in|on|of|from|during|around|before|after|early|late)\s(?:the\s)?
        ((?:{_DAY}\s(?:of\s)?)?{_MONTH}(?:\s{_DAY})?(?:,?\s\d{{4}})?|\d{{4}}-\d\d-\d\d|{_WEEKDAY})
        |(yesterday|last\s(?:week|month|{_WEEKDAY})|\w+\s(?:day|week|month)s?\sago)
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)


def period_in(query: str) -> tuple[int, int] | None:
    """Its start and end. The dates in a paste of several lines are not the person's."""
    if "\n" not in query and (found := _NAMED.search(query)):
        with suppress(UsageFailure):
            return parse_date(found[1] or found[2]), parse_date(found[1] or found[2], end=True)
    return None
