"""What `search`, `sessions` and `show` share: their filters, and marking what matches."""

import os
import sys
from collections.abc import Iterable

import click

from ..errors import UsageFailure
from ..search.filters import Filters, file_filter, project_filter
from ..search.session_ids import resolve_session
from ..support.dates import parse_period
from ..support.locations import Places
from ..support.text import printable

project_option = click.option(
    "--project", "projects", multiple=True, metavar="PROJECT",
    help="Only this project: a path, a name, or . for the one you are in.",
)  # fmt: skip
wing_option = click.option("--wing", metavar="WING", help="Only this wing of the palace.")
file_option = click.option(
    "--file", metavar="PATH", help="Only conversations that changed this file, or one in this folder or glob."
)


def filters_from(
    projects: tuple[str, ...] = (),
    sessions: tuple[str, ...] = (),
    since: str | None = None,
    until: str | None = None,
    wing: str | None = None,
    file: str | None = None,
    title: str | None = None,
) -> Filters:
    for option, values in {"project": projects, "session": sessions, "wing": [wing], "file": [file]}.items():
        if any(value is not None and not value.strip() for value in values):
            raise UsageFailure(f"--{option} cannot be empty.")
    first, last = parse_period(since, until)
    return Filters(
        projects=[entry for project in projects for entry in project_filter(project)],
        wing=wing,
        since=first,
        until=last,
        file=file and file_filter(file),
        sessions=_whole_ids(sessions) if sessions else [],
        title=title,
    )


def _whole_ids(starts: Iterable[str]) -> list[str]:
    from ..transcripts.folder import Folder  # A search in the worker is spared the import.

    known = Folder(Places.of()).ids()
    return [resolve_session(start, known) for start in starts]


def styled(text: str, **style: bool) -> str:
    """Safe for a terminal, and plain anywhere else."""
    is_wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return click.style(printable(text), **style) if is_wanted and style else printable(text)


def marked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, at = [], 0
    for start, end in spans:
        pieces += [styled(text[at:start]), styled(text[start:end], bold=True, underline=True)]
        at = end
    return "".join([*pieces, styled(text[at:])])
