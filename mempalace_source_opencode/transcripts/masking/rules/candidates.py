"""Cuts text into values, and yields those that do not look ordinary."""

from collections.abc import Iterator

from .looks import Look, is_punctuated_password, look_of
from .values import ALREADY_MASKED, regex

Candidate = tuple[int, int, Look]

_LETTERS = f"A-Za-z0-9À-ÖØ-öø-ɏЀ-ӿ{ALREADY_MASKED}"
# Most words have none of these, and are never looked at.
_UNUSUAL = r"""(?x) [0-9A-Z!@\#$%^&*-] (?:
    (?<=\d) (?: \d{3} | [A-Za-z] | (?<=[^\s\d.:(\[/=-].) | (?<=[A-Za-z][.-]\d) )
  | (?<=[a-z][A-Z]) [a-z]{0,2}[A-Z] | (?<=[A-Z]{16})
  | (?<=[A-Za-z][!@\#$%^&*]) [A-Za-z]
  | (?<=[a-z]-) [a-z]{3,12}+-[a-z]{3} )
"""
# From one space or quote to the next.
_CHUNK = rf"[!#-&(-_a-~{_LETTERS}]*"
_HOST = r"[a-z\d-]++[.:(]\w | [a-z]++(?![\w!-&*])"
# What is left of a chunk without escapes, colour codes and the punctuation of code and URLs.
_FIELD = rf"""(?x)
    \\[nrt] | \[[\d;]{{1,12}}m | :-
  | ( (?: [{_LETTERS}_!\#$%^*+~./-] | [?&](?![\w.-]{{1,40}}=) | @(?!{_HOST}) )++ (?:={{1,2}}(?![\w=$({{\[]))? )
"""
# Base64 has slashes too, but no words between them.
_PATH = r"""(?x)
    /(?:/|[\w.-]{0,24}$) | ~ | .*\. | [^+=]*[_-][^+=]*$
  | /?[A-Z]?[a-z]{3,}\d?/(?!.*[+=]) | .*/[a-z]{4,}/.*[a-z]{4}/
"""
_WINDOWS_FOLDER = r"(?:[A-Z]:|\.|%)\\[^\n\"']*\Z|\\\Z"
_SECRET_LINK = (
    r"//.*(?:hook|token|key|secret|password|reset|verify|login|ping\.\w+|\.\w+/v\d)\w?/([\w-]{20,})(?:/.*)?"
)


def candidates(text: str) -> Iterator[Candidate]:
    end = 0
    while found := regex(_UNUSUAL).search(text, end):
        head = regex(_CHUNK).match(text[end : found.start()][::-1])
        tail = regex(_CHUNK).match(text, found.start())
        assert head and tail
        start, end = found.start() - head.end(), tail.end()
        if 10 <= end - start <= 140:
            name = regex(r"[\w.-]{3,}[=:]").match(text, start, end)
            first = name.end() if name else start
            if is_punctuated_password(value := text[first:end].rstrip(".,")):
                yield first, first + len(value), Look.PUNCTUATED
        for field in regex(_FIELD).finditer(text, start, end):
            if field[1] and len(field[1]) >= 4:
                yield from _in_field(text, *field.span(1))


def _in_field(text: str, start: int, end: int) -> Iterator[Candidate]:
    """A field is one value, unless it is a path or `user/password`."""
    field = text[start:end].rstrip(".?")
    if (stars := len(field) - len(field.lstrip("*"))) and field.endswith("*" * stars):  # Markdown
        start, field = start + stars, field[stars:-stars]
    before = text[max(0, start - 200) : start]
    is_path = ("/" in field and regex(_PATH).match(field[:200])) or (
        "\\" in before[-2:] and regex(_WINDOWS_FOLDER).search(before)
    )
    if is_path:
        # Temporary and hashed folders look generated too, so here it takes a key's prefix.
        for part in regex(r"[\w-]{24,}+").finditer(field):
            if look_of(part[0]) is Look.KEY:
                yield start + part.start(), start + part.end(), Look.KEY
        if (link := regex(_SECRET_LINK).fullmatch(field[:300])) and look_of(link[1]) >= Look.DIGEST:
            yield start + link.start(1), start + link.end(1), Look.SECRET
    elif look := look_of(field):
        yield start, start + len(field), look
        return
    if (pair := regex(r"[a-z]\w{1,20}[/%]([^/.]{8,})").fullmatch(field)) and (look := look_of(pair[1])):
        yield start + pair.start(1), start + pair.end(1), min(look, Look.MADE_UP)
