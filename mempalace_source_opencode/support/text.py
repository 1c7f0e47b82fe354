"""Text made safe to store and to show."""

import re
import sys

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def storable(text: str) -> str:
    """Lone surrogates are not UTF-8, and a NUL can corrupt Chroma's text index."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Shows control characters as escapes, so that stored text cannot drive a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, width: int) -> str:
    """One line of at most `width` characters."""
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def command_line(words: list[str]) -> str:
    """For a person to paste. On Windows, plain paths suit any shell and the rest is quoted for PowerShell."""
    if sys.platform == "win32":
        quoted = (re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) for word in words)
        return " ".join(word if re.fullmatch(r"[\w:\\/.~-]+", word) else f"'{word}'" for word in quoted)
    import shlex

    return shlex.join(words)
