from typing import Any

import click
from rich.cells import cell_len, set_cell_size

from ..search.listing import conversations, why_empty
from ..settings import load_settings
from ..support.locations import Places
from ..support.text import printable, shorten
from .common import json_option, say, say_json, warn
from .finding import file_option, filters_from, project_option, wing_option

_TITLE_COLUMNS = 44


@click.command("sessions")
@project_option
@wing_option
@click.option(
    "--since", metavar="DATE", help='Only conversations active since DATE (2026-08-14, 7d, "2 weeks ago").'
)
@click.option("--until", metavar="DATE", help="Only conversations begun by the end of DATE.")
@click.option("--title", metavar="TEXT", help="Only titles that contain TEXT.")
@file_option
@json_option
def command(as_json: bool, **given: Any) -> None:
    """List the conversations that have transcripts, newest first."""
    filters, places, settings = filters_from(**given), Places.of(), load_settings()
    found = conversations(filters, places=places, settings=settings, with_excluded=True, report=warn)
    if as_json:
        say_json(found)
        return
    for session in found:
        title, folder = _in_column(session.title), shorten(session.directory, 200)
        say(f"{session.id}  {session.updated:%Y-%m-%d %H:%M}  {title}  {folder}")
    if not found:
        say(why_empty(filters, places=places, settings=settings, with_excluded=True))


def _in_column(title: str) -> str:
    line = printable(shorten(title, 4 * _TITLE_COLUMNS))
    if cell_len(line) > _TITLE_COLUMNS:
        line = set_cell_size(line, _TITLE_COLUMNS - 1).rstrip() + "…"
    return set_cell_size(line, _TITLE_COLUMNS)
