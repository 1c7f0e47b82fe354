"""`mempalace-opencode recalled`."""

import click

from ..errors import NoSource
from ..live.recall import history
from ..search.session_ids import resolve_session
from ..support.locations import Places
from .common import palace_option, say, warn


@click.command("recalled")
@click.argument("session", required=False)
@palace_option
def command(session: str | None, places: Places) -> None:
    """Show what memory told a conversation: by default, the latest."""
    known = history.sessions(places)
    if not (session or known):
        raise NoSource(
            "No conversation has been told anything yet. `mempalace-opencode doctor` checks the plugin."
        )
    chosen = resolve_session(session, known) if session else known[0]
    if not (told := chosen in known and history.shown(places, chosen)):
        raise NoSource(f"There is no record that {chosen} was told anything. Records are kept for 30 days.")
    warn(f"What {chosen} was told:")
    say(told)
