"""The little that we need to know of MCP's messages."""

from typing import Any

Message = dict[str, Any]


def tool_called(request: Message) -> tuple[str, Message]:
    """The tool's name and arguments. Both are empty for any other request."""
    match request:
        case {"method": "tools/call", "params": {"name": str(name), "arguments": dict(arguments)}}:
            return name, arguments
        case {"method": "tools/call", "params": {"name": str(name)}}:
            return name, {}
    return "", {}


def refusal(request: Message, reason: str) -> Message | None:
    if "id" not in request:
        return None
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32000, "message": reason}}
