"""A small process between one OpenCode and the worker: `python -m …relay RECORD plugin|mcp`.

It reads lines of JSON and answers each in a thread of its own. It sees the end of its input however
OpenCode ends, and then has that window's conversations looked at once more.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ..errors import Failure
from ..settings import ENV_PREFIX
from ..stores.locations import default_stores
from .ipc import pending
from .ipc.client import Client
from .ipc.messages import Answer, Capture, Recall, Status, Tool, Window
from .ipc.rpc import Message, refusal, tool_called
from .ipc.wire import encode_line

# The worker has no working folder of the agent's to resolve these against.
PATH_ARGUMENTS = {"mempalace_mine": "source", "mempalace_sync": "project_dir"}


class PluginRelay:
    def __init__(self, client: Client) -> None:
        self._client = client
        variables = sorted(item for item in os.environ.items() if item[0].startswith(ENV_PREFIX))
        self._window = Window(tuple(default_stores()), tuple(variables))
        self._sessions: set[str] = set()

    def answer(self, message: Message) -> Message:
        try:
            answer = self._pass_on(msgspec.convert(message, Status | Capture | Recall))
        except (Failure, OSError, msgspec.ValidationError) as error:
            answer = Answer(problem=str(error))
        return {"id": message.get("id"), **msgspec.to_builtins(answer)}

    def finish(self) -> None:
        for session in list(self._sessions):
            self.answer({"ask": "capture", "session": session})

    def _pass_on(self, ask: Status | Capture | Recall) -> Answer:
        ask.window = self._window
        if not isinstance(ask, Status):
            self._sessions.add(ask.session)
        if isinstance(ask, Capture):
            pending.add(self._client.installation, ask)
        return self._client.ask(ask)


def answer_mcp(client: Client, request: Message) -> Message | None:
    name, arguments = tool_called(request)
    if (key := PATH_ARGUMENTS.get(name)) and isinstance(path := arguments.get(key), str) and path:
        arguments[key] = os.path.abspath(os.path.expanduser(path))
    answer = client.ask(Tool(request))
    return refusal(request, answer.problem) if answer.problem else answer.response


def serve(answer: Callable[[Message], Message | None]) -> None:
    writing = threading.Lock()

    def reply(line: bytes) -> None:
        try:
            response = answer(msgspec.convert(json.loads(line), dict[str, Any]))
        except (ValueError, msgspec.ValidationError):
            response = {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error"}}
        if response is not None:
            with writing, suppress(OSError):
                output.write(encode_line(response))
                output.flush()

    # Not sys.stdout, whose flush at exit would complain of a reader that has gone.
    output = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
    with suppress(OSError):
        for line in sys.stdin.buffer:
            threading.Thread(target=reply, args=(line,)).start()


def main(record: str, role: str) -> None:
    client = Client(Path(record))
    threading.Thread(target=client.stay_attached, daemon=True).start()
    if role == "mcp":
        serve(lambda request: answer_mcp(client, request))
    else:
        relay = PluginRelay(client)
        serve(relay.answer)
        relay.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
