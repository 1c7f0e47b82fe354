"""The little that we need to know of MCP's messages."""

import os
from typing import Any

Message = dict[str, Any]

_PATH_ARGUMENTS = {"mempalace_mine": "source", "mempalace_sync": "project_dir"}


def tool_called(request: Message) -> tuple[str, Message]:
    """The tool's name and arguments. Both are empty for any other request."""
    match request:
        case {"method": "tools/call", "params": {"name": str(name), "arguments": dict(arguments)}}:
            return name, arguments
        case {"method": "tools/call", "params": {"name": str(name)}}:
            return name, {}
    return "", {}


def resolve_paths(tool: str, arguments: Message, directory: str) -> None:
    """The worker does not run in the agent's folder."""
    if (key := _PATH_ARGUMENTS.get(tool)) and isinstance(path := arguments.get(key), str) and path:
        arguments[key] = os.path.abspath(os.path.join(directory, os.path.expanduser(path)))


def refusal(request: Message, reason: str) -> Message | None:
    if "id" not in request:
        return None
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32000, "message": reason}}
