"""The few passages from a project's past that bear on a prompt."""

import re
from typing import Any

import msgspec

from ...palace.embedding import Embedder
from ...palace.metadata import source_of
from ...settings import Settings
from ...support.atomic import digest
from ...support.text import shorten, storable
from ...transcripts.filters import masker
from ...transcripts.injected import without_injected
from .quoting import CAUTION, clipped, defused, fenced, quoted

HEADING = f"From this project's memory, found by similarity to the message above. {CAUTION}"
MOST_PASSAGES = 3
CANDIDATES = 24
UNFILTERED = 100
SHORTEST_PASSAGE = 200
# "yes", "continue" and "fix it" are close to every other time that they were said.
SHORTEST_PROMPT_BYTES = 16
# Far more than the model reads, but it spares the tokenizer a pasted log.
LONGEST_QUERY = 4000
# Chosen with the default threshold, by benchmarks/recall_threshold.py.
WORDS_WEIGHT = 0.35


class Passage(msgspec.Struct, frozen=True):
    text: str
    cosine: float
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
        origin = self.source.replace(source_of(""), "session ", 1)
        facts = (shorten(str(fact), 100) for fact in (date, self.metadata.get("title"), origin) if fact)
        return f"[{' | '.join(facts)}]"


class Query(msgspec.Struct, frozen=True):
    vector: list[float]
    stems: set[str]

    @classmethod
    def of(cls, prompt: str, settings: Settings) -> "Query | None":
        words = without_injected(storable(prompt))[:LONGEST_QUERY]
        if len(words.strip(' \n"').encode()) < SHORTEST_PROMPT_BYTES:
            return None
        return cls(Embedder(settings).embed([words])[0], _stems(words))

    def relevance(self, passage: Passage) -> float:
        """Shared words tell the same subject from one that only sounds alike."""
        shared = len(self.stems & _stems(passage.text)) / (len(self.stems) or 1)
        return passage.cosine + WORDS_WEIGHT * shared


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[^\W_]{4,}", text.lower())}


def relevant(collection: Any, query: Query, wing: str, session: str, threshold: float) -> list[Passage]:
    """The best passages of the wing's other conversations."""
    # A filter takes time for each drawer that passes it, so a large wing is quicker to pick out afterwards.
    found = [p for p in _nearest(collection, query, UNFILTERED, None) if p.metadata.get("wing") == wing]
    if sum(not passage.is_from(session) for passage in found) < CANDIDATES:
        elsewhere = {"$and": [{"wing": wing}, {"source_file": {"$ne": source_of(session)}}]}
        found = _nearest(collection, query, CANDIDATES, elsewhere)
    candidates = [passage for passage in found if not passage.is_from(session)][:CANDIDATES]
    scores = {passage.key: (query.relevance(passage), passage) for passage in candidates}
    ranked = sorted(scores.values(), key=lambda scored: -scored[0])[:MOST_PASSAGES]
    return [passage for relevance, passage in ranked if relevance >= threshold]


def _nearest(collection: Any, query: Query, count: int, where: dict[str, Any] | None) -> list[Passage]:
    include = ["documents", "metadatas", "distances"]
    found = collection.query(query_embeddings=[query.vector], n_results=count, where=where, include=include)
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
