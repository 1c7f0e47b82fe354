"""Finds secrets by their shape, or by the name, header or command that introduces them.

Time stays linear because each pattern either consumes what it scans or scans a bounded stretch. It stays
short because no pattern runs, or is even compiled, until a plain substring search has found its cue.
"""

from collections.abc import Callable, Iterator
from functools import partial

from .by_look import by_look
from .commands import (
    AUTH_PAIR,
    FOREIGN_VARIABLE,
    GH_SECRET,
    HTPASSWD,
    NETRC,
    PIPED_PASSWORD,
    SECURE_STRING,
    SEED_PHRASE,
    SQL_IDENTIFIED,
    SQL_PASSWORD,
    password_flags,
    statement_values,
)
from .keys import bare_private_keys, private_keys
from .names import named_values
from .tokens import provider_tokens
from .values import Span, regex
from .web import authorization_headers, urls


def find_secrets(text: str, guess: bool = True) -> list[Span]:
    """Spans may overlap. Of those that start together, the first has the most telling kind."""
    if "PASS: " in text:
        # A test's outcome, unless it follows a user's name.
        text = regex(r"((?i:user|login)\w*: \S+\s+PASS: )|\bPASS: ").sub(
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
    return [*spans, *by_look(text)] if guess else spans


_Finder = Callable[[str, str], Iterator[Span]]


def _named(beginning: str, rest: str = r"[\w-]{0,40}+(?![\w-])") -> _Finder:
    return partial(named_values, beginning + rest)


def _statement(pattern: str, kind: str = "password") -> _Finder:
    return partial(statement_values, kind, pattern)


# Each cue costs a scan of every text, so rules share one where they can.
_FINDERS: dict[str, list[_Finder]] = {
    "://": [urls],
    "auth": [authorization_headers, _named("auth"), _statement(AUTH_PAIR)],
    "key": [private_keys, _named("key")],
    "b3blbnnzac1r": [bare_private_keys],
    "mii": [bare_private_keys],
    "private-lines": [bare_private_keys],
    "pass": [_named("pass"), _statement(SQL_PASSWORD), _statement(NETRC), _statement(HTPASSWD)],
    "pw": [_named("pw")],
    "psk": [_named("psk")],
    "secret": [_named("secret"), _statement(GH_SECRET, "secret")],
    "token": [_named("token")],
    " -": [password_flags, _statement(SECURE_STRING)],
    "=": [_statement(FOREIGN_VARIABLE)],
    "mnemonic": [_statement(SEED_PHRASE, "secret")],
    "phrase": [_statement(SEED_PHRASE, "secret")],
    "echo ": [_statement(PIPED_PASSWORD)],
    "identified ": [_statement(SQL_IDENTIFIED)],
}
