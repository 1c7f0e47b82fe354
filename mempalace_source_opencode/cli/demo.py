import os
import tempfile
from pathlib import Path

import click

from ..settings import Settings
from ..support.locations import Places
from ..sync.request import Request, Scope
from ..sync.summary import summary
from .common import say
from .running import finish, run

_STORE = Path(__file__).parent.parent / "demo"


@click.command("demo")
@click.argument("question", default="why did we stop using floats for money?")
def command(question: str) -> None:
    """File a few made-up conversations in a scratch palace, and search them for QUESTION."""
    with tempfile.TemporaryDirectory(
        prefix="mempalace-opencode-demo-", ignore_cleanup_errors=True
    ) as scratch:
        # None of the user's settings, which could name a shared back end or a paid embedder.
        for name in [name for name in os.environ if name.startswith("MEMPAL")]:
            del os.environ[name]
        os.environ["MEMPALACE_CONFIG_DIR"] = scratch
        places = Places(*(os.path.join(scratch, name) for name in ("palace", "data", "state")))
        report = run(Request(places, Settings(), Scope([str(_STORE)])))
        finish(report)
        say("\n".join(summary(report)))
        from mempalace.searcher import search

        search(question, places.palace, n_results=2)
    say("That palace is gone again. For your own history: mempalace mine --source opencode ~")
