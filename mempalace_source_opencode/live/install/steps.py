"""Puts the plugin in place and takes it away."""

from contextlib import suppress
from pathlib import Path

from ...errors import Failure
from ...support.atomic import write_json
from ...support.environment import own_command, whole_environment
from ...support.locations import Places
from .. import plugin_file
from ..ipc.client import running_worker
from ..ipc.installation import Installation, record_of
from ..stock_server import StockServer
from .opencode_config import config_folder, global_folder


def plugin_paths() -> list[Path]:
    """The global one, and then the one that OpenCode 2 loads from this shell, if that is another."""
    folders = dict.fromkeys((global_folder(), config_folder()))
    return [folder / "plugins" / plugin_file.NAME for folder in folders]


def installed(places: Places) -> Installation | None:
    with suppress(Failure):
        return Installation.load(record_of(places))
    return None


def install(places: Places, replaced: list[StockServer], kept: list[StockServer]) -> Installation:
    earlier = installed(places)
    plugin, *copies = plugin_paths()
    copies += filter(Path.exists, earlier.plugins[1:] if earlier else ())
    installation = Installation(
        python=own_command()[0],
        places=places,
        plugin=str(plugin),
        plugin_copies=sorted(set(map(str, copies))),
        environment=whole_environment(),
        replaced={server.name: server.command for server in replaced},
        graph_in_palace=_graph_is_in_palace(places, replaced + kept, earlier),
    )
    if installation != earlier:
        write_json(installation.record, installation)
    plugin_file.write(installation, installation.plugins)
    if earlier and earlier != installation:
        running_worker(earlier)
        if earlier.plugin != installation.plugin:
            Path(earlier.plugin).unlink(missing_ok=True)
    return installation


def uninstall(places: Places) -> list[Path]:
    """Returns the files that it removed."""
    earlier = installed(places)
    files = {*plugin_paths(), record_of(places), *(earlier.plugins if earlier else [])}
    removed = sorted(file for file in files if file.exists())
    for file in removed:
        file.unlink()
    if earlier:
        # The worker leaves when it finds its record gone.
        running_worker(earlier)
    return removed


def _graph_is_in_palace(places: Places, servers: list[StockServer], earlier: Installation | None) -> bool:
    """MemPalace's server keeps the knowledge graph in the palace only if started with --palace."""
    if servers:
        return any(server.palace_flag for server in servers)
    if earlier and earlier.places.palace == places.palace:
        return earlier.graph_in_palace
    return Path(places.palace, "knowledge_graph.sqlite3").exists()
