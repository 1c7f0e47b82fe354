"""A backfill of the corpus through both doors, beside MemPalace's own conversation miner.

    python -m benchmarks.backfill CORPUS [--without FILE] [--questions FILE ...]

For each file of questions it counts how often MemPalace's search has the evidence in its first hits.
"""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from tests.helpers.home import Home

from . import corpus
from .timing import median, show, timed

_SEARCH = """
import json, sys
from mempalace.searcher import search_memories
ranks = []
for line in open(sys.argv[2], encoding="utf-8"):
    question = json.loads(line)
    hits = search_memories(question["question"], sys.argv[1], n_results=5)["results"]
    evidence = " ".join(question["evidence"].split())
    ranks.append(next((n for n, hit in enumerate(hits, 1) if evidence in " ".join(hit["text"].split())), None))
print(json.dumps(ranks))
"""

# The same texts through the same pool and nothing else, and then their vectors against MemPalace's own.
_EMBED = """
import json, sys, time, numpy
from mempalace.embedding import get_embedding_function
from mempalace_source_opencode.palace.embedding import EmbeddingPool, Embedder
from mempalace_source_opencode.settings import load_settings
texts = json.load(sys.stdin)
embedder = Embedder(load_settings())
embedder.embed(["warm"])
started = time.perf_counter()
promised = EmbeddingPool(embedder).submit(dict.fromkeys(texts, {}))
ours = [future.result()[place] for future, place in promised.values()]
seconds = time.perf_counter() - started
cosines = (numpy.array(ours) * numpy.array(get_embedding_function()(list(promised)))).sum(axis=1)
print(f"embedding alone: {seconds:.2f} s; cosine to MemPalace's: mean {cosines.mean():.5f}, least {cosines.min():.5f}")
"""


def answered(home, questions):
    ranks = json.loads(home.run(sys.executable, "-c", _SEARCH, home.palace, Path(questions).resolve()).stdout)
    return f"{Path(questions).name}: first {ranks.count(1)}, top five {sum(map(bool, ranks))} of {len(ranks)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--without", action="append", default=[])
    parser.add_argument("--questions", action="append", default=[])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    documents = corpus.load(options.corpus, options.without)
    with tempfile.TemporaryDirectory() as scratch:
        store, plain = Path(scratch, "store"), Path(scratch, "plain")
        corpus.write_store(documents, store)
        corpus.write_plain(documents, plain)
        Home(Path(scratch, "warm-up")).cli("sync", store, "--limit", 1)  # Downloads the model if need be.

        sync = ("mempalace-opencode", "sync", store)
        routes = {
            "sync": sync,
            "baseline": ("mempalace", "mine", plain, "--mode", "convos"),
            "mine --source": ("mempalace", "mine", "--source", "opencode", store),
            "sync, exact_vectors": sync,
        }
        homes, costs = {}, {label: [] for label in routes}
        # In turn, so that a slow spell of the machine falls on all alike.
        for run, label in itertools.product(range(options.runs), routes):
            home = homes[label] = Home(Path(scratch, f"{label}{run}"))
            home.configure(exact_vectors="exact" in label)
            costs[label].append(timed(home, *routes[label]))
        for label, home in homes.items():
            show(f"{label} ({len(home.drawers())} drawers)", median(costs[label]), median(costs["baseline"]))
            print("    each run:", ", ".join(f"{cost.wall:.1f} s" for cost in costs[label]))
            for questions in options.questions:
                print(f"    {answered(home, questions)}")
        home = homes["sync"]
        texts = json.dumps([drawer["text"] for drawer in home.drawers()])
        print(home.run(sys.executable, "-c", _EMBED, input=texts).stdout, end="")


if __name__ == "__main__":
    main()
