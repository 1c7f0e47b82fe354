"""MemPalace's default model, run without padding."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..errors import Failure
from . import runtime, tokenizer
from .download import EMBEDDER
from .runtime import Encoder, Files, once
from .tokenizer import TEXT_TOKENS, Tokens

# Rounding errors average out over tokens, so a text with fewer is embedded in floating point.
_FEW_TOKENS = 16
_REMEMBERED = 80_000

# Why this process does without the 8-bit model. Empty until it has tried.
notes: list[str] = []


def _remembered(measure: Callable[[str], int]) -> Callable[[str], int]:
    """A cache that keeps no text: at most about 8 MB."""
    known: dict[int, int] = {}

    def get(text: str) -> int:
        # Python hashes the bytes in memory, which are the same for "ab" and one Chinese character.
        key = hash(text) + len(text)
        if (value := known.get(key)) is None:
            if len(known) >= _REMEMBERED:
                known.clear()
            value = known[key] = measure(text)
        return value

    return get


@_remembered
def _token_count(word: str) -> int:
    return len(tokenizer.encode(word))


@_remembered
def readable(text: str) -> int:
    """How many characters of `text` the model reads."""
    # No token is shorter than a byte.
    if len(text.encode()) <= TEXT_TOKENS:
        return len(text)
    # No token spans a space, and most words have been seen before.
    room, start = TEXT_TOKENS, 0
    for word in text.replace("\n", " ").split(" "):
        if (count := _token_count(word)) > room:
            return start + int(tokenizer.encode(word).token_to_chars(room)[0])
        room -= count
        start += len(word) + 1
    return len(text)


def _converted() -> Files:
    files = Files.of(EMBEDDER)
    if not files.are_whole():
        files.make(EMBEDDER.fetch() / "model.onnx")
        for earlier in EMBEDDER.home.glob("mempalace-opencode-*.*"):  # Release 0.1.0's copy.
            with suppress(OSError):
                earlier.unlink()
    return files


@once
def _encoder() -> Encoder | None:
    try:
        return Encoder(_converted())
    except Failure as reason:
        notes.append(f"Embedding uses the exact model, which takes over twice as long. {reason}")
        return None


@once
def _original() -> Any:
    return runtime.open_session(EMBEDDER.fetch() / "model.onnx")


def _by_original(tokens: Tokens) -> Any:
    import numpy as np

    ids = np.array([tokens.ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return _original().run(None, inputs)[0][0].mean(axis=0)


def prepare(*, exact: bool) -> None:
    EMBEDDER.fetch()
    if not exact:
        with suppress(Failure):  # `embed` notes it, and does without.
            _converted()


def embed(texts: Sequence[str], *, exact: bool) -> list[list[float]]:
    """Chroma's own computation: the mean of the token vectors, at unit length."""
    each = [tokenizer.single(text) for text in texts]
    if exact or not (encoder := _encoder()):
        means = [_by_original(tokens) for tokens in each]
    else:
        long = iter(encoder.run([tokens for tokens in each if len(tokens.ids) >= _FEW_TOKENS]))
        means = [(next(long) if len(t.ids) >= _FEW_TOKENS else encoder.run_exactly(t))[0] for t in each]
    return [runtime.unit(mean).tolist() for mean in means]
