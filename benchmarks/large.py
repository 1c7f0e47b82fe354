"""Builds a large store with the corpus's proportions, its palace, and the baseline's palace.

    python -m benchmarks.large CORPUS FOLDER [CONVERSATIONS]

FOLDER/ours and FOLDER/baseline are scratch homes. What is already built is kept.
"""

import copy
import random
import re
import sys
from pathlib import Path

from tests.helpers.home import Home
from tests.helpers.store import Store

from . import corpus
from .timing import show, timed

SMALL, LARGE = 100, 5000
HUGE_ROW = 200 << 20
DRAWERS = 50_000

# Near copies of real drawers, as another tool might have filed them.
_PAD = """
import sys, numpy
from mempalace.palace import get_collection
palace, chance = get_collection(sys.argv[1]), numpy.random.default_rng(1)
while (count := palace.count()) < int(sys.argv[2]):
    real = palace.get(limit=700, include=["documents", "metadatas", "embeddings"])
    vectors = numpy.array(real.embeddings) + chance.normal(0, 0.03, numpy.shape(real.embeddings))
    palace.upsert(
        ids=[f"{count}-{i}" for i in real.ids],
        documents=[f"{text} {count}" for text in real.documents],
        metadatas=[{"wing": "shop", "room": m["room"], "source_file": f"pad{count}"} for m in real.metadatas],
        embeddings=(vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True)).tolist(),
    )
print(count)
"""

# The large backfill is not a figure of ours, so each vector is of its drawer's first words alone.
QUICK_SYNC = """
from mempalace_source_opencode.cli import main
from mempalace_source_opencode.models import minilm
embed = minilm.embed
minilm.embed = lambda texts, **options: embed([text[:120] for text in texts], **options)
main(["sync"])
"""

# Only the baseline's later runs are timed, so its first mine is spared the hours that it takes to embed.
_FILL_BASELINE = """
import sys, numpy
from mempalace.backends import embedding_wrapper
from mempalace.convo_miner import mine_convos
embedding_wrapper._embed_texts = lambda texts, **_: numpy.random.normal(size=(len(texts), 384)).tolist()
mine_convos(sys.argv[1], sys.argv[2])
"""


def variations(documents, count):
    """The corpus over and over, each time in other projects, at other times and with some words swapped."""
    chance = random.Random(1)
    words = sorted(set(re.findall(r"\b[a-z]{5,9}\b", " ".join(_texts(documents)))))
    for number in range(count):
        lap, index = divmod(number, len(documents))
        document = copy.deepcopy(documents[index])
        info, earlier = document["info"], lap * 3_600_001
        for name in ("id", "parentID", "projectID", "directory"):
            if name in info:
                info[name] += str(lap)
        for times in (info["time"], *(message["info"]["time"] for message in document["messages"])):
            times |= {name: time - earlier for name, time in times.items()}
        for message in document["messages"]:
            if message["info"]["role"] == "assistant":
                for part in corpus.spoken_parts(message):
                    part["text"] = re.sub(r"\b[a-z]{7}\b", lambda _: chance.choice(words), part["text"])
        yield document


def _texts(documents):
    return (
        part["text"] for d in documents for message in d["messages"] for part in corpus.spoken_parts(message)
    )


def build_store(documents, count, home, plain):
    store = Store(home.store)
    for document in variations(documents, count):
        corpus.add_to_store(store, document)
        corpus.write_plain([document], plain)
    if count >= LARGE:
        add_huge_row(store)
    store.close()


def add_huge_row(store):
    session = store.session("A change with huge diffs")
    diffs = [
        {"file": f"f{n}", "before": "x\n" * (HUGE_ROW // 600), "after": "y\n" * (HUGE_ROW // 600)}
        for n in range(100)
    ]
    store.message(session, "user", "Regenerate the vendored files.", summary={"diffs": diffs})
    store.message(session, "assistant", "All hundred are regenerated.")


def pad(home):
    """Brings the palace up to `DRAWERS`, and returns its size."""
    return int(home.run(sys.executable, "-c", _PAD, home.palace, DRAWERS, timeout=None).stdout)


def build(corpus_folder, folder, count=LARGE):
    ours, baseline = Home(Path(folder, "ours")), Home(Path(folder, "baseline"))
    plain = baseline.path / "plain"
    if not ours.store.exists():
        build_store(corpus.load(corpus_folder), count, ours, plain)
    if not ours.palace.exists():
        show(f"backfill of {count}, with short vectors", timed(ours, sys.executable, "-c", QUICK_SYNC))
    if count >= LARGE:
        pad(ours)
    if not baseline.palace.exists():
        baseline.run(sys.executable, "-c", _FILL_BASELINE, plain, baseline.palace, timeout=None)
    return ours, baseline


if __name__ == "__main__":
    build(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
