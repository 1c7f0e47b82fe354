"""`mempalace-opencode setup`."""

from collections.abc import Iterator

import click

from .. import schedule
from ..errors import Exit, Failure
from ..live.install.opencode_config import RIVAL_ADVICE, OpenCodeConfig
from ..live.install.steps import install, installed, plugin_paths
from ..live.stock_server import StockServer
from ..models import reranker
from ..palace.access import open_to_write
from ..palace.embedding import Embedder
from ..palace.identity import palace_exists
from ..palace.lock import palace_lock
from ..schedule import interval
from ..settings import Settings, load_settings
from ..stores.catalog import Catalog
from ..support.environment import whole_environment
from ..support.locations import Places
from . import sync
from .common import confirmed, palace_option, say, warn, yes_option
from .running import scope_from


@click.command("setup")
@yes_option
@click.option("--no-schedule", is_flag=True, help="Do not install the timer.")
@click.option("--no-backfill", is_flag=True, help="Do not file the history now.")
@click.option(
    "--project",
    "projects",
    multiple=True,
    metavar="PATH",
    help="File only the history of projects in or under PATH, and install no timer.",
)
@click.option("--keep-mcp", is_flag=True, help="Leave an entry for MemPalace's own MCP server in use.")
@palace_option
@click.pass_context
def command(
    context: click.Context,
    yes: bool,
    no_schedule: bool,
    no_backfill: bool,
    projects: tuple[str, ...],
    keep_mcp: bool,
    places: Places,
) -> None:
    """Install the plugin and the timer, and file the history. Safe to repeat."""
    settings, config = load_settings(), OpenCodeConfig()
    with Catalog(scope_from(projects=projects).stores) as catalog:
        backfill = bool(catalog.layers) and not no_backfill
    # The timer files every project.
    timer = not (no_schedule or projects)
    stock = config.stock_servers(places.palace)
    reasons = {server.name: server.why_kept(whole_environment()) for server in stock}
    offered = [] if keep_mcp else [server for server in stock if not reasons[server.name]]

    say("This will:")
    for step in _plan(places, offered, timer=timer, backfill=backfill, projects=projects):
        say(f"  - {step}")
    if not timer and schedule.status(places).installed:
        say("Your timer stays, and files every project. `mempalace-opencode schedule remove` stops it.")
    rivals = (f"{name} {RIVAL_ADVICE}" for name in config.rival_plugins())
    for problem in (*config.unreadable, *rivals, *filter(None, reasons.values())):
        warn(f"Warning: {problem}")
    if not (yes or confirmed("Go ahead?", default=True)):
        say("Nothing was changed.")
        return
    agreed = earlier.replaced if (earlier := installed(places)) else {}
    replaced = [
        server
        for server in offered
        if yes
        or agreed.get(server.name) == server.command
        or confirmed(f"Replace the entry {server.name!r}?", default=True)
    ]

    _prepare_palace(places, settings)
    install(places, replaced, kept=[server for server in stock if server not in replaced])
    say("Installed the plugin. Restart OpenCode to load it.")
    complete = not timer or _install_timer(places)
    if backfill:
        context.invoke(sync.command, places=places, projects=projects, sessions=())
    if not complete:
        context.exit(Exit.PARTLY_DONE)


def _plan(
    places: Places, offered: list[StockServer], *, timer: bool, backfill: bool, projects: tuple[str, ...]
) -> Iterator[str]:
    yield f"{'Use' if palace_exists(places.palace) else 'Create'} the palace at {places.palace}"
    yield f"Install the plugin at {' and '.join(map(str, plugin_paths()))}"
    yield (
        "From now on, file each conversation that you start or continue, in any project that is not in "
        "exclude_projects, and send what is recalled from them to your model"
    )
    for server in offered:
        yield (
            f"Replace the MCP entry {server.name!r} with the same tools from the plugin, since its first "
            "write would hold up capture until OpenCode exits. Your config file is not changed"
        )
    if timer:
        yield "Install a timer that files every project's conversations, past ones included"
    elif projects:
        yield "Install no timer, since it would file the other projects' history"
    if backfill:
        yield f"File the history of {', '.join(projects) or 'every project'} now"


def _prepare_palace(places: Places, settings: Settings) -> None:
    """The plugin creates no palace, and a first prompt cannot wait for the model's download."""
    Embedder(settings, places.palace).embed(["A first text."])
    try:
        if settings.rerank:
            reranker.prepare(retry=True)
    except Failure as failure:
        warn(f"Warning: Search and recall will do without their reranker. {failure}")
    if not palace_exists(places.palace):
        with palace_lock(places.palace):
            open_to_write(places.palace)


def _install_timer(places: Places) -> bool:
    try:
        # A repeated setup keeps the interval that the user chose.
        timer = schedule.status(places)
        timer = schedule.install(places, interval.parse(timer.every) if timer.every else interval.DEFAULT)
    except Failure as failure:
        warn(f"mempalace-opencode: No timer was installed. {failure}")
        return False
    say(f"Installed the timer: {timer.scheduler}, every {timer.every}.")
    for remark in (*timer.notes, *timer.problems):
        warn(remark)
    return True
