"""The one process for a user and palace that keeps the model warm: `python -m …worker RECORD`.

This module is its door and its lifetime. It listens before it loads anything heavy.
"""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from filelock import Timeout

from ...support.atomic import lock, stamp, write_json
from ...support.host_config import config_file
from ...support.process import spare_the_collector
from ..ipc.installation import Installation
from ..ipc.messages import Answer, AnyAsk, Attach, Call, Tool
from ..ipc.problems import explain
from ..ipc.wire import LOOPBACK, Address, Line, address_file

if TYPE_CHECKING:
    from .services import Services

LINGER_SECONDS = 600
HANDOVER_SECONDS = 15


class Worker:
    def __init__(self, installation: Installation, linger: float) -> None:
        self._installation = installation
        self._linger = linger
        packages = (find_spec(name) for name in ("mempalace_source_opencode", "mempalace", "chromadb"))
        code = (Path(package.origin) for package in packages if package and package.origin)
        self._sources = [installation.record, config_file(), *code]
        self._stamps = [stamp(source) for source in self._sources]
        self._changed = threading.Condition()
        self._connections = 0
        self._tool_calls = 0
        self._leaving = False
        self._services = ThreadPoolExecutor(1).submit(_load_services, installation)

    def run(self, starter: int) -> None:
        try:
            self._listen()
            _report_listening(starter)
            with self._changed:
                while not self._leaving:
                    if not self._changed.wait(None if self._connections else self._linger):
                        self._leave()
        except OSError:
            # A sandbox may forbid listening. Each signal then starts a worker that files and exits.
            logging.exception("Cannot listen on loopback")
            self._services.result().drain()
        finally:
            self._leave()
            if not self._services.exception():
                self._services.result().close()

    def _listen(self) -> None:
        listener = socket.create_server((LOOPBACK, 0))
        address = Address(listener.getsockname()[1], os.getpid())
        write_json(address_file(self._installation), address)

        def accept() -> None:
            while True:
                with suppress(ConnectionError):
                    line = Line(listener.accept()[0])
                    threading.Thread(target=self._serve, args=(line, address), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()

    def _serve(self, line: Line, address: Address) -> None:
        with suppress(OSError), closing(line):
            line.expect(address.token)
            line.send(address.proof)
            ask = msgspec.convert(line.receive(), AnyAsk)
            with self._visit(ask) as welcome:
                line.send(self._answer(ask) if welcome else Answer(leaving=True))
                if welcome and isinstance(ask, Attach):
                    line.receive()

    @contextmanager
    def _visit(self, ask: AnyAsk) -> Iterator[bool]:
        with self._changed:
            # After an upgrade or a change of configuration, but never under a tool that is at work.
            if not self._tool_calls and self._stamps != [stamp(source) for source in self._sources]:
                self._leave()
            welcome = not self._leaving
            self._count(ask, +1)
        try:
            yield welcome
        finally:
            self._count(ask, -1)

    def _count(self, ask: AnyAsk, change: int) -> None:
        with self._changed:
            self._connections += change
            self._tool_calls += change * isinstance(ask, Tool | Call)
            self._changed.notify()

    def _leave(self) -> None:
        with self._changed:
            self._leaving = True
            address_file(self._installation).unlink(missing_ok=True)
            self._changed.notify()

    def _answer(self, ask: AnyAsk) -> Answer:
        try:
            return Answer() if isinstance(ask, Attach) else self._services.result().answer(ask)
        except Exception as error:
            return Answer(problem=explain(error))


def _load_services(installation: Installation) -> "Services":
    from .services import Services

    return Services(installation)


def _report_listening(starter: int) -> None:
    with suppress(OSError):
        os.write(starter, b"\n")


def main(record: str, linger: str | float = LINGER_SECONDS) -> None:
    # Only the one line may reach the starter's pipe, which nobody reads afterwards.
    starter = os.dup(1)
    os.dup2(2, 1)
    logging.basicConfig(format="%(asctime)s %(message)s")
    spare_the_collector()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    installation = Installation.load(Path(record))
    only_worker = lock(installation.folder / "worker.lock")
    deadline = time.monotonic() + HANDOVER_SECONDS
    # The holder either serves, as when several windows open at once, or is on its way in or out.
    while time.monotonic() < deadline:
        with suppress(OSError):
            Line.to_worker(installation).close()
            _report_listening(starter)
            return
        with suppress(Timeout), only_worker.acquire(timeout=0.1):
            Worker(installation, float(linger)).run(starter)
            return
    sys.exit(f"Another worker holds {only_worker.lock_file} and does not answer.")


if __name__ == "__main__":
    main(*sys.argv[1:])
