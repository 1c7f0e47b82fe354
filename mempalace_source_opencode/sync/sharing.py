"""Shares a large export among processes. They are ordinary concurrent runs, so what one fails at is redone."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import msgspec
from msgspec.structs import replace

from ..palace.embedding import thread_count
from .context import Context
from .request import Report, tally

# Conversations that repay the start of a process.
SHARE = 250
_MOST_PROCESSES = 4


@contextmanager
def shared(context: Context, session_ids: list[str]) -> Iterator[list[str]]:
    """Yields this process's share. Afterwards the state and the report include the others'."""
    request = context.request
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
            _take_report(context, process)
    with context.state.locked():
        pass


def _take_report(context: Context, process: "subprocess.Popen[bytes]") -> None:
    while True:
        try:
            output = process.communicate(timeout=0.2)[0]
            break
        except subprocess.TimeoutExpired:
            context.check()
    if process.returncode == 0:
        theirs = msgspec.json.decode(output.splitlines()[-1], type=Report)
        context.report.transcripts_written += theirs.transcripts_written
        tally(context.report.masked, theirs.masked)
        tally(context.report.parts_left_out, theirs.parts_left_out)
