"""Runs a converted model. The embedder and the reranker differ only in their weights and last step."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ..errors import Failure
from ..support.atomic import lock
from .download import Source
from .tokenizer import Tokens

# Raise it when graph.py or convert.py changes.
_RECIPE = 11
CHECK = (
    "How are prices stored?",
    "We keep prices as integer cents in `orders.total`, and round the tax once for each invoice.",
)
_LEAST_COSINE = 0.997
# Where the table's rows for positions and for words start. Those for the two segments come first.
_POSITIONS, _WORDS = 2, 514

T = TypeVar("T")


class Check(msgspec.Struct):
    tokens: Tokens
    vector: list[float]
    # Of the other files, by name.
    sizes: dict[str, int]


class Files(NamedTuple):
    table: Path
    quick: Path
    unsigned: Path
    exact: Path
    overflow: Path
    # Written last.
    check: Path

    @classmethod
    def of(cls, source: Source) -> "Files":
        folder = source.home / f"mempalace-opencode-{_RECIPE}"
        names = "table.npy", "8-bit.onnx", "8-bit-unsigned.onnx", "exact.onnx", "overflow.onnx", "check.json"
        return cls(*(folder / name for name in names))

    def read_check(self) -> Check:
        return msgspec.json.decode(self.check.read_bytes(), type=Check)

    def are_whole(self) -> bool:
        try:
            sizes = self.read_check().sizes
            return all(self.check.with_name(name).stat().st_size == size for name, size in sizes.items())
        except (OSError, msgspec.DecodeError):
            return False

    def make(self, original: Path) -> None:
        try:
            with lock(self.check.with_name("convert.lock")):
                if not self.are_whole():
                    _convert(original, self)
        except Exception as error:  # A full disk, or whatever reading a damaged download raises.
            raise Failure(
                f"Cannot make the 8-bit model ({error}). Check that {self.check.parent} can be written, or "
                f"delete {original} to have it downloaded again."
            ) from error


def _convert(original: Path, files: Files) -> None:
    """In a process of its own: it takes 400 MB, of which a long-lived worker would never give back half."""
    command: list[str | Path] = [sys.executable, "-P", "-m", f"{__package__}.convert", original, *files]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:  # An emulated or embedded Python cannot start itself.
        from .convert import convert

        return convert(original, files)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"exit status {done.returncode}")
    return None


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def once(load: Callable[[], T]) -> Callable[[], T]:
    """`cache` alone would let every thread load a model of its own."""
    cached, loading = cache(load), threading.Lock()

    @wraps(load)
    def get() -> T:
        with loading:
            return cached()

    return get


def open_session(model: Path | bytes, *, for_one_use: bool = False) -> Any:
    """`for_one_use` makes it quicker to open and slower to run."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A thread for each text keeps every core busier than all threads on one text.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # It would keep a plan for each length of text.
    options.enable_mem_pattern = False
    if for_one_use:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inputs(table: Any, tokens: Tokens) -> dict[str, Any]:
    import numpy as np

    positions = np.arange(len(tokens.ids))
    rows = [positions >= tokens.first_segment, _POSITIONS + positions, _WORDS + np.array(tokens.ids)]
    return {"rows": table.take(rows, axis=0)}


def unit(vector: Any) -> Any:
    return vector / (vector @ vector) ** 0.5


class Encoder:
    """The 8-bit model, checked on this processor. Only its matrices are held in memory; the rest is mapped."""

    def __init__(self, files: Files) -> None:
        import numpy as np

        self._files = files
        try:
            self._table = np.asarray(np.load(files.table, mmap_mode="r"))
            # Signed weights are quicker, but overflow on x86 processors without VNNI.
            (lost,) = open_session(files.overflow, for_one_use=True).run(None, {})
            self._session = open_session(files.unsigned if lost.any() else files.quick)
            check = files.read_check()
            cosine = unit(self.run([check.tokens])[0][0]) @ unit(np.array(check.vector))
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise Failure(
                f"The 8-bit model does not load ({error}). Delete {files.check.parent} to have it made again."
            ) from error
        if not cosine >= _LEAST_COSINE:
            raise Failure(f"The 8-bit model is not accurate on this processor (cosine {cosine:.4f}).")

    def run(self, texts: Sequence[Tokens]) -> list[tuple[Any, ...]]:
        """Each text's outputs. Python's global lock is not needed between one text and the next."""
        rows = [inputs(self._table, tokens)["rows"] for tokens in texts]
        return list(zip(*self._session.run(None, {"texts": rows}), strict=True)) if rows else []

    def run_exactly(self, tokens: Tokens) -> list[Any]:
        """In floating point, on weights that are mapped for this call alone."""
        return list(open_session(self._files.exact, for_one_use=True).run(None, inputs(self._table, tokens)))
