"""The palace as the worker's threads share it. Its storage and MemPalace's MCP server load when needed."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..errors import Busy
from ..palace.identity import read_revision
from ..palace.private import McpServer
from ..palace.private.knowledge_graph import graph_file


class SharedPalace:
    def __init__(self, palace: str, *, graph_in_palace: bool) -> None:
        self.path = palace
        self._graph_in_palace = graph_in_palace
        self._alone = threading.RLock()
        self._server: McpServer | None = None
        self._revision = read_revision(palace)

    @property
    def graph(self) -> Path:
        """The knowledge graph that MemPalace's tools use. It need not exist."""
        return graph_file(self.path, in_palace=self._graph_in_palace)

    def server(self) -> McpServer:
        if not self._server:
            with self._alone:
                self._server = self._server or McpServer(graph_in_palace=self._graph_in_palace)
        return self._server

    @contextmanager
    def read_within(self, seconds: float) -> Iterator[None]:
        """`exclusive_read`, or `Busy` if another thread keeps the palace for longer."""
        if not self._alone.acquire(timeout=seconds):
            raise Busy("the worker")
        try:
            with self.exclusive_read():
                yield
        finally:
            self._alone.release()

    def load_index(self, vector: Sequence[float]) -> None:
        """A write unloads the vector index, and the next query would wait for it."""
        from mempalace.palace import get_collection

        with self.exclusive_read():
            collection = get_collection(self.path, create=False, read_only=True)
            collection.query(query_embeddings=[vector], n_results=1, include=["distances"])

    @contextmanager
    def exclusive_read(self) -> Iterator[None]:
        """Alone, because opening a palace that another process has written closes it under other readers."""
        with self._alone, self._server.exclusive_read() if self._server else nullcontext():
            yield

    @contextmanager
    def excluded(self) -> Iterator[None]:
        """Keeps the other threads off the palace, which the palace lock cannot do within one process."""
        with self._alone, self._server.excluded() if self._server else nullcontext():
            yield

    @contextmanager
    def exclusive_write(self) -> Iterator[None]:
        with self.excluded():
            # MemPalace misses a write that lands while it opens the palace, as recall does without the
            # lock. Writing to that stale index would drop the other sync's vectors.
            if (revision := read_revision(self.path)) != self._revision:
                self._reopen()
                # Already, or each try at a busy palace would unload the index again.
                self._revision = revision
            yield
            self._revision = read_revision(self.path)

    def _reopen(self) -> None:
        from mempalace.backends import PalaceRef
        from mempalace.palace import get_backend_for_palace

        if self._server:
            self._server.reopen()
        else:
            get_backend_for_palace(self.path).close_palace(PalaceRef(id=self.path, local_path=self.path))
