"""A small process between one OpenCode and the worker: `python -m …relay RECORD plugin|mcp [ENTRY]`.

It reads lines of JSON and answers each in a thread of its own. It sees the end of its input however
OpenCode ends, and then has that window's conversations looked at once more.
"""

import json
import os
import subprocess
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
from ..support.environment import whole_environment
from ..support.text import printable
from .ipc import pending
from .ipc.client import Client
from .ipc.messages import (
    Answer,
    Begin,
    Call,
    Capture,
    Control,
    Permit,
    PluginAsk,
    Recall,
    Start,
    Status,
    Tool,
    Window,
)
from .ipc.problems import explain
from .ipc.rpc import Message, refusal, resolve_paths, tool_called
from .ipc.wire import encode_line
from .stock_server import StockServer, asks_read_only, stock_servers


class PluginRelay:
    def __init__(self, client: Client) -> None:
        self._client = client
        variables = sorted(item for item in os.environ.items() if item[0].startswith(ENV_PREFIX))
        self._window = Window(tuple(default_stores()), tuple(variables))
        self._sessions: set[str] = set()

    def answer(self, message: Message) -> Message:
        try:
            ask = msgspec.convert(message, PluginAsk)
            ask.window = self._window
            if isinstance(ask, Recall | Call):
                ask.read_only = self._is_read_only(message.get("servers", {}))
            answer = self._answer(ask)
        except Exception as error:
            answer = Answer(problem=explain(error))
        answer.notice = printable(answer.notice)
        return {"id": message.get("id"), **msgspec.to_builtins(answer)}

    def finish(self) -> None:
        for session in list(self._sessions):
            self.answer({"ask": "capture", "session": session})

    def _answer(self, ask: PluginAsk) -> Answer:
        installation = self._client.installation
        # A memory-free run starts no worker.
        if isinstance(ask, Begin):
            from .controls import begin

            return begin(installation, ask)
        if isinstance(ask, Permit):
            from .controls import permit

            return permit(installation, ask)
        self._client.attach()
        if isinstance(ask, Start):
            return Answer(all_tools=installation.settings(ask.window).all_tools)
        if isinstance(ask, Control):
            from .controls import carry_out

            notice = carry_out(installation, ask)
            # Wakes the worker, which removes what was forgotten.
            threading.Thread(target=self._client.ask, args=(Capture(ask.session),)).start()
            return Answer(notice=notice)
        if not isinstance(ask, Status):
            self._sessions.add(ask.session)
        if isinstance(ask, Capture):
            pending.add(installation, ask)
        return self._client.ask(ask)

    def _is_read_only(self, entries: dict[str, Message]) -> bool:
        servers = stock_servers(entries, self._client.installation.places.palace)
        return asks_read_only(os.environ) or any(server.is_read_only for server in servers)


def answer_mcp(client: Client, request: Message) -> Message | None:
    resolve_paths(*tool_called(request), os.getcwd())
    answer = client.ask(Tool(request, asks_read_only(os.environ)))
    return refusal(request, answer.problem) if answer.problem else answer.response


def serve_mcp(client: Client, entry: str | None) -> None:
    """The worker stands in for the user's entry only if it has the same flags and variables."""
    with suppress(Failure):
        installation = client.installation
        # A plugin file of 0.1.0 does not name the entry.
        name = next(iter(installation.replaced), "") if entry is None else entry
        command = installation.replaced.get(name)
        if command and StockServer(name, command, whole_environment()).own_options(installation.environment):
            sys.exit(subprocess.call(command))
    client.attach()
    serve(lambda request: answer_mcp(client, request))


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


def main(record: str, role: str, entry: str | None = None) -> None:
    client = Client(Path(record))
    if role == "mcp":
        serve_mcp(client, entry)
    else:
        relay = PluginRelay(client)
        serve(relay.answer)
        relay.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
