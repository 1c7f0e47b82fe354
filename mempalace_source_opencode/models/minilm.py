"""MemPalace's default model, run without padding."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from ..support.atomic import digest, write_json, write_private
from .download import fetch_model

TOKENS = 256
# Without the two that frame every text.
_TEXT_TOKENS = TOKENS - 2
# Rounding errors average out over tokens, so a text with fewer goes through the exact model.
_FEW_TOKENS = 16
# Raise it when quantize.py changes.
_RECIPE = 3
_CHECK = "We keep prices as integer cents in `orders.total`, and round the tax once for each invoice."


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


def _open(model: Path | bytes, *, unsigned: bool = False) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A thread for each text keeps every core busier than all threads on one text.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _tokens(text: str) -> list[int]:
    tokens: list[int] = _tokenizer().encode(text).ids
    return tokens if len(tokens) <= TOKENS else [*tokens[: TOKENS - 1], tokens[-1]]


def _outputs(session: Any, tokens: list[int]) -> list[Any]:
    import numpy as np

    ids = np.array([tokens], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return list(session.run(None, inputs))


def _vector(session: Any, tokens: list[int]) -> Any:
    """Chroma's own computation: the mean of the token vectors, at unit length."""
    mean = _outputs(session, tokens)[0][0].mean(axis=0)
    return mean / (mean @ mean) ** 0.5


def _once(load: Callable[[], Any]) -> Callable[[], Any]:
    """`cache` alone would let every embedding thread load a model of its own."""
    cached, loading = cache(load), threading.Lock()

    def get() -> Any:
        with loading:
            return cached()

    return get


@_once
def _exact_session() -> Any:
    return _open(fetch_model() / "model.onnx")


def _quick_files() -> tuple[Path, Path]:
    """The 8-bit model and the true vector of `_CHECK`, beside the original. Made at first use."""
    model = fetch_model() / "model.onnx"
    name = model.parent.parent / f"mempalace-opencode-{digest(_RECIPE, model.stat().st_size, length=8)}"
    quick, truth = name.with_suffix(".onnx"), name.with_suffix(".json")
    if not (truth.exists() and quick.exists()):
        from .quantize import quantized

        write_private(quick, quantized(model, lambda probe, text: _outputs(_open(probe), _tokens(text))))
        write_json(truth, _vector(_exact_session(), _tokens(_CHECK)).tolist())
    return quick, truth


@_once
def _quick_session() -> Any:
    """The 8-bit model, if it is accurate on this processor."""
    with suppress(Exception):  # Whatever goes wrong here, the exact model gives the right result.
        quick, truth = _quick_files()
        # Signed weights are quicker, but overflow on x86 processors without VNNI.
        for unsigned in (False, True):
            session = _open(quick, unsigned=unsigned)
            if _vector(session, _tokens(_CHECK)) @ json.loads(truth.read_bytes()) >= 0.997:
                return session
    return _exact_session()


def prepare(*, exact: bool) -> None:
    fetch_model()
    if not exact:
        with suppress(Exception):  # As above.
            _quick_files()


def embed(text: str, *, exact: bool) -> list[float]:
    tokens = _tokens(text)
    session = _exact_session() if exact or len(tokens) < _FEW_TOKENS else _quick_session()
    vector: list[float] = _vector(session, tokens).tolist()
    return vector
