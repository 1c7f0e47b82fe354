import os
import shlex
import subprocess
import tempfile
from pathlib import Path

import click

from ..search.query import Query
from ..settings import Settings
from ..support.environment import own_command
from ..support.locations import Places
from ..sync.request import Request, Scope
from ..sync.summary import summary
from .common import say, warn
from .running import finish, run
from .search import shown

_STORE = Path(__file__).parent.parent / "demo"


@click.command("demo")
@click.argument("question", default="why did we stop using floats for money?")
@click.option("--inside", hidden=True)
def command(question: str, inside: str | None) -> None:
    """File a few made-up conversations in a scratch palace, and search them for QUESTION."""
    if inside:
        _file_and_search(question, inside)
        return
    with tempfile.TemporaryDirectory(prefix="mempalace-opencode-demo-") as scratch:
        # None of the user's settings, which could name a shared back end or a paid embedder.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MEMPAL")}
        # In a process of its own: Chroma keeps its files open to the end, and Windows cannot delete those.
        exit_code = subprocess.call(
            [*own_command(), "demo", "--inside", scratch, "--", question],
            env=environment | {"MEMPALACE_CONFIG_DIR": scratch},
        )
    if exit_code:
        click.get_current_context().exit(exit_code)
    say("That palace is gone again. To file your own history: mempalace-opencode sync")


def _file_and_search(question: str, scratch: str) -> None:
    from ..search.run import search

    places = Places(*(os.path.join(scratch, name) for name in ("palace", "data", "state")))
    report = run(Request(places, Settings(), Scope([str(_STORE)])))
    finish(report)
    say("\n".join(summary(report)))
    say(f"\n$ mempalace-opencode search {shlex.quote(question)}\n")
    hits = search(question, places=places, settings=Settings(), limit=2, note=warn)
    for number, hit in enumerate(hits, 1):
        click.echo(shown(number, hit, Query.of(question), read_on=False) + "\n")
    if not hits:
        say("Nothing was found.\n")
