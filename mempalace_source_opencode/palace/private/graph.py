"""MemPalace's hallways, and the tunnels that it derives from them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from types import FunctionType
from typing import Any

from mempalace.config import MempalaceConfig

Hallway = dict[str, Any]


def wings_with_hallways(palace: str) -> set[str]:
    from mempalace.hallways import list_hallways

    return {hallway["wing"] for hallway in list_hallways(config=MempalaceConfig(palace_path=palace))}


def hallway_fields(metadata: Mapping[str, Any]) -> dict[str, Any]:
    from mempalace.hallways import _HALLWAY_KEYS

    return {key: metadata[key] for key in _HALLWAY_KEYS if key in metadata}


def rebuild_hallways(
    palace: str, wings: Mapping[str, list[dict[str, Any]]], is_ours: Callable[[str], bool]
) -> None:
    """From the metadata of each wing's drawers.

    A wing without drawers loses its hallways if it `is_ours`: palaces in one folder share the file.
    """
    from mempalace import hallways as host

    config = MempalaceConfig(palace_path=palace)
    with host._hallway_file_lock(config):
        for draft in Path(config.hallway_file).parent.glob(".hallways-*.tmp"):  # Of a writer that was killed.
            draft.unlink()
        before = host._load_hallways(config)
        by_wing: dict[str, list[Hallway]] = defaultdict(list)
        for hallway in before:
            by_wing[hallway.get("wing")].append(hallway)
        for wing, fields in wings.items():
            if fields or is_ours(wing):
                by_wing[wing] = _computed(wing, fields, by_wing[wing], config)
        after = [hallway for some in by_wing.values() for hallway in some]
        if before or after:
            # First, so that after a kill the next run still sees what has gone.
            _remove_tunnels(_ends(before) - _ends(after), config)
            host._save_hallways(after, config)


def _computed(wing: str, fields: list[Any], old: list[Hallway], config: Any) -> list[Hallway]:
    """By MemPalace's own function, which left to itself reads and writes all hallways for each wing."""
    from mempalace import hallways as host

    in_memory = {
        "_wing_metadata_from_sqlite": lambda *_: fields,
        "_hallway_file_lock": nullcontext,
        "_load_hallways": lambda _: old,
        "_save_hallways": lambda *_: None,
    }
    compute = FunctionType(host.compute_hallways_for_wing.__code__, vars(host) | in_memory)
    return list(compute(wing, fields, None, config))


def _ends(hallways: list[Hallway]) -> set[tuple[Any, str]]:
    return {(h.get("wing"), f"entity:{h.get(end)}") for h in hallways for end in ("entity_a", "entity_b")}


def _remove_tunnels(gone: set[tuple[Any, str]], config: Any) -> None:
    if not gone:
        return
    from mempalace.palace import mine_lock
    from mempalace.palace_graph import _load_tunnels, _save_tunnels

    with mine_lock(config.tunnel_file):
        tunnels = _load_tunnels(config)
        kept = [
            tunnel
            for tunnel in tunnels
            if tunnel.get("kind") != "entity"
            or gone.isdisjoint((tunnel[end]["wing"], tunnel[end]["room"]) for end in ("source", "target"))
        ]
        if len(kept) < len(tunnels):
            _save_tunnels(kept, config)
