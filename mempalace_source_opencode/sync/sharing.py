"""Shares work on many conversations among processes. What one of them fails at, the caller does again."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

import msgspec

from ..palace.embedding import thread_count
from ..support.process import spare_the_collector
from .control import Control

T = TypeVar("T")

# Conversations that repay the start of a process.
SHARE = 250
_MOST_PROCESSES = 4


def process_count(conversations: int) -> int:
    return max(1, min(thread_count(), _MOST_PROCESSES, conversations // SHARE))


@contextmanager
def started(
    package: str, tasks: Iterable[object], kind: type[T], control: Control
) -> Iterator[Iterator[T | None]]:
    """Runs the package once for each task. Reading the results waits for them; None stands for a failure."""
    with ExitStack() as stack:
        processes = []
        for task in tasks:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.write(msgspec.json.encode(task))
            file.seek(0)
            command = [sys.executable, "-P", "-m", package]
            process = subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield (_result(process, kind, control) for process in processes)


def _result(process: "subprocess.Popen[bytes]", kind: type[T], control: Control) -> T | None:
    while True:
        control.check()
        with suppress(subprocess.TimeoutExpired):
            output = process.communicate(timeout=0.2)[0]
            return None if process.returncode else msgspec.json.decode(output.splitlines()[-1], type=kind)


def serve(kind: type[T], work: Callable[[T], object]) -> None:
    """The other end of `started`."""
    spare_the_collector()
    result = work(msgspec.json.decode(sys.stdin.buffer.read(), type=kind))
    # On a line of its own, since a plugin may have printed something.
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\n" + msgspec.json.encode(result))
