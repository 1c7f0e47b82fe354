"""Dates as people type and read them. Times are epoch milliseconds; a date without a zone is local."""

import re
import time
from datetime import datetime

from .errors import UsageFailure

DAY = 86_400_000

_UNITS = {
    "minutes": ("m", "min", "minute"),
    "hours": ("h", "hr", "hour"),
    "days": ("d", "day"),
    "weeks": ("w", "wk", "week"),
    "months": ("mo", "month"),
    "years": ("y", "yr", "year"),
}
_AGO = re.compile(r"(\d{1,6}|an? |last )\s*([a-z]+?)s?(?: ago)?")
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
        return round(_parse(" ".join(text.split()), end).timestamp() * 1000)
    except (ValueError, OverflowError, OSError, ArithmeticError) as error:
        raise UsageFailure(f"Cannot read {text!r} as a date. {_EXAMPLES}") from error


def _parse(text: str, end: bool) -> datetime:
    from dateutil.relativedelta import relativedelta

    present, words = datetime.now(), text.lower()
    if words == "now":
        return present
    if words in ("today", "yesterday"):
        midnight = present.replace(hour=0, minute=0, second=0, microsecond=0)
        return midnight + relativedelta(days=end - (words == "yesterday"))
    if ago := _AGO.fullmatch(words):
        for unit, names in _UNITS.items():
            if ago[2] in names:
                return present - relativedelta(**{unit: int(ago[1]) if ago[1].isdigit() else 1})  # type: ignore[arg-type]
    return _parse_calendar(text, present, end)


def _parse_calendar(text: str, present: datetime, end: bool) -> datetime:
    from dateutil import parser
    from dateutil.relativedelta import MO, relativedelta

    if text.isdigit() and len(text) not in (4, 8):
        raise ValueError("a bare number")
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
