"""An idle sync, one new turn and an export, on the large store and a small one, beside their baselines.

    python -m benchmarks.scale CORPUS FOLDER

FOLDER keeps what `benchmarks.large` builds.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.helpers.home import Home
from tests.helpers.pipeline import paragraphs
from tests.helpers.store import Store

from . import large
from .timing import median, show, timed

RUNS = 3
SYNC = ("mempalace-opencode", "sync")
MINE = ("mempalace", "mine", "--source", "opencode", "~")

_BARE_SCAN = """
import sqlite3, sys
database = sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True)
for table in ("session", "message", "part"):
    for row in database.execute(f"SELECT * FROM {table}"):
        pass
"""


def repeated(home, *command, before=lambda: None):
    costs = []
    for _ in range(RUNS):
        before()
        costs.append(timed(home, *command))
    return median(costs)


def idle_and_one_turn(ours, baseline):
    plain = baseline.path / "plain"
    re_mine = ("mempalace", "mine", plain, "--mode", "convos")
    # The 90th percentile of length.
    files = sorted(plain.iterdir(), key=lambda file: file.stat().st_size)
    long = files[len(files) * 9 // 10]
    with closing(Store(ours.store, clock=time.time_ns() // 10**6)) as store:

        def turn():
            return f"What about ticket {time.time_ns()}?", paragraphs(f"t{time.time_ns()}", 2)

        def grow_plain():
            with long.open("a", encoding="utf-8") as file:
                file.write("\n\n> {}\n\n{}".format(*turn()))

        def grow_store():
            store.turn(long.stem, *turn())

        def touch_store():
            store.db.execute("UPDATE project SET time_updated = time_updated + 1")

        for _ in range(2):
            ours.cli("sync", timeout=None)
        show("  nothing new: baseline", theirs := repeated(baseline, *re_mine))
        show("  nothing new: sync", repeated(ours, *SYNC), theirs)
        show("  nothing new, store written: sync", repeated(ours, *SYNC, before=touch_store), theirs)
        show("  nothing new: mine --source", repeated(ours, *MINE), theirs)
        show("  one turn: baseline", theirs := repeated(baseline, *re_mine, before=grow_plain))
        show("  one turn: sync", repeated(ours, *SYNC, before=grow_store), theirs)
        show("  one turn: mine --source", repeated(ours, *MINE, before=grow_store), theirs)


def export(ours):
    show("  bare scan", scan := repeated(ours, sys.executable, "-c", _BARE_SCAN, ours.store / "opencode.db"))
    costs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as scratch:
            costs.append(timed(Home(scratch), "mempalace-opencode", "export", ours.store))
    show("  export", median(costs), scan)


def main(corpus_folder, folder):
    for count, place in ((large.SMALL, Path(folder, "small")), (large.LARGE, folder)):
        ours, baseline = large.build(corpus_folder, place, count)
        print(f"{count} conversations, {(ours.store / 'opencode.db').stat().st_size / 1e9:.1f} GB")
        idle_and_one_turn(ours, baseline)
        export(ours)


if __name__ == "__main__":
    main(*sys.argv[1:])
