"""How often the timer runs."""

import re
from datetime import timedelta

from ..errors import UsageFailure

DEFAULT = timedelta(minutes=15)

_UNITS = {"d": 24 * 60, "h": 60, "m": 1}
# Only a timer set by the clock catches up after sleep, and a clock repeats evenly only at these.
_CHOICES = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, *(60 * hours for hours in (1, 2, 3, 4, 6, 8, 12, 24)))


def parse(text: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,6}) *(m|min|minutes?|h|hours?|d|days?)", text.strip().lower())
    if not found:
        raise _refusal(repr(text))
    return timedelta(minutes=int(found[1]) * _UNITS[found[2][0]])


def in_minutes(every: timedelta) -> int:
    minutes = every / timedelta(minutes=1)
    if minutes not in _CHOICES:
        raise _refusal(spell(int(minutes)) if minutes.is_integer() else f"{every.total_seconds():g}s")
    return int(minutes)


def spell(minutes: int) -> str:
    return next(
        (f"{minutes // size}{unit}" for unit, size in _UNITS.items() if minutes and not minutes % size), "0m"
    )


def _refusal(given: str) -> UsageFailure:
    return UsageFailure(
        f"A timer cannot run every {given}: it goes by the clock, so the interval must divide an hour "
        f"or a day. Use one of {', '.join(map(spell, _CHOICES))}."
    )
