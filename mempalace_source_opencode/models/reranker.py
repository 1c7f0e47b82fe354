"""A cross-encoder: it reads a query and a passage together, and says how well the passage answers."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..errors import Failure
from ..support.atomic import write_private
from . import tokenizer
from .download import EMBEDDER, RERANKER
from .runtime import Encoder, Files, core_count, once

_RETRY_SECONDS = 3600


def is_ready() -> bool:
    """Whether `scores` needs no download."""
    return Files.of(RERANKER).are_whole() and (EMBEDDER.folder / "tokenizer.json").exists()


def prepare(*, retry: bool = False) -> None:
    """Downloads and converts the model. A failed download is not tried again for an hour, unless `retry`."""
    if is_ready():
        return
    original, failure = RERANKER.folder / "model.safetensors", RERANKER.home / "last-failure.txt"
    is_recent = failure.exists() and 0 <= time.time() - failure.stat().st_mtime < _RETRY_SECONDS
    if is_recent and not (retry or original.exists()):
        raise Failure(failure.read_text(encoding="utf-8"))
    try:
        RERANKER.fetch()
        EMBEDDER.fetch(["tokenizer.json"])
    except Failure as error:
        with suppress(OSError):
            write_private(failure, str(error).encode())
        raise
    Files.of(RERANKER).make(original)


@once
def _encoder() -> Encoder:
    prepare()
    return Encoder(Files.of(RERANKER))


def scores(query: str, passages: Sequence[str]) -> list[float]:
    """A logit for each passage, from about -11 for an unrelated one to 10 for an answer."""
    if not passages:
        return []
    encoder = _encoder()
    pairs = [[tokenizer.pair(query, passage)] for passage in passages]
    with ThreadPoolExecutor(core_count(), "rerank") as threads:
        return [logit.item() for [(_, logit)] in threads.map(encoder.run, pairs)]
