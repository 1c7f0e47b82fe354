"""Reaches the worker, and starts it when there is none."""

import subprocess
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from ...errors import Failure
from ...support.atomic import make_private_folder
from .installation import RUN_SETUP, Installation
from .messages import Answer, Ask, Attach, Status
from .wire import Line

RUN_DOCTOR = "Run `mempalace-opencode doctor`."
LARGEST_LOG = 1_000_000
LONGEST_PAUSE = 300

# OpenCode ends an MCP server with all its descendants, so the worker's parent exits at once.
_DETACH = """import subprocess as s, sys
apart = s.CREATE_NO_WINDOW | s.CREATE_NEW_PROCESS_GROUP if sys.platform == "win32" else 0
s.Popen(sys.argv[1:], stdin=s.DEVNULL, stdout=1, stderr=2, start_new_session=True, creationflags=apart)"""


class Client:
    def __init__(self, record: Path) -> None:
        self._record = record
        self._starting = threading.Lock()
        self._attached = threading.Lock()

    @property
    def installation(self) -> Installation:
        """Read each time, since `setup` and `uninstall` may run while OpenCode is open."""
        return Installation.load(self._record)

    def ask(self, ask: Ask) -> Answer:
        try:
            line, answer = self._converse(ask)
        except Failure as failure:
            return Answer(problem=str(failure))
        line.close()
        return answer

    def attach(self) -> None:
        """Keeps a worker running for as long as this process does."""
        if self._attached.acquire(blocking=False):
            threading.Thread(target=self._stay_attached, daemon=True).start()

    def _stay_attached(self) -> None:
        pause = 0.25
        while True:
            began = time.monotonic()
            with suppress(Failure, OSError), closing(self._converse(Attach())[0]) as line:
                line.receive()
            # A worker that dies as it starts must not be started in a tight loop.
            pause = 0.25 if time.monotonic() - began > 60 else min(pause * 4, LONGEST_PAUSE)
            time.sleep(pause)

    def _converse(self, ask: Ask) -> tuple[Line, Answer]:
        try:
            while True:
                line = self._connect()
                if not (answer := _exchange(line, ask)).leaving:
                    return line, answer
                line.close()
        except OSError as error:
            # Not asked again: a tool may have done its work before the worker died.
            raise Failure(f"The worker does not answer ({error}). {RUN_DOCTOR}") from error

    def _connect(self) -> Line:
        with self._starting:
            installation = self.installation
            with suppress(OSError):
                return Line.to_worker(installation)
            if not _start_worker(installation):
                raise Failure(f"The worker did not start; see {installation.log}. {RUN_DOCTOR}")
            return Line.to_worker(installation)


def running_worker(installation: Installation, ask: Ask | None = None) -> Answer | None:
    """Starts none. Asking also makes a worker notice that it is out of date."""
    with suppress(OSError), closing(Line.to_worker(installation)) as line:
        answer = _exchange(line, ask or Status())
        return None if answer.leaving else answer
    return None


def _exchange(line: Line, ask: Ask) -> Answer:
    line.send(ask)
    return msgspec.convert(line.receive(), Answer)


def _start_worker(installation: Installation) -> bool:
    if not Path(installation.python).exists():
        raise Failure(f"{installation.python} is gone. {RUN_SETUP}")
    make_private_folder(installation.folder)
    full = installation.log.exists() and installation.log.stat().st_size > LARGEST_LOG
    with (
        installation.log.open("wb" if full else "ab") as log,
        subprocess.Popen(
            [installation.python, "-I", "-S", "-c", _DETACH, *installation.command("worker")],
            cwd=Path.home(),
            env=installation.worker_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ) as launcher,
    ):
        # A line once a worker listens, or the end of the pipe if it cannot.
        return bool(launcher.stdout and launcher.stdout.readline())
