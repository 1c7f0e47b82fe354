import os
import shlex

import click

from ..errors import NoSource
from ..model import Header
from ..support.locations import Places
from ..transcripts.folder import Folder
from ..transcripts.format import for_reading, render
from .common import json_option, say, say_json
from .running import session_id_in
from .sessions import described


@click.command("show")
@click.argument("session")
@json_option
def command(session: str, as_json: bool) -> None:
    """Print a transcript, and the command that reopens it. SESSION is its id, or the start of one."""
    folder, wanted = Folder(Places.of()), session_id_in(session)
    ids = folder.ids()
    fitting = (
        [wanted] if wanted in ids else [session_id for session_id in ids if session_id.startswith(wanted)]
    )
    if len(fitting) > 1:
        raise NoSource(f"{len(fitting)} ids begin with {wanted!r}. Give more of it.")
    if not fitting or not (transcript := folder.load(fitting[0])):
        raise NoSource(f"No transcript has the id {wanted}. `mempalace-opencode sessions` lists them.")
    text, reopen = for_reading(render(transcript)), _reopening(transcript.header)
    if as_json:
        say_json(
            {**described(transcript), "file": folder.file(fitting[0]), "reopen": reopen, "transcript": text}
        )
    else:
        say(f"{text}\n\nReopen it: {reopen}")


def _reopening(header: Header) -> str:
    # PowerShell's quoting on Windows. OpenCode takes the folder as its first argument.
    quoted = (
        "'" + header.directory.replace("'", "''") + "'" if os.name == "nt" else shlex.quote(header.directory)
    )
    return " ".join(["opencode", *([quoted] if header.directory else []), "--session", header.id])
