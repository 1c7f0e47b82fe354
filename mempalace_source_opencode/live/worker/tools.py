"""MemPalace's MCP tools, served so that an agent's write locks nobody out."""

import json
import time

from ...palace.hub import Hub, HubGone
from ...palace.identity import palace_exists
from ...palace.private import McpServer
from ..ipc.problems import NO_PALACE
from ..ipc.rpc import Message, refusal, tool_called

WAIT_SECONDS = 10


class Tools:
    def __init__(self, palace: str, server: McpServer) -> None:
        self._palace = palace
        self._server = server

    def answer(self, request: Message) -> Message | None:
        name, _ = tool_called(request)
        if name and (hub := Hub.find(self._palace)):
            try:
                forwarded: Message = hub.post(json.dumps(request))
            except HubGone:
                return refusal(request, "The palace's hub did not answer. Check `mempalace serve`.")
            return forwarded
        if name and not palace_exists(self._palace):
            # Several tools would create one, perhaps where a drive is not mounted.
            return refusal(request, NO_PALACE.format(self._palace))
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            response = self._server.answer(request, is_mine=name == "mempalace_mine")
            # This refusal comes before the tool runs, and a sync gives the palace back between batches.
            match response:
                case {"error": {"code": -32001, "data": {"failure_kind": "peer_contention", "reason": why}}}:
                    if time.monotonic() > deadline:
                        return refusal(request, f"Nothing was written: {why}. Try again when it has ended.")
                    time.sleep(0.02)
                case _:
                    return response
