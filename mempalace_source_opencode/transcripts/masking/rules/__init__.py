"""Finds secrets by their shape, or by the name, header or command that introduces them.

Time stays linear because each pattern either consumes what it scans or scans a bounded stretch. It stays
short because no pattern runs, or is even compiled, until a plain substring search has found its cue.
"""

from collections.abc import Callable, Iterator
from functools import partial

from .by_look import by_look
from .commands import STATEMENTS, password_flags, statement_values
from .keys import bare_private_keys, private_keys
from .names import named_values
from .tokens import provider_tokens
from .values import Span, regex
from .web import authorization_headers, urls


def find_secrets(text: str) -> list[Span]:
    """Spans may overlap. Of those that start together, the first has the most telling kind."""
    if "PASS: " in text:
        # A test's outcome, unless it follows a user's name.
        text = regex(r"((?i:user|login|id)\w*: \S+\s+PASS: )|\bPASS: ").sub(
            lambda found: found[1] or "DONE: ", text
        )
    # One byte for each character, so that offsets hold; str.lower() would move them.
    narrow = text.encode("ascii", "replace")
    spans = list(provider_tokens(text, narrow))
    folded = narrow.lower().decode()
    for cue, finders in _FINDERS.items():
        if cue in folded:
            for finder in finders:
                spans += finder(text, folded)
    return [*spans, *by_look(text)]


# Each cue costs a scan of every text, so rules share one where they can.
_FINDERS: dict[str, list[Callable[[str, str], Iterator[Span]]]] = {
    "://": [urls],
    "auth": [authorization_headers],
    "key": [private_keys],
    " -": [password_flags],
    **{cue: [bare_private_keys] for cue in ("b3blbnnzac1r", "mii", "private-lines")},
}
for _cue in ("auth", "key", "pass", "pw", "psk", "secret", "token"):
    _FINDERS.setdefault(_cue, []).append(partial(named_values, _cue))
for _cue, _kind, _pattern in STATEMENTS:
    _FINDERS.setdefault(_cue, []).append(partial(statement_values, _kind, _pattern))
