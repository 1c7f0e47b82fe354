"""Filing through MemPalace's daemon.

Its jobs carry a path and no options. So the path is that of a file with the whole request, which our
adapter reads inside the daemon: a filtered sync stays filtered, whatever environment the daemon has.
"""

import os
from pathlib import Path
from typing import Any

import msgspec
from mempalace.config import MempalaceConfig
from msgspec.structs import replace

from ..errors import Busy, Exit, Failure
from ..palace.metadata import ADAPTER
from ..support.atomic import read_bytes, write_json
from .control import Control, Stopped
from .request import Report, Request

_SUFFIX = ".opencode-request"


def request_at(path: str) -> Request | None:
    if not path.endswith(_SUFFIX) or not os.path.isfile(path):
        return None
    request = msgspec.json.decode(Path(path).read_bytes(), type=Request)
    os.unlink(path)
    return request


def leave_report(path: str, report: Report) -> None:
    write_json(Path(path).with_suffix(".report"), report)


def _policy(request: Request) -> Any:
    try:
        # The timer and the plugin are to MemPalace what its own hooks are.
        return MempalaceConfig().resolve_write_routing("hooks" if request.unattended else "cli").policy
    except ValueError as error:
        raise Failure(f"MemPalace's write routing is set wrongly: {error}") from error


def is_running(palace: str) -> bool:
    from mempalace.daemon import get_client_if_running

    return get_client_if_running(palace) is not None


def is_preferred(request: Request) -> bool:
    from mempalace.write_routing import WriteRoutingPolicy, choose_write_route

    if (policy := _policy(request)) is WriteRoutingPolicy.DIRECT:
        return False
    running = is_running(request.places.palace)
    route = choose_write_route(policy, daemon_available=running, daemon_can_start=not request.unattended)
    if route.blocked:
        raise Busy("MemPalace's write routing, which requires its daemon (run `mempalace daemon start`)")
    return bool(route.use_daemon)


def file_by_daemon(request: Request, pending: list[str], report: Report, control: Control) -> None:
    report.route = "daemon"
    # Exactly the conversations that this run chose: `--limit` or `--since` could choose others later.
    scope = (
        replace(request.scope, sessions=pending, limit=None) if request.scope.is_filtered else request.scope
    )
    time_limit = control.time_left if request.time_limit else None
    theirs = _submit(replace(request, scope=scope, time_limit=time_limit), control)
    for name in ("conversations", "drawers_written", "drawers_updated", "drawers_removed", "embedded"):
        setattr(report, name, getattr(report, name) + getattr(theirs, name))
    report.wings |= theirs.wings
    report.notes += [note for note in theirs.notes if note not in report.notes]
    if theirs.exit_code == Exit.FAILED:
        raise Failure(theirs.errors[-1])
    report.error(*theirs.errors)
    if theirs.pending and control.time_left < 0.5:
        raise Stopped


def _submit(request: Request, control: Control) -> Report:
    """Waits for the job. If we are stopped first, the daemon still finishes it."""
    from mempalace import daemon

    palace = request.places.palace
    file = request.places.palace_state / "jobs" / f"{os.urandom(6).hex()}{_SUFFIX}"
    write_json(file, request)
    try:
        client = daemon.ensure_client(palace, auto_start=not request.unattended)
        job = client.submit("mine", {"source": str(file), "source_adapter": ADAPTER, "palace_path": palace})
        while job["state"] not in daemon.TERMINAL_STATES:
            if daemon.job_deferred_by_lock(job):
                raise Busy("a process that MemPalace's daemon is waiting for")
            control.pause(0.1)
            job = client.get_job(job["id"])
    except daemon.DaemonError as error:
        file.unlink(missing_ok=True)
        raise DaemonGone(str(error)) from error
    answer = file.with_suffix(".report")
    if not answer.exists():
        file.unlink(missing_ok=True)
        problem = (job.get("result") or {}).get("error") or job.get("error")
        raise Failure(
            f"MemPalace's daemon failed: {problem}. Restart it from the environment that has this package."
        )
    report = msgspec.json.decode(read_bytes(answer), type=Report)
    answer.unlink()
    return report


class DaemonGone(Exception):
    """It did not start, or stopped answering."""
