import os
import re
from typing import Any

import click
import msgspec

from ..errors import Failure, UsageFailure
from ..live.ipc.client import running_worker
from ..live.ipc.installation import Installation, record_of
from ..live.ipc.messages import Search, Window
from ..search.excerpts import matching_spans
from ..search.filters import Filters
from ..search.hit import NOT_RERANKED, Hit
from ..search.query import Query
from ..settings import ENV_PREFIX, Settings, load_settings
from ..support.atomic import write_private
from ..support.locations import Places
from ..support.text import counted, shorten
from .common import json_option, palace_option, say, say_json, warn
from .finding import file_option, filters_from, marked, project_option, styled, wing_option

_LABELS = {"error": "Error in: ", "command": "Ran: ", "file": "Changed: "}
_INDENT = "   "


@click.command("search")
@click.argument("query", nargs=-1, required=True)
@project_option
@wing_option
@click.option(
    "--since", metavar="DATE", help='Only what was said since DATE (2026-08-14, 7d, "2 weeks ago").'
)
@click.option("--until", metavar="DATE", help="Only what was said by the end of DATE.")
@file_option
@click.option("--session", "sessions", multiple=True, metavar="ID", help="Only this conversation.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 1000), default=5, show_default=True, help="How many hits."
)
@palace_option
@json_option
def command(query: tuple[str, ...], limit: int, places: Places, as_json: bool, **given: Any) -> None:
    """Find past conversations by meaning, or by an exact name, error, command or "quoted phrase"."""
    if not (text := " ".join(query).strip()):
        raise UsageFailure("Give something to search for.")
    filters, settings = filters_from(**given), load_settings()
    found = _search_in_worker(text, filters, limit, places)
    hits, notes = found or _search_here(text, filters, limit, places, settings)
    for note in _not_yet_said(notes, hits, places):
        warn(note)
    if as_json:
        say_json({"hits": hits})
    elif hits:
        parsed = Query.of(text)
        if parsed.is_one_name and not hits[0].exact:
            warn("Nothing has that exact text. These come nearest.")
        elif all(hit.is_unrelated for hit in hits):
            warn("Nothing fits well. These come nearest.")
        click.echo("\n\n".join(shown(number, hit, parsed) for number, hit in enumerate(hits, 1)))
    else:
        from ..search.listing import why_empty

        narrowed = "" if filters == Filters() else " within these filters"
        say(f"Nothing was found{narrowed}. {why_empty(filters, places=places, settings=settings)}".rstrip())


def _search_in_worker(
    text: str, filters: Filters, limit: int, places: Places
) -> tuple[list[Hit], list[str]] | None:
    """If one is running for this palace, and all goes well there."""
    try:
        installation = Installation.load(record_of(places))
    except Failure:
        return None
    ours = {name: value for name, value in os.environ.items() if name.startswith(ENV_PREFIX)}
    # MemPalace's own variables, given here alone, may name another back end or model.
    theirs = {item for item in os.environ.items() if item[0].startswith("MEMPALACE_")} - ours.items()
    if installation.places != places or not theirs <= installation.environment.items():
        return None
    window = Window(setting_variables=tuple(ours.items()))
    answer = running_worker(installation, Search(text, msgspec.to_builtins(filters), limit, window=window))
    if not (answer and answer.response):
        return None
    return msgspec.convert(answer.response["hits"], list[Hit]), answer.response["notes"]


def _search_here(
    text: str, filters: Filters, limit: int, places: Places, settings: Settings
) -> tuple[list[Hit], list[str]]:
    from ..search.run import search

    notes: list[str] = []
    return search(text, filters, places=places, settings=settings, limit=limit, note=notes.append), notes


def _not_yet_said(notes: list[str], hits: list[Hit], places: Places) -> list[str]:
    """That there is no reranker is said once, and again only after there has been one."""
    said = places.palace_state / "not-reranked"
    if any(hit.logit is not None for hit in hits):
        said.unlink(missing_ok=True)
    elif said.exists():
        return [note for note in notes if not note.startswith(NOT_RERANKED)]
    elif any(note.startswith(NOT_RERANKED) for note in notes):
        write_private(said, b"", flush=False)
    return notes


def shown(number: int, hit: Hit, query: Query, *, read_on: bool = True) -> str:
    title = shorten(hit.title or hit.source or "A note", 100)
    facts = [hit.date[:16].replace("T", " "), shorten(hit.project, 100) or hit.wing]
    text = _LABELS.get(hit.kind, "") + re.sub(r"\n\s*\n", "\n\n", hit.text)
    lines = [
        styled(f"{number}. {title}", bold=True),
        styled("  ".join(filter(None, facts)), dim=True),
        *marked(text, matching_spans(text, query)).split("\n"),
        *([styled(_how_to_read_on(hit), dim=True)] if read_on else []),
    ]
    return "\n".join([lines[0], *(f"{_INDENT}{line}".rstrip() for line in lines[1:])])


def _how_to_read_on(hit: Hit) -> str:
    others = f"  (also in {counted(len(hit.also_in), 'other conversation')})" if hit.also_in else ""
    if hit.turn is not None:
        return f"Read on: mempalace-opencode show {hit.session} --turn {hit.turn}{others}"
    if hit.session:
        return f"From {hit.session}, which has no transcript of this turn here.{others}"
    return f"Drawer {hit.drawer} in the wing {hit.wing}{others}"
