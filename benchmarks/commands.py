"""Each command, cold and warm, on a tiny store, the corpus and the large store.

    python -m benchmarks.commands CORPUS FOLDER

FOLDER keeps what `benchmarks.large` builds. Cold means that the home's files and Python's packages have been
dropped from the page cache.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.helpers.home import MODEL_CACHE, Home

from . import corpus, large
from .timing import timed

COMMANDS = (
    "mempalace-opencode sync",
    "mempalace mine --source opencode ~",
    "mempalace-opencode sync --dry-run",
    "mempalace-opencode export",
    "mempalace-opencode status",
    "mempalace-opencode sessions --file README.md",
    "mempalace-opencode show {session}",
    "mempalace-opencode show {session} --last 1",
    "mempalace-opencode search how are failed requests retried",
    "mempalace search retried",
    "mempalace-opencode restore",
    "mempalace-opencode verify",
    "mempalace-opencode forget {session} --yes",
    "mempalace-opencode schedule print --scheduler cron",
    "mempalace-opencode demo",
)


def evict(*folders):
    os.sync()
    for file in (file for folder in folders for file in Path(folder).rglob("*") if file.is_file()):
        with file.open("rb") as content:
            os.posix_fadvise(content.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def report(label, home):
    print(label)
    session = min(home.transcripts.glob("*.md")).stem
    for command in COMMANDS:
        costs = []
        for cold in (True, False):
            for _ in range(2):
                home.cli("sync", timeout=None)
            if cold:
                evict(home.path, sys.prefix, MODEL_CACHE)
            costs.append(timed(home, *command.format(session=session).split()))
            if "forget" in command:
                home.cli("forget", "--undo", session)
        print(f"  {command:<52}cold {costs[0].wall:6.2f} s   warm {costs[1]}", flush=True)


def main(corpus_folder, folder):
    with tempfile.TemporaryDirectory() as scratch:
        tiny, usual = Home(Path(scratch, "tiny")), Home(Path(scratch, "corpus"))
        tiny.unpack("v1.19.5")
        corpus.write_store(corpus.load(corpus_folder), usual.store)
        for label, home in (("tiny", tiny), ("corpus", usual)):
            home.cli("sync")
            report(label, home)
    report("large", large.build(corpus_folder, folder)[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
