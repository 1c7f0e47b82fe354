"""Our search beside MemPalace's, on the same palace.

    python -m benchmarks.search CORPUS [--questions FILE ...] [--home FOLDER] [--large FOLDER]

It asks the corpus's questions and ours, and then for identifiers that one or two drawers hold. `--home` keeps the
corpus's palace between runs. `--large` measures times instead, in the FOLDER that `benchmarks.large` builds.
"""

import argparse
import json
import random
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.helpers.home import Home
from tests.helpers.live import Live

from . import corpus, large, questions
from .timing import median, show, timed

IDENTIFIERS = 80
# Hashes, names in snake or camel case, and paths.
_IDENTIFIER = re.compile(
    r"(?<![\w./-])(?:(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}|[A-Za-z]+(?:_[A-Za-z0-9]+)+|[a-z]+(?:[A-Z][a-z0-9]+)+"
    r"|[\w.-]+(?:/[\w.-]+)+\.[a-z]+)(?![\w/-])"
)

_ASK = """
import json, sys
from mempalace.searcher import search_memories
from mempalace_source_opencode.search.run import search
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support.locations import Places
places, settings, queries = Places.of(), load_settings(), json.load(sys.stdin)
def ours(query, **options):
    return [hit.text for hit in search(query, places=places, settings=settings, note=sys.exit, **options)]
print(json.dumps({
    "MemPalace": [[hit["text"] for hit in search_memories(q, places.palace, n_results=5)["results"]] for q in queries],
    "ours, not reranked": [ours(query, rerank=0) for query in queries],
    "ours": [ours(query) for query in queries],
}))
"""

_START_WORKER = """
from mempalace_source_opencode.live.ipc.client import Client
from mempalace_source_opencode.live.ipc.installation import record_of
from mempalace_source_opencode.live.ipc.messages import Search
from mempalace_source_opencode.support.locations import Places
# It is answered once the models and the palace are loaded.
assert Client(record_of(Places.of())).ask(Search("are you ready", {}, 5)).response
"""


def compare(home, name, asked):
    queries = json.dumps([question["question"] for question in asked])
    found = json.loads(home.run(sys.executable, "-c", _ASK, input=queries, timeout=None).stdout)
    print(f"{name}, {len(asked)}")
    for route, hits in found.items():
        ranks = list(map(questions.rank, hits, asked))
        misses = ranks.count(None)
        print(
            f"  {route:<20} first hit {ranks.count(1):3}   top five {len(ranks) - misses:3}   misses {misses:3}"
        )


def identifiers(home):
    counts = Counter(name for drawer in home.drawers() for name in set(_IDENTIFIER.findall(drawer["text"])))
    rare = sorted(name for name, count in counts.items() if count <= 2)
    return [
        {"question": name, "evidence": name}
        for name in random.Random(1).sample(rare, min(IDENTIFIERS, len(rare)))
    ]


def quality(options, folder):
    home = Home(folder)
    if not home.store.exists():
        corpus.write_store(corpus.load(options.corpus), home.store)
    home.cli("sync")
    for file in options.questions or [Path(options.corpus, "questions.jsonl"), questions.OURS]:
        compare(home, file, questions.load(file))
    compare(home, "identifiers", identifiers(home))


def times(options):
    home, _ = large.build(options.corpus, options.large, options.conversations)
    queries = [question["question"] for question in questions.load(questions.OURS)[::12]]

    def each(*command):
        return median([timed(home, *command, query) for query in queries])

    for index in home.state.glob("palaces/*/words.sqlite3*"):
        index.unlink()
    show("search, building the index first", timed(home, "mempalace-opencode", "search", "warm up"))
    with tempfile.TemporaryDirectory() as scratch:
        show(
            "export and index, from nothing", timed(Home(scratch), "mempalace-opencode", "export", home.store)
        )
    show("cold: mempalace search", theirs := each("mempalace", "search"))
    show("cold: search", each("mempalace-opencode", "search"), theirs)
    show("cold: search --project", each("mempalace-opencode", "search", "--project", "nimbus0"), theirs)
    (live := Live(home)).set_up("--no-backfill")
    try:
        home.run(sys.executable, "-c", _START_WORKER)
        worker = live.worker()
        before = sum(worker.cpu_times()[:2])
        show("with the worker: search", each("mempalace-opencode", "search"), theirs)
        print(f"  and in the worker, {(sum(worker.cpu_times()[:2]) - before) / len(queries):.2f} s CPU each")
    finally:
        live.worker().terminate()
        live.installation.record.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--questions", action="append", default=[])
    parser.add_argument("--home")
    parser.add_argument("--large")
    parser.add_argument("--conversations", type=int, default=large.LARGE)
    options = parser.parse_args()
    if options.large:
        times(options)
        return
    with tempfile.TemporaryDirectory() as scratch:
        quality(options, options.home or scratch)


if __name__ == "__main__":
    main()
