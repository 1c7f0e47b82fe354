"""Waiting for, finding and ending the processes of one scratch home."""

import os
import time
from contextlib import suppress

import psutil


def until(condition, seconds=60, every=0.1):
    """The first true value of `condition`. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(every)
    return value


def processes_of(home, module=None):
    """Detached processes have no parent to ask, but they inherit the scratch HOME."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            ours = process.pid != os.getpid() and process.environ().get("HOME") == str(home.path)
            # The launcher of a process has the same command at the end of its own.
            if ours and (not module or f"mempalace_source_opencode.live.{module}" in process.cmdline()[:4]):
                found.append(process)
    return found


def end_processes_of(home):
    # A relay that is killed last may have started another worker by then.
    while found := processes_of(home):
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)
