from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

import click
import msgspec

from ..errors import NoSource
from ..model import Transcript, origin_path
from ..privacy.policy import Policy
from ..search.session_ids import resolve_session
from ..settings import load_settings
from ..stores.locations import default_stores
from ..support.locations import Places
from ..support.text import counted, shorten
from ..sync.request import Request, Scope
from ..transcripts.filters import filtered, texts_of
from ..transcripts.folder import Folder
from ..transcripts.revise import put_back
from .common import json_option, palace_option, say, say_json, warn
from .running import run_and_report, wait_option


class _Turn(msgspec.Struct):
    session: str
    title: str
    date: str
    prompt: str


@click.command("restore")
@click.argument("session", required=False)
@palace_option
@wait_option
@json_option
def command(session: str | None, places: Places, wait: float, as_json: bool) -> None:
    """List the turns that were set aside, or put back those of SESSION.

    A turn is set aside when OpenCode no longer has it, and nothing shows whether it was undone or lost.
    """
    folder, settings = Folder(places), load_settings()
    policy = Policy(places, settings)
    if session is None:
        kept = (policy.kept(t) for t in folder.load_all(warn) if t.set_aside and not policy.barred(t.header))
        _show(
            [turn for t in kept if t for turn in _turns(filtered(t, settings, is_stored=True))],
            as_json=as_json,
        )
        return
    session_id = resolve_session(session, folder.ids())
    with folder.locked(session_id):
        found = folder.load(session_id) if session_id in folder.ids() else None
        if not (transcript := found and policy.kept(found)) or not transcript.set_aside:
            raise NoSource(
                f"No turn of {session_id} is set aside. `mempalace-opencode restore` lists those that are."
            )
        folder.save(put_back(transcript))
    if not as_json:
        say(f"Put back {counted(len(transcript.set_aside), 'turn')}.")
    # It may have come from a store that a plain sync does not read.
    stores = [*default_stores(), str(origin_path(transcript.origins[0]))]
    request = Request(places, settings, Scope(stores, sessions=[session_id]), wait=wait)
    run_and_report(request, as_json=as_json, quiet=False)


def _turns(transcript: Transcript) -> Iterator[_Turn]:
    for exchange in transcript.set_aside:
        date = datetime.fromtimestamp(exchange.time // 1000).isoformat(timespec="minutes")
        yield _Turn(transcript.header.id, transcript.header.title, date, shorten(texts_of(exchange)[0], 80))


def _show(turns: list[_Turn], *, as_json: bool) -> None:
    turns.sort(key=lambda turn: (turn.session, turn.date))
    if as_json:
        say_json({"turns": turns})
        return
    for (session_id, title), own in groupby(turns, lambda turn: (turn.session, turn.title)):
        say(f"{session_id}  {shorten(title, 60)}")
        for turn in own:
            say(f"  {turn.date.replace('T', ' ')}  {turn.prompt}")
    say(
        "Put a conversation's turns back with `mempalace-opencode restore ID`."
        if turns
        else "No turn is set aside."
    )
