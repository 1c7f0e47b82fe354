"""The palace's vectors: by our quick route where that gives the same, else by MemPalace's own embedder."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from mempalace.config import MempalaceConfig

from ..errors import Failure
from ..models import minilm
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


def _uses_minilm() -> bool:
    try:
        return bool(MempalaceConfig().embedding_model == "minilm")
    except ValueError as error:
        raise Failure(str(error)) from error


def cutter() -> Cutter:
    # MemPalace's other models read more tokens than a drawer has.
    return Cutter(MempalaceConfig().chunk_size, minilm.readable if _uses_minilm() else len)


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
        self._quick = _is_default_setup(palace or MempalaceConfig().palace_path)
        self.is_remote = MempalaceConfig().embedding_model == "openai-compat"
        # MemPalace's embedders bring their own threads, and want batches.
        self.threads, self.batch = (thread_count(), 1) if self._quick else (1, 32)

    def prepare(self) -> None:
        """Downloads and imports, in the caller's thread: two threads that import Chroma at once can deadlock."""
        if self._is_prepared:
            return
        if _uses_minilm():
            minilm.prepare(exact=self._exact or not self._quick)
        if not self._quick:
            load_back_ends()
        self._is_prepared = True

    def embed(self, texts: Sequence[str], metadatas: Sequence[Metadata] = ()) -> list[list[float]]:
        self.prepare()
        try:
            if self._quick:
                return [minilm.embed(text, exact=self._exact) for text in texts]
            return private.embed_documents(list(texts), list(metadatas) or [{} for _ in texts])
        except Failure:
            raise
        except Exception as error:
            raise Failure(f"Embedding failed: {error}\nNothing is lost: the next sync carries on.") from error

    def embed_query(self, text: str) -> list[float]:
        """Some models embed a query differently from a drawer."""
        self.prepare()
        try:
            return minilm.embed(text, exact=self._exact) if self._quick else private.embed_query(text)
        except Failure:
            raise
        except Exception as error:
            raise Failure(f"Embedding the query failed: {error}") from error


def _lower_priority() -> None:
    # On Linux and Windows this reaches the calling thread alone, so writing and a host daemon keep their pace.
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetThreadPriority(ctypes.c_void_p(-2), -2)  # This thread, lowest.
    else:
        os.setpriority(os.PRIO_PROCESS, 0, max(10, os.getpriority(os.PRIO_PROCESS, 0)))


class EmbeddingPool:
    """Embeds in the background, in the order asked."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._threads = ThreadPoolExecutor(embedder.threads, "embed", _lower_priority)

    def submit(self, texts: dict[str, Metadata]) -> dict[str, Promise]:
        promised: dict[str, Promise] = {}
        if waiting := list(texts):
            self._embedder.prepare()
        for start in range(0, len(waiting), self._embedder.batch):
            some = waiting[start : start + self._embedder.batch]
            future = self._threads.submit(self._embedder.embed, some, [texts[text] for text in some])
            promised |= {text: (future, place) for place, text in enumerate(some)}
        return promised

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
