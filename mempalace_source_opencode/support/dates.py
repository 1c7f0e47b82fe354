"""Dates as people type and read them. Times are epoch milliseconds; a date without a zone is local."""

import re
import time
import warnings
from datetime import datetime

from ..errors import UsageFailure

DAY = 86_400_000

_UNITS = {
    "minutes": ("min", "minute"),
    "hours": ("h", "hr", "hour"),
    "days": ("d", "day"),
    "weeks": ("w", "wk", "week"),
    "months": ("mo", "month"),
    "years": ("y", "yr", "year"),
}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_AGO = re.compile(rf"(\d{{1,6}}(?:\.\d+)?|(?:an?|last|{'|'.join(_NUMBERS)}) )\s*([a-z]+?)s?(?: ago)?")
_EXAMPLES = 'Write it like 2026-08-14, "14 Aug 2026", 7d or "2 weeks ago".'


def now() -> int:
    return time.time_ns() // 1_000_000


def local(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000)


def shown(milliseconds: int) -> str:
    return f"{local(milliseconds):%Y-%m-%d %H:%M}"


def parse_date(text: str, *, end: bool = False) -> int:
    """The moment meant. With `end`, a day, month or year includes all of itself."""
    try:
        # dateutil only warns of a zone that it does not know, and passes over it.
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            return round(_parse(" ".join(text.split()), end).timestamp() * 1000)
    except (ValueError, OSError, ArithmeticError, RuntimeWarning) as error:
        raise UsageFailure(f"Cannot read {text!r} as a date. {_EXAMPLES}") from error


def parse_period(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    first = None if since is None else parse_date(since)
    last = None if until is None else parse_date(until, end=True)
    if first is not None and last is not None and first >= last:
        raise UsageFailure(f"--since {since} is after --until {until}. Swap them.")
    return first, last


def _parse(text: str, end: bool) -> datetime:
    from dateutil.relativedelta import relativedelta

    present, words = datetime.now(), text.lower()
    if words == "now":
        return local(now())  # Rounding `present` could give a moment that is still to come.
    if day := re.fullmatch(r"(today|yesterday)( .+)?", words):
        words = text = f"{present - relativedelta(days=day[1] == 'yesterday'):%Y-%m-%d}{day[2] or ''}"
    if ago := _AGO.fullmatch(words):
        count = ago[1].strip()
        if ago[2] == "m":
            raise UsageFailure(f"{text!r} could be minutes or months. Write {count}min or {count}mo.")
        number = float(count) if count[0].isdigit() else _NUMBERS.index(count) + 1 if count in _NUMBERS else 1
        for unit, names in _UNITS.items():
            if ago[2] in names:
                return present - relativedelta(**{unit: number})  # type: ignore[arg-type]
    return _parse_calendar(text, present, end)


def _parse_calendar(text: str, present: datetime, end: bool) -> datetime:
    from dateutil import parser
    from dateutil.relativedelta import MO, relativedelta

    if text.isdigit() and len(text) not in (4, 8):
        raise ValueError("a bare number")
    if re.match(r"\d\d?([-/])\d\d?\1\d\d\b", text):
        raise UsageFailure(f"{text!r} could begin or end with its year. Write the year in full.")
    # dateutil reads UTC+2 as POSIX does, with the sign reversed.
    text = re.sub(r"(?i) ?(?:UTC|GMT) ?(?=[+-]\d)", " ", text)
    if parser.parserinfo().weekday(text.lower().removeprefix("last ")) is not None:
        day = parser.parse(text.lower().removeprefix("last ")).weekday()
        midnight = datetime(present.year, present.month, present.day)
        return midnight + relativedelta(days=-1, weekday=type(MO)(day, -1)) + relativedelta(days=end)
    first = parser.parse(text, default=datetime(present.year, 1, 1))
    if not re.match(r"\d{4}", text):
        other = parser.parse(text, default=datetime(present.year, 1, 1), dayfirst=True)
        if other != first:
            raise UsageFailure(f"{text!r} could be {first:%Y-%m-%d} or {other:%Y-%m-%d}. Write one of those.")
    # A field that follows the default is one that the text does not give.
    probe = parser.parse(text, default=datetime(2000, 12, 28, 23))
    year, month, day, hour = (
        getattr(first, f) == getattr(probe, f) for f in ("year", "month", "day", "hour")
    )
    if not (year or month):
        if day:
            raise ValueError("a day without a month")
        return parser.parse(text)
    if not year and first.timestamp() > present.timestamp():
        first -= relativedelta(years=1)
    if not end or hour:
        return first
    return first + relativedelta(days=day, months=month and not day, years=not month)
