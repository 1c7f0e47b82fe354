import re
import shutil
import sys

import click
import msgspec

from ..errors import UsageFailure
from ..model import Header
from ..search.listing import described
from ..search.reading import Reading, read, rendered
from ..settings import load_settings
from ..stores.catalog import Catalog
from ..stores.locations import default_stores
from ..support.locations import Places
from ..support.text import command_line, counted
from ..transcripts.folder import Folder
from .common import json_option, say_json
from .finding import marked, styled


@click.command("show")
@click.argument("session")
@click.option("--turn", type=int, metavar="N", help="Only turn N and the turns around it.")
@click.option(
    "--context", "-C", type=click.IntRange(min=0), default=1, show_default=True, metavar="N",
    help="How many turns to show before and after --turn.",
)  # fmt: skip
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the last N turns.")
@click.option("--grep", metavar="TEXT", help="Only the turns that contain TEXT, in any letter case.")
@json_option
def command(
    session: str, turn: int | None, context: int, last: int | None, grep: str | None, as_json: bool
) -> None:
    """Print a conversation, and the command that reopens it. SESSION is its id, or the start of one."""
    if turn is not None and last:
        raise UsageFailure("Give either --turn or --last.")
    if grep is not None and not grep.strip():
        raise UsageFailure("--grep cannot be empty.")
    places = Places.of()
    reading = read(
        session, places=places, settings=load_settings(), with_excluded=True,
        turn=turn, context=context, last=last, grep=grep,
    )  # fmt: skip
    header, text = reading.transcript.header, rendered(reading)
    reopen = _reopening(header) if _is_in_opencode(header.id) else None
    if as_json:
        facts = msgspec.structs.asdict(described(reading.transcript))
        del facts["wing"]
        file = Folder(places).file(header.id)
        say_json({**facts, "file": file, "reopen": reopen, "turns": reading.turns, "transcript": text})
        return
    found = re.finditer(r"\s+".join(map(re.escape, grep.split())), text, re.IGNORECASE) if grep else ()
    _page(f"{marked(text, (match.span() for match in found))}\n\n{styled(_closing(reading, grep, reopen))}")


def _closing(reading: Reading, grep: str | None, reopen: str | None) -> str:
    lines = [f"Reopen it: {reopen}" if reopen else "OpenCode no longer has this conversation."]
    if grep and not reading.turns:
        lines.insert(0, f"No turn fits --grep {grep}.")
    elif len(reading.turns) < reading.total:
        lines.insert(0, f"Shown: {len(reading.turns):,} of {counted(reading.total, 'turn')}.")
    return "\n".join(lines)


def _page(text: str) -> None:
    columns, rows = shutil.get_terminal_size()
    if sys.stdout.isatty() and sum(len(line) // columns + 1 for line in text.split("\n")) >= rows:
        click.echo_via_pager(text)
    else:
        click.echo(text)


def _is_in_opencode(session_id: str) -> bool:
    with Catalog(default_stores()) as catalog:
        # A store that cannot be read just now may well have it.
        return session_id in catalog.scan([session_id]).conversations or bool(catalog.errors)


def _reopening(header: Header) -> str:
    # OpenCode takes the folder as its first argument.
    return command_line(["opencode", *filter(None, [header.directory]), "--session", header.id])
