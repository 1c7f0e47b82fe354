from datetime import datetime

import click

from ..audit.status import Status, find_status
from ..settings import load_settings
from ..support.locations import Places
from ..support.text import counted
from ..sync.request import Request
from ..sync.summary import reasons
from .common import json_option, palace_option, say, say_json
from .running import scope_from

_MOST_LINES = 20


@click.command("status")
@click.argument("path", required=False)
@palace_option
@json_option
def command(path: str | None, places: Places, as_json: bool) -> None:
    """Show what is filed, pending and left out. PATH is as for `sync`."""
    status = find_status(Request(places, load_settings(), scope_from(path)))
    if as_json:
        say_json(status)
    else:
        _show(status)


def _when(moment: datetime | None) -> str:
    if moment is None:
        return "never"
    minutes = int(datetime.now().timestamp() - moment.timestamp()) // 60
    size, unit = (1440, "day") if minutes >= 2880 else (60, "hour") if minutes >= 120 else (1, "minute")
    return f"{moment:%Y-%m-%d %H:%M} ({counted(minutes // size, unit)} ago)"


def _show(status: Status) -> None:
    if status.overdue:
        say(
            f"CAPTURE IS BEHIND: conversations have waited for the palace since {_when(status.waiting_since)}.\n"
        )
    stores = [f"{s.path} ({s.layout}): {counted(s.conversations, 'conversation')}" for s in status.stores]
    rows = [
        (
            "Palace",
            status.palace
            + ("" if status.palace_exists else " (not there: `mempalace-opencode sync` creates it)"),
        ),
        ("Transcripts", status.transcripts),
        *(("Store", store) for store in stores[:_MOST_LINES] or ["none found"]),
        ("Filed", counted(status.filed, "conversation")),
        ("Pending", reasons(status.pending) or "none"),
        ("Left out", reasons(status.left_out) or "none"),
        *(("Not filed", str(entry)) for entry in status.not_filed[:_MOST_LINES]),
        ("Settings", status.settings),
        *(("Fits nothing", pattern) for pattern in status.unused_patterns),
        ("Last success", _when(status.last_success)),
        (
            "Last error",
            f"{_when(status.last_error_at)}: {status.last_error}" if status.last_error else "none",
        ),
        ("Held by", status.holder or "nobody"),
        ("Waiting since", status.waiting_since and _when(status.waiting_since)),
        ("Way out", status.way_out),
        *(("Problem", problem) for problem in status.errors),
        ("Log", status.log),
    ]
    for label, value in rows:
        if value:
            say(f"{label:<14}{value}")
    if others := status.other_tools:
        duplicates = sum(source.fully_filed for source in others)
        say(
            f"\nOther tools filed {counted(len(others), 'source')} from OpenCode. We have all of {duplicates:,}:"
        )
        for source in others[:_MOST_LINES]:
            say(
                f"  {'fully filed' if source.fully_filed else 'KEEP':<12}{source.source_file} ({source.tool})"
            )
        say("`status --json` lists every one. docs/other-tools.md shows how to remove them with MemPalace.")
