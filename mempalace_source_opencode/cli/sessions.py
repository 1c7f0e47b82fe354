import posixpath
from typing import Any

import click

from ..model import Transcript
from ..privacy.policy import title_matches
from ..support import dates
from ..support.locations import Places
from ..support.path_matching import canonical, spellings
from ..support.text import shorten
from ..sync.scope import passes_filters
from ..transcripts.folder import Folder
from .common import json_option, say, say_json
from .running import filter_options, scope_from


@click.command("sessions")
@filter_options
@click.option("--title", metavar="TEXT", help="Only titles that contain TEXT.")
@click.option("--file", metavar="PATH", help="Only conversations that changed this file.")
@json_option
def command(title: str | None, file: str | None, as_json: bool, **filters: Any) -> None:
    """List the conversations that have transcripts, newest first."""
    scope = scope_from(**filters)
    found = [
        described(transcript)
        for transcript in Folder(Places.of()).load_all()
        if transcript.exchanges
        and passes_filters(transcript.header, scope)
        and title_matches(transcript.header.title, title or "")
        and (file is None or _changed(transcript, file))
    ]
    found.sort(key=lambda session: session["updated"], reverse=True)
    if as_json:
        say_json(found)
        return
    for session in found:
        name, folder = shorten(session["title"], 44), shorten(session["directory"], 200)
        say(f"{session['id']}  {session['updated']:%Y-%m-%d %H:%M}  {name:<44}  {folder}")
    if not found:
        say("No conversation fits. `mempalace-opencode sync` takes in new ones.")


def described(transcript: Transcript) -> dict[str, Any]:
    header = transcript.header
    return {
        "id": header.id,
        "title": header.title,
        "directory": header.directory,
        "created": dates.local(header.created).astimezone(),
        "updated": dates.local(header.updated).astimezone(),
        "exchanges": len(transcript.exchanges),
        "files_changed": sorted({file for exchange in transcript.exchanges for file in exchange.files}),
    }


def _changed(transcript: Transcript, wanted: str) -> bool:
    """A relative path also fits the same file in any other checkout."""
    exact = set(map(canonical, spellings(wanted)))
    ending = "/" + posixpath.normpath(wanted.replace("\\", "/"))
    directory = transcript.header.directory
    for file in {file for exchange in transcript.exchanges for file in exchange.files}:
        path = posixpath.normpath(posixpath.join(directory, file))
        if path.endswith(ending) or not exact.isdisjoint({canonical(path), canonical(file)}):
            return True
    return False
