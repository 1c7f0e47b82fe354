"""MemPalace's default model, run without padding."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from ..errors import Failure
from . import runtime, tokenizer
from .download import EMBEDDER
from .runtime import Encoder, Files, once
from .tokenizer import TEXT_TOKENS, Tokens

# Rounding errors average out over tokens, so a text with fewer is embedded in floating point.
_FEW_TOKENS = 16

# Why this process does without the 8-bit model. Empty until it has tried.
notes: list[str] = []


@lru_cache(maxsize=2048)
def readable(text: str) -> int:
    """How many characters of `text` the model reads."""
    # No token is shorter than a byte.
    if len(text.encode()) <= TEXT_TOKENS:
        return len(text)
    offsets = tokenizer.encode(text).offsets
    return len(text) if len(offsets) <= TEXT_TOKENS else int(offsets[TEXT_TOKENS][0])


def _converted() -> Files:
    files = Files.of(EMBEDDER)
    if not files.exist():
        files.make(EMBEDDER.fetch() / "model.onnx")
    return files


@once
def _encoder() -> Encoder | None:
    try:
        return Encoder(_converted())
    except Failure as reason:
        notes.append(f"Embedding takes twice as long as it could, with the same results. {reason}")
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


def embed(text: str, *, exact: bool) -> list[float]:
    """Chroma's own computation: the mean of the token vectors, at unit length."""
    tokens = tokenizer.single(text)
    if exact or not (encoder := _encoder()):
        mean = _by_original(tokens)
    else:
        (mean,) = encoder.run_exactly(tokens) if len(tokens.ids) < _FEW_TOKENS else encoder.run(tokens)
    vector: list[float] = runtime.unit(mean).tolist()
    return vector
