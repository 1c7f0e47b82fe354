"""The palace's vectors: by our quick route where that gives the same, else by MemPalace's own embedder."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from math import ceil

from mempalace.config import MempalaceConfig

from ..errors import Failure
from ..models import minilm
from ..models.download import EMBEDDER
from ..models.runtime import core_count
from ..settings import Settings
from ..support.host_config import read_config
from . import private
from .access import load_back_ends
from .cutting import Cutter
from .identity import backend_files
from .metadata import Metadata

# A batch of vectors on its way, and the place of one among them.
Promise = tuple[Future[list[list[float]]], int]


def _model_name() -> str:
    try:
        return str(MempalaceConfig().embedding_model)
    except ValueError as error:
        raise Failure(str(error)) from error


def _uses_minilm() -> bool:
    return _model_name() == "minilm"


def cutter() -> Cutter:
    # MemPalace's other models read more tokens than a drawer has.
    return Cutter(MempalaceConfig().chunk_size, minilm.readable if _uses_minilm() else len)


def can_cut_offline() -> bool:
    return not _uses_minilm() or (EMBEDDER.folder / "tokenizer.json").exists()


def recipe() -> tuple[int, bool]:
    """The settings that decide where text is cut."""
    return MempalaceConfig().chunk_size, _uses_minilm()


def _is_default_setup(palace: str) -> bool:
    from mempalace.embedding import describe_device

    config = MempalaceConfig()
    backends = {config.backend, os.environ.get("MEMPALACE_BACKEND_EXPLICIT") or "chroma"}
    on_chroma = backends == {"chroma"} and backend_files(palace) in ([], ["chroma.sqlite3"])
    # On a Mac "auto" names Core ML, which Chroma then drops for this model.
    return _uses_minilm() and on_chroma and describe_device() in ("cpu", "coreml")


def thread_count() -> int:
    configured = os.environ.get("MEMPALACE_EMBEDDING_THREADS", read_config().get("embedding_threads"))
    is_set = configured is not None and str(configured).strip().lower() not in ("", "auto")
    return (is_set and MempalaceConfig().embedding_threads) or core_count()


class Embedder:
    """The model behind it is loaded once in a process, at its first use."""

    def __init__(self, settings: Settings, palace: str = "") -> None:
        self._is_prepared = False
        self._exact = settings.exact_vectors
        self._palace = palace

    @cached_property
    def is_quick(self) -> bool:
        # Not before it is needed: finding the device imports ONNX Runtime.
        return _is_default_setup(self._palace or MempalaceConfig().palace_path)

    @property
    def threads(self) -> int:
        return thread_count() if self.is_quick else 1

    @property
    def batch(self) -> int:
        """Ours must outlast a write, during which Chroma keeps Python's global lock and no other can start."""
        return 16 if self.is_quick else 32

    @property
    def is_remote(self) -> bool:
        """Whether text is sent to a server."""
        return _model_name() == "openai-compat"

    @property
    def notes(self) -> list[str]:
        """Why the 8-bit model was wanted but not used, if anything has been embedded."""
        return list(minilm.notes) if not self._exact else []

    def check(self) -> list[str]:
        """Loads the model, and gives the notes. Raises Failure if nothing can be embedded."""
        self.embed(["A check."])
        return self.notes

    def share_with_host(self) -> None:
        """Makes MemPalace's own searches and writes in this process use our model. Imports Chroma."""
        if self.is_quick:
            self.prepare()
            private.replace_minilm(self.embed)

    def prepare(self) -> None:
        """Downloads and imports, in the caller's thread: two threads that import Chroma at once can deadlock."""
        if self._is_prepared:
            return
        if _uses_minilm():
            minilm.prepare(exact=self._exact or not self.is_quick)
        if not self.is_quick:
            load_back_ends()
        self._is_prepared = True

    def embed(self, texts: Sequence[str], metadatas: Sequence[Metadata] = ()) -> list[list[float]]:
        self.prepare()
        try:
            if self.is_quick:
                return minilm.embed(texts, exact=self._exact)
            return private.embed_documents(list(texts), list(metadatas) or [{} for _ in texts])
        except Failure:
            raise
        except Exception as error:
            raise Failure(f"Embedding failed: {error}\nNothing is lost: the next sync carries on.") from error

    def embed_query(self, text: str) -> list[float]:
        """Some models embed a query differently from a drawer."""
        self.prepare()
        try:
            return self.embed([text])[0] if self.is_quick else private.embed_query(text)
        except Failure:
            raise
        except Exception as error:
            raise Failure(f"Embedding the query failed: {error}") from error


def _lower_priority() -> None:
    """Of the calling thread alone, so that writing, the worker and a host daemon keep their pace."""
    import ctypes

    if sys.platform == "win32":
        ctypes.windll.kernel32.SetThreadPriority(ctypes.c_void_p(-2), -2)  # This thread, lowest.
    elif sys.platform == "darwin":
        ctypes.CDLL(None).pthread_set_qos_class_self_np(0x11, 0)  # QOS_CLASS_UTILITY.
    elif sys.platform == "linux":  # Elsewhere this would lower the whole process, for good.
        os.setpriority(os.PRIO_PROCESS, 0, max(10, os.getpriority(os.PRIO_PROCESS, 0)))


class EmbeddingPool:
    """Embeds in the background, one call after another."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._count = embedder.threads
        self._threads = ThreadPoolExecutor(self._count, "embed", _lower_priority)

    def submit(self, texts: dict[str, Metadata]) -> dict[str, Promise]:
        promised: dict[str, Promise] = {}
        if waiting := list(texts):
            self._embedder.prepare()
        # An equal number of batches for each thread, so that they finish together.
        batches = self._count * ceil(len(waiting) / (self._count * self._embedder.batch))
        for some in filter(None, (waiting[start::batches] for start in range(batches))):
            future = self._threads.submit(self._embedder.embed, some, [texts[text] for text in some])
            promised |= {text: (future, place) for place, text in enumerate(some)}
        return promised

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
