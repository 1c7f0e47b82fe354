"""MemPalace's MCP tools, served so that an agent's write locks nobody out."""

import json
import time

from ...errors import Failure
from ...palace.hub import Hub, HubGone
from ...palace.identity import palace_exists
from ...palace.metadata import source_of
from ...palace.private import WRITING_TOOLS
from ..ipc.problems import NO_PALACE
from ..ipc.rpc import Message, refusal, tool_called
from ..shared_palace import SharedPalace

WAIT_SECONDS = 10
READ_ONLY = "Nothing was written: the user has made MemPalace read-only."
NOT_FORGOTTEN = (
    "Nothing was deleted: the conversation's transcript would stay, and its next turn would be filed. "
    "Use mempalace_forget, or have the user type /mempalace-forget."
)


class HostTools:
    def __init__(self, palace: SharedPalace) -> None:
        self._palace = palace.path
        self._server = palace.server

    def listed(self) -> list[Message]:
        tools: list[Message] = self._result("tools/list", {})["tools"]
        return tools

    def call(self, name: str, /, **arguments: object) -> Message:
        """What the tool returned. A refusal of either kind is a `Failure`."""
        content = self._result("tools/call", {"name": name, "arguments": arguments})["content"]
        result = json.loads(content[-1]["text"])
        if not isinstance(result, dict):
            return {"result": result}
        if result.get("error"):
            raise Failure(str(result["error"]))
        return result

    def _result(self, method: str, params: Message) -> Message:
        response = self.answer({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) or {}
        if "error" in response:
            raise Failure(response["error"]["message"])
        result: Message = response["result"]
        return result

    def answer(self, request: Message, *, read_only: bool = False) -> Message | None:
        name, arguments = tool_called(request)
        if read_only and name in WRITING_TOOLS:
            return refusal(request, READ_ONLY)
        if name == "mempalace_delete_by_source" and source_of("") in str(arguments.get("source_file")):
            return refusal(request, NOT_FORGOTTEN)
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
            response = self._server().answer(request, is_mine=name == "mempalace_mine")
            # This refusal comes before the tool runs, and a sync gives the palace back between batches.
            match response:
                case {"error": {"code": -32001, "data": {"failure_kind": "peer_contention", "reason": why}}}:
                    if time.monotonic() > deadline:
                        return refusal(request, f"Nothing was written: {why}. Try again when it has ended.")
                    time.sleep(0.02)
                case _:
                    return response
