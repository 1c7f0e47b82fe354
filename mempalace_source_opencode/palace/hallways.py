"""Hallways: MemPalace's links between names, such as two files, that a wing's drawers mention together."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from ..support.atomic import digest, write_private
from .access import explained, open_to_write
from .identity import palace_exists
from .metadata import Metadata
from .private import graph

# A build reads a whole wing and writes every wing's hallways, so it waits for changes in proportion to both.
_SHARE_OF_WING = 0.1
_SHARE_OF_PALACE = 0.01


def _sizes_file(palace: str) -> Path:
    """Our drawers in each wing at its last build. By digest, since a wing's name may have to be forgotten."""
    return Path(palace, "opencode_hallways.json")


def _built(palace: str) -> dict[str, int]:
    try:
        return msgspec.json.decode(_sizes_file(palace).read_bytes(), type=dict[str, int])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def wings_due(palace: str, sizes: Mapping[str, int]) -> list[str]:
    """`sizes` has the number of our drawers in each wing."""
    built = _built(palace)
    change = {wing: abs(size - built.get(digest(wing), 0)) for wing, size in sizes.items()}
    due = [wing for wing, size in sizes.items() if change[wing] > size * _SHARE_OF_WING]
    return due if sum(change[wing] for wing in due) > sum(sizes.values()) * _SHARE_OF_PALACE else []


def build_hallways(palace: str, sizes: Mapping[str, int]) -> None:
    """Of the wings that are due. Call it under the palace lock."""
    if not (wings := wings_due(palace, sizes)):
        return
    built, present = _built(palace), {digest(wing) for wing in sizes}
    # Wings that we have left, as after a move.
    left = [wing for wing in graph.wings_with_hallways(palace) if digest(wing) in built.keys() - present]
    kept = {key: size for key, size in built.items() if key in present}
    _rebuild(palace, [*wings, *left])
    write_private(
        _sizes_file(palace), msgspec.json.encode(kept | {digest(wing): sizes[wing] for wing in wings})
    )


def rebuild_hallways(palace: str) -> None:
    """Of every wing that has some, so that none tells of a drawer that has gone."""
    if wings := graph.wings_with_hallways(palace):
        _rebuild(palace, sorted(wings))


def _rebuild(palace: str, wings: list[str]) -> None:
    built, folder = _built(palace), Path(palace)

    def is_ours(wing: str) -> bool:
        # MemPalace names a palace's backups after it.
        others = (
            other for other in folder.parent.iterdir() if not f"{other.name}.".startswith(f"{folder.name}.")
        )
        return digest(wing) in built or not any(map(palace_exists, others))

    # In one pass, where MemPalace would go through the palace once for each wing.
    fields: dict[str, list[Metadata]] = {wing: [] for wing in wings}
    for row in open_to_write(palace).scan({"wing": {"$in": wings}}):
        fields[row.metadata["wing"]].append(graph.hallway_fields(row.metadata))
    with explained("build the hallways of"):
        graph.rebuild_hallways(palace, fields, is_ours)
