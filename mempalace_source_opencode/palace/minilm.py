"""MemPalace's default model, run without padding."""

import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from .model_files import fetch_model

TOKENS = 256
# Without the two that frame every text.
_TEXT_TOKENS = TOKENS - 2


@cache
def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(fetch_model(tokenizer_only=True) / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@lru_cache(maxsize=2048)
def readable(text: str) -> int:
    """How many characters of `text` the model reads."""
    # No token is shorter than a byte.
    if len(text.encode()) <= _TEXT_TOKENS:
        return len(text)
    offsets = _tokenizer().encode(text, add_special_tokens=False).offsets
    return len(text) if len(offsets) <= _TEXT_TOKENS else int(offsets[_TEXT_TOKENS][0])


def open_session(model: Path | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A thread for each text keeps every core busier than all threads on one text.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run(session: Any, text: str) -> Any:
    """Chroma's own computation: the mean of the token vectors, at unit length."""
    import numpy as np

    tokens = _tokenizer().encode(text).ids
    ids = np.array([tokens if len(tokens) <= TOKENS else [*tokens[: TOKENS - 1], tokens[-1]]], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return mean / np.linalg.norm(mean)


class MiniLM:
    def __init__(self, *, exact: bool) -> None:
        self._exact = exact
        self._loading = threading.Lock()
        self._session: Any = None

    def embed(self, text: str) -> list[float]:
        with self._loading:
            if self._session is None:
                self._session = open_session(fetch_model() / "model.onnx")
        vector: list[float] = run(self._session, text).tolist()
        return vector
