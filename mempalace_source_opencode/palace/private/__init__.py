"""Every use of a private name or file of MemPalace or Chroma. tests/palace/ holds the release to each."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from ...errors import Busy

Message = dict[str, Any]

# Those that a read-only server refuses. Spelled out, because loading the server takes seconds.
_WRITING = """
    kg_add kg_invalidate kg_supersede create_tunnel delete_tunnel delete_hallway add_drawer delete_drawer
    delete_drawers checkpoint delete_by_source mine sync update_drawer diary_write event_append task_create
    event_ack artifact_put patch_submit hook_settings memories_filed_away
"""
WRITING_TOOLS = tuple(f"mempalace_{name}" for name in _WRITING.split())


def is_dry_run_collection(collection: object) -> bool:
    """`mempalace mine --dry-run` passes no flag, only this stand-in."""
    from mempalace.cli import _DryRunCollectionProxy

    return isinstance(collection, _DryRunCollectionProxy)


def embed_documents(texts: list[str], metadatas: list[dict[str, Any]]) -> list[list[float]]:
    """The vectors that the palace would compute itself. Some models also read a drawer's title."""
    from mempalace.backends.embedding_wrapper import _embed_texts

    vectors: list[list[float]] = _embed_texts(texts, metadatas=metadatas)
    return vectors


def replace_minilm(embed: Callable[[list[str]], list[list[float]]]) -> None:
    """From now on, Chroma's default model is never loaded in this process: `embed` does its work."""
    import numpy as np
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    def forward(_: object, documents: list[str], batch_size: int = 0) -> Any:
        return np.array(embed(documents), dtype=np.float32)

    ONNXMiniLM_L6_V2._forward = forward  # type: ignore[method-assign, assignment]


def embed_query(text: str) -> list[float]:
    from mempalace.backends.embedding_wrapper import _embed_texts

    return list(_embed_texts([text], query=True)[0])


def daemon_job() -> dict[str, Any] | None:
    """The options of the `mine` job that MemPalace's daemon is running. It passes none of them to an adapter."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("mempalace.service", "run_mine"):
            return dict(frame.f_locals["payload"])
        frame = frame.f_back
    return None


class McpServer:
    """MemPalace's MCP server inside this process. Creating one sends this process's stdout to stderr."""

    def __init__(self, *, graph_in_palace: bool) -> None:
        from mempalace import mcp_server

        self._host = mcp_server
        self._dispatch: Callable[[Message], Message | None] = mcp_server._http_dispatch
        self._mines: list[Message] = []
        if graph_in_palace:
            mcp_server._apply_server_flags(palace=mcp_server._config.palace_path)
        mcp_server._start_write_stall_watchdog()

    def answer(self, request: Message, *, is_mine: bool) -> Message | None:
        """As a hub would, except that the palace lock is given back after a write."""
        if is_mine:
            self._mines.append(request)
        try:
            return self._dispatch(request)
        finally:
            if is_mine:
                self._mines.remove(request)
            if self._host._MCP_WRITER_LOCK_CM is not None:
                with suppress(Busy), self.excluded():
                    pass

    @contextmanager
    def exclusive_read(self) -> Iterator[None]:
        """Alone, because opening a palace that another process has written closes it under other readers."""
        # A search gives up the request lock while it embeds, but keeps its handles.
        with self._host._http_embedding_lifecycle(), self._host._HTTP_REQUEST_LOCK:
            yield

    @contextmanager
    def excluded(self) -> Iterator[None]:
        """Keeps the server off the palace, which the palace lock cannot do within one process."""
        with self.exclusive_read():
            # A mine gives up the request lock between two files, and goes on to write.
            if self._mines:
                raise Busy("an agent's `mempalace_mine` call")
            self._host._release_mcp_writer_lock()
            yield

    def reopen(self) -> None:
        """Closes the palace, so that its next use loads it from disk. Only while `excluded`."""
        self._host._discard_mcp_storage_handles()

    def serve_as_hub(self, answer: Callable[[Message], Message | None]) -> None:
        """Listens on loopback and announces itself to the palace's other clients. Does not return."""
        from mempalace.cli import _load_or_create_server_token

        token, _ = _load_or_create_server_token(self._host._config.palace_path)
        os.environ["MEMPALACE_MCP_HTTP_TOKEN"] = token
        self._host._http_dispatch = answer
        self._host._serve_http("127.0.0.1", 0)
