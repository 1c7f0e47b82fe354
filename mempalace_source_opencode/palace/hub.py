"""Writing through a running `mempalace serve`, which holds the palace's lock."""

import http.client
import json
import os
import urllib.error
import urllib.request
from typing import Any

from mempalace import server_registry
from mempalace.hub_client import HUB_PROXY_TIMEOUT_S, discover_hub

from ..errors import Failure
from .metadata import STAND_IN, source_of


class HubGone(Exception):
    """It stopped answering, so the palace may be free."""


class Hub:
    def __init__(self, palace: str, url: str) -> None:
        self.palace = palace
        self._url = f"{url}/mcp"
        # A proxy from the environment must never be handed a conversation.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    @classmethod
    def find(cls, palace: str) -> "Hub | None":
        found = discover_hub(palace)
        if not found or (server_registry.read_live_serverinfo(palace) or {}).get("read_only"):
            return None
        return cls(palace, found[0])

    def add(self, text: str, wing: str, room: str, session_id: str, exchange: str) -> tuple[str, bool]:
        """The drawer's id, and whether it is new: a hub gives the same text in a room one id."""
        source, added_by = source_of(session_id), f"{STAND_IN}{exchange}"
        result = self._call(
            "add_drawer", wing=wing, room=room, content=text, source_file=source, added_by=added_by
        )
        return result["drawer_id"], result.get("reason") != "already_exists"

    def remove(self, drawer_id: str) -> None:
        self._call("delete_drawer", drawer_id=drawer_id)

    def _call(self, tool: str, **arguments: str) -> dict[str, Any]:
        call = {"name": f"mempalace_{tool}", "arguments": arguments}
        reply = self.post(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}))
        result: dict[str, Any] = (
            json.loads(reply["result"]["content"][0]["text"]) if "result" in reply else reply
        )
        if not result.get("success") and "Drawer not found" not in str(result.get("error")):
            raise Failure(
                f"The hub refused mempalace_{tool}: {result.get('error')}. Mend or stop it, then sync."
            )
        return result

    def post(self, body: str) -> Any:
        for token in self._tokens():
            headers = {"Content-Type": "application/json"} | (
                {"Authorization": f"Bearer {token}"} if token else {}
            )
            try:
                with self._opener.open(
                    urllib.request.Request(self._url, body.encode(), headers), timeout=HUB_PROXY_TIMEOUT_S
                ) as reply:
                    return json.load(reply)
            except urllib.error.HTTPError as error:
                if error.code != 401:
                    raise Failure(
                        f"The hub answered {error.code} {error.reason}. Mend or stop it, then sync."
                    ) from error
            except (OSError, ValueError, http.client.HTTPException) as error:
                raise HubGone from error
        raise Failure(
            "The hub that holds the palace wants its token. Set MEMPALACE_MCP_HTTP_TOKEN, or put the token "
            f"in {server_registry.server_token_path(self.palace)} with mode 0600."
        )

    def _tokens(self) -> tuple[str, ...]:
        file = server_registry.server_token_path(self.palace)
        if os.name == "posix" and file.exists() and file.stat().st_mode & 0o077:
            raise Failure(f"Other users can read the hub's token in {file}. Give it mode 0600.")
        return server_registry.load_server_tokens(self.palace) or ("",)
