"""Turns text into the tokens that both models read."""

from functools import cache
from typing import Any, NamedTuple

from .download import EMBEDDER

# The embedder reads 256, two of which frame the text.
TEXT_TOKENS = 254
_QUERY_TOKENS, _PAIR_TOKENS = 128, 384
_START, _END = 101, 102


class Tokens(NamedTuple):
    ids: list[int]
    # How many of them belong to the first text.
    first_segment: int


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(EMBEDDER.fetch(["tokenizer.json"]) / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def encode(text: str) -> Any:
    # The tokenizer refuses half a surrogate pair, which a command line or JSON can hold.
    return _tokenizer().encode(text.encode(errors="replace").decode(), add_special_tokens=False)


def single(text: str, limit: int = TEXT_TOKENS) -> Tokens:
    ids = [_START, *encode(text).ids[:limit], _END]
    return Tokens(ids, len(ids))


def pair(query: str, passage: str) -> Tokens:
    first = single(query, _QUERY_TOKENS).ids
    return Tokens([*first, *encode(passage).ids[: _PAIR_TOKENS - len(first) - 1], _END], len(first))
