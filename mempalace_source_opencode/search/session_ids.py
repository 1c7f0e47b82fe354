"""Conversation ids as people give them."""

from collections.abc import Collection

from ..errors import UsageFailure


def session_id_in(text: str) -> str:
    """An id, or what a search hit or a transcript's name shows of one."""
    return text.strip().replace("\\", "/").rstrip("/").rpartition("/")[2].removesuffix(".md")


def resolve_session(text: str, known: Collection[str]) -> str:
    """The one known id that begins so. If none does, it is taken for a whole id that is not known here."""
    start = session_id_in(text)
    if not start:
        raise UsageFailure("A conversation's id cannot be empty.")
    fitting = [start] if start in known else sorted({i for i in known if i.startswith(start)})
    if len(fitting) > 1:
        raise UsageFailure(
            f"{len(fitting)} ids begin with {start!r}, such as {fitting[0]} and {fitting[1]}. Give more of it."
        )
    return fitting[0] if fitting else start
