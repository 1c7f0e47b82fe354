"""How the last runs ended: sync_state.json and the log. Both hold counts, ids and errors, and no text."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from ..errors import Exit
from ..support import atomic, dates
from ..support.locations import Places
from ..support.text import printable
from .request import Report, Request


class Health(msgspec.Struct):
    last_success: int | None = None
    # Only until a run that tried at least as much has succeeded.
    last_error: str | None = None
    last_error_at: int | None = None
    error_in_whole_run: bool = False
    # Since when conversations have been waiting for a busy palace.
    waiting_since: int | None = None


class Summary(msgspec.Struct):
    version: int = 2
    palace: str = ""
    last_sync: str = ""
    # As of the last run that was not filtered.
    stores: list[str] = []
    counts: dict[str, int] = {}
    health: Health = msgspec.field(default_factory=Health)


def summary_file(places: Places) -> Path:
    return places.palace_state / "sync_state.json"


def first_state_file(places: Places) -> Path:
    return places.palace_state / "sync_state.1.json"


def read_summary(file: Path) -> Summary:
    summary = Summary()
    with suppress(FileNotFoundError, ValueError, RecursionError, msgspec.MsgspecError):
        summary = msgspec.json.decode(atomic.read_bytes(file), type=Summary)
        if summary.version == 1:
            summary.health = msgspec.json.decode(file.with_name("health.json").read_bytes(), type=Health)
    return summary


def set_first_state_aside(places: Places) -> Summary:
    """In version 1 the file was the whole state, so it must not be written over before it is imported."""
    summary = read_summary(summary_file(places))
    if summary.version == 1:
        with suppress(FileNotFoundError):
            atomic.replace(summary_file(places), first_state_file(places))
        summary.version = 2
        atomic.write_json(summary_file(places), summary)
        atomic.remove(places.palace_state / "health.json")
    return summary


def note_palace(places: Places) -> None:
    """`forget` finds our files for other palaces by their summaries, so one must exist before any run ends."""
    if not summary_file(places).exists() and not first_state_file(places).exists():
        atomic.write_json(summary_file(places), Summary(palace=places.palace))


def record_outcome(request: Request, report: Report, counts: dict[str, int] | None = None) -> None:
    summary, now = set_first_state_aside(request.places), dates.now()
    health = summary.health
    is_whole = bool(request.scope.stores) and not request.scope.is_filtered
    if report.exit_code == Exit.BUSY:
        health.waiting_since = health.waiting_since or now
        if now - health.waiting_since > dates.DAY:
            report.overdue = True
            since = dates.shown(health.waiting_since)
            report.error(f"CAPTURE IS BEHIND: conversations have waited for the palace since {since}.")
    elif is_whole and report.exit_code in (Exit.DONE, Exit.PARTLY_DONE):
        health.waiting_since = None
    if report.errors:
        health.last_error, health.last_error_at = " ".join(report.errors[-2:]), now
        health.error_in_whole_run = is_whole
    elif report.exit_code == Exit.DONE and request.scope.stores:
        health.last_success = now
        if is_whole or not health.error_in_whole_run:
            health.last_error = health.last_error_at = None
    summary.palace, summary.counts = request.places.palace, counts or summary.counts
    summary.last_sync = datetime.now().astimezone().isoformat(timespec="seconds")
    summary.stores = request.scope.stores if is_whole else summary.stores
    content = msgspec.json.format(msgspec.json.encode(summary)) + b"\n"
    atomic.write_private(summary_file(request.places), content, flush=False)
    if report.exit_code or report.transcripts_written or report.conversations or report.drawers_removed:
        _log(request.places, report)


def _log(places: Places, report: Report) -> None:
    import logging.handlers

    outcome = (
        f"exit {report.exit_code.value} ({report.route}) for {places.palace}: {report.conversations} conversations, "
        f"{report.drawers_written} drawers written, {report.drawers_removed} removed, {report.pending} pending"
    )
    with atomic.lock(places.log.with_suffix(".lock")):
        handler = logging.handlers.RotatingFileHandler(places.log, "a", 256_000, 2, "utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        for level, lines in (("INFO", [outcome, *report.notes]), ("ERROR", report.errors)):
            for line in lines[:20]:
                message = printable(" ".join(line.split()))
                handler.handle(logging.makeLogRecord({"levelname": level, "msg": message}))
        handler.close()
        os.chmod(places.log, 0o600)
