"""What a value is called may stand far from it: above its column, or before the first item of its list."""

from itertools import takewhile

from .values import regex

_REACH = 2000
_LIST_REACH = 500
_BORDERS = (r"\|", r"\t", r"[,;]", r"(?<=\S)  +")
# Backwards: a bullet or number, up to an earlier item that is no word.
_BETWEEN = r"""[\s,"'`*-]{1,12}+(?:[.)]\d\d?\s++)?(?=[A-Za-z_-]*+\d|[A-Za-z]{16})"""


def lead_in(text: str, start: int, end: int) -> str:
    """The text before a value, as it would be if the value directly followed its heading."""
    before = text[max(0, start - _REACH) : start]
    if end - start >= 60:  # Encoded data has lines like these.
        return before
    if regex(r"[\"`]? ?(?:[|\t,;\r\n ]|$)").match(text, end) and (column := _column(before)):
        return f"{column}: "
    items = regex(rf"(?:{_BETWEEN}[\w-]{{{end - start}}}(?![\w/+-]))*+").match(before[:-_LIST_REACH:-1])
    return before[: len(before) - (items.end() if items else 0)].removesuffix("1. ")


def _column(before: str) -> str | None:
    above, _, row = before.rstrip('"`').rpartition("\n")
    if not above or (row and not row.endswith(("|", "| ", "\t", ",", ";", "  "))):
        return None
    for border in map(regex, _BORDERS):
        *earlier, own = border.split(row)
        if own.strip():
            continue
        rows = (border.split(line) for line in reversed(above.split("\n")) if line.strip("-=+|: \r"))
        table = list(takewhile(lambda cells: len(cells) > max(1, len(earlier)), rows))  # noqa: B023
        if table and all(regex(r"[^\d.=(){}\[\]:@]{0,30}").fullmatch(cell) for cell in table[-1]):
            return table[-1][len(earlier)].strip(' "*\r')
    return None
