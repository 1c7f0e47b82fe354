"""Shares a large export among processes. They are ordinary concurrent runs, so what one fails at is redone."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec
from msgspec.structs import replace

from ..palace.embedding import thread_count
from .control import Control
from .request import Report, Request, tally

# Conversations that repay the start of a process.
SHARE = 250
_MOST_PROCESSES = 4


@contextmanager
def shared(request: Request, session_ids: list[str], report: Report, control: Control) -> Iterator[list[str]]:
    """Yields this process's share. Afterwards the state and the report include the others'."""
    count = max(1, min(thread_count(), _MOST_PROCESSES, len(session_ids) // SHARE))
    with ExitStack() as stack:
        others = []
        for number in range(1, count):
            task = stack.enter_context(tempfile.TemporaryFile())
            scope = replace(request.scope, sessions=session_ids[number::count])
            task.write(msgspec.json.encode(replace(request, scope=scope)))
            task.seek(0)
            command = [sys.executable, "-P", "-m", __package__]
            process = subprocess.Popen(command, stdin=task, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            others.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield session_ids[::count]
        for process in others:
            _take_report(process, report, control)


def _take_report(process: "subprocess.Popen[bytes]", report: Report, control: Control) -> None:
    while True:
        try:
            output = process.communicate(timeout=0.2)[0]
            break
        except subprocess.TimeoutExpired:
            control.check()
    if process.returncode == 0:
        theirs = msgspec.json.decode(output.splitlines()[-1], type=Report)
        report.transcripts_written += theirs.transcripts_written
        tally(report.masked, theirs.masked)
        tally(report.parts_left_out, theirs.parts_left_out)
        report.notes += theirs.notes
