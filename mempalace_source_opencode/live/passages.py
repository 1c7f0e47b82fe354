"""The few passages from a project's past that bear on a prompt."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from ..files import digest
from ..settings import Settings
from ..text import shorten
from ..transcripts.filters import masker
from .quoting import CAUTION, clipped, defused, fenced, quoted

HEADING = f"From this project's memory, found by similarity to the message above. {CAUTION}"
SCHEME = "opencode://"
MOST_PASSAGES = 3
CANDIDATES = 24
SHORTEST_PASSAGE = 200
# "yes", "continue" and "fix it" are close to every other time that they were said.
SHORTEST_PROMPT_BYTES = 16


class Passage(msgspec.Struct, frozen=True):
    text: str
    similarity: float
    metadata: dict[str, Any]

    @property
    def key(self) -> str:
        """By text, since a drawer's id can change and other tools may have filed a copy."""
        return digest(self.text)

    @property
    def source(self) -> str:
        return str(self.metadata.get("source_file", ""))

    def is_from(self, session: str) -> bool:
        return session in self.source or session in str(self.metadata.get("holders", ""))

    @property
    def label(self) -> str:
        date = str(self.metadata.get("authored_at") or self.metadata.get("filed_at") or "")[:10]
        origin = self.source.replace(SCHEME, "session ", 1)
        facts = (shorten(str(fact), 100) for fact in (date, self.metadata.get("title"), origin) if fact)
        return f"[{' | '.join(facts)}]"


def is_searchable(prompt: str) -> bool:
    return len(prompt.strip(' \n"').encode()) >= SHORTEST_PROMPT_BYTES


def relevant(
    collection: Any, vector: Sequence[float], wing: str, session: str, seen: Collection[str], least: float
) -> list[Passage]:
    """The best passages of other conversations, less those that this one has been shown."""
    found = _nearest(collection, vector, {"wing": wing})
    others = [passage for passage in found if not passage.is_from(session)]
    if len(others) < MOST_PASSAGES and len(found) == CANDIDATES and found[-1].similarity >= least:
        # A long conversation has crowded out the rest. This filter is too slow to use every time.
        elsewhere = {"$and": [{"wing": wing}, {"source_file": {"$ne": SCHEME + session}}]}
        others = [p for p in _nearest(collection, vector, elsewhere) if not p.is_from(session)]
    distinct = {passage.key: passage for passage in others if passage.similarity >= least}
    # What was shown keeps its place, or a repeated question would dig up ever weaker matches.
    return [passage for passage in list(distinct.values())[:MOST_PASSAGES] if passage.key not in seen]


def _nearest(collection: Any, vector: Sequence[float], where: dict[str, Any]) -> list[Passage]:
    found = collection.query(
        query_embeddings=[[float(number) for number in vector]],
        n_results=CANDIDATES,
        where=where,
        include=["documents", "metadatas", "distances"],
    )
    # Old palaces measure the squared distance, which between unit vectors is twice the cosine distance.
    scale = 2 if collection.distance_metric == "l2" else 1
    hits = zip(found.documents[0], found.distances[0], found.metadatas[0], strict=True)
    return [Passage(text, 1 - distance / scale, metadata or {}) for text, distance, metadata in hits if text]


def render(passages: list[Passage], settings: Settings) -> tuple[str, list[Passage]]:
    """The block for the prompt, and the passages that fit into it."""
    # Drawers that others filed, such as a mined .env file, have not been masked.
    mask = masker(settings).mask
    paragraphs = [HEADING]
    for passage in passages:
        paragraph = f"{defused(mask(passage.label))}\n{quoted(mask(passage.text))}"
        room = settings.recall_per_prompt_chars - len(fenced(*paragraphs, ""))
        if room < min(len(paragraph), SHORTEST_PASSAGE):
            break
        paragraphs.append(clipped(paragraph, room))
    shown = passages[: len(paragraphs) - 1]
    return fenced(*paragraphs) if shown else "", shown
