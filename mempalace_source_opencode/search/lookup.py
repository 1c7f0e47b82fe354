"""Everything that a search asks of the palace, in one visit."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, pstdev

import numpy as np

from ..errors import Failure
from ..palace.access import Drawers, Vector
from ..palace.identity import has_reached
from ..palace.metadata import Row
from ..palace.private.tables import Where
from ..support.locations import Places
from ..sync.state import State

_LEAST_DEVIATION = 0.02


@dataclass(frozen=True)
class Request:
    vector: Vector | None
    conditions: list[Where]
    count: int
    # Rare words, by which MemPalace finds the drawers that our index lacks.
    words: str
    # Ids of drawers: those to check, those of them whose cosines matter, and a sample of all.
    to_check: set[str]
    to_compare: set[str]
    sample: set[str]


class Lookup:
    """Empty when the palace is missing."""

    def __init__(self, filed: dict[str, str]) -> None:
        # The drawers that it should have, each with its id there: a hub gives ids of its own.
        self.filed = filed
        # The drawers that the palace itself proposes, and those asked for that it has.
        self.proposed: dict[str, Row] = {}
        self.rows: dict[str, Row] = {}
        self.cosines: dict[str, float] = {}
        self.cosine_deviation = 1.0
        self.usual_cosine: float | None = None

    def row(self, drawer_id: str) -> Row | None:
        return self.rows.get(drawer_id) or self.rows.get(self.filed.get(drawer_id, ""))

    def fill(self, drawers: Drawers, request: Request, note: Callable[[str], None]) -> None:
        self.rows = drawers.fetch(request.to_check | request.sample)
        if request.vector is not None:
            try:
                self._compare(drawers, request, request.vector)
            except Failure as failure:
                self.cosines = {}
                note(f"Searched by words alone. {failure}")
        if request.words:
            found = drawers.matching(request.words, request.count, request.conditions[-1])
            new = {row.id: row for row, _ in found if row.id not in self.proposed}
            self.proposed |= new
            if self.cosines and request.vector is not None:
                self._add_cosines(drawers, set(new), request.vector)
        self.rows |= self.proposed

    def _compare(self, drawers: Drawers, request: Request, vector: Vector) -> None:
        for where in request.conditions:
            for row, cosine in drawers.nearest(vector, request.count, where):
                self.proposed[row.id], self.cosines[row.id] = row, cosine
        self._add_cosines(drawers, (request.to_compare | request.sample) & self.rows.keys(), vector)
        # Each embedder spreads its cosines differently, so they are measured against a sample's.
        sample = [cosine for drawer_id, cosine in self.cosines.items() if drawer_id in request.sample]
        self.usual_cosine = fmean(sample) if len(sample) > 10 else None
        spread = sample if len(sample) > 10 else [*self.cosines.values()]
        self.cosine_deviation = max(pstdev(spread), _LEAST_DEVIATION) if len(spread) > 2 else 0.1

    def _add_cosines(self, drawers: Drawers, ids: set[str], vector: Vector) -> None:
        if vectors := drawers.vectors(sorted(ids - self.cosines.keys())):
            matrix, query = np.array(list(vectors.values())), np.array(vector)
            lengths = np.linalg.norm(matrix, axis=1) * np.linalg.norm(query)
            self.cosines |= zip(vectors, (matrix @ query / np.maximum(lengths, 1e-9)).tolist(), strict=True)


def filed_ids(places: Places, drawer_ids: set[str]) -> dict[str, str]:
    """Those that the palace should have, each with its id there."""
    with State(places, read_only=True) as state:
        # In a palace that was replaced, or put back from a backup, the user has deleted nothing.
        if not has_reached(places.palace, state.facts.palace_revision):
            return {}
        return state.provisional_among(drawer_ids) | {i: i for i in state.filed_among(drawer_ids)}
