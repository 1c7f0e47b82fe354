"""CPU time to read, revise, render and parse one long conversation: `python -m benchmarks.reading [TURNS]`."""

import sys
import tempfile
import time
from contextlib import closing

from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.stores.catalog import Catalog
from mempalace_source_opencode.support.process import spare_the_collector
from mempalace_source_opencode.sync.request import Report
from mempalace_source_opencode.sync.revision import next_transcript
from mempalace_source_opencode.transcripts.format import parse, render
from tests.helpers.store import Store, tool


def add_turn(store, session, number):
    reply = f"Step {number} keeps every amount in whole cents, and tax is rounded once. " * 6
    test = tool("bash", "collected 9 items\n" * 20, command=f"pytest -k case{number}")
    store.turn(session, f"What does step {number} do?", test, reply)


def revised(folder, session, old):
    with Catalog([folder]) as catalog:
        return next_transcript(session, old, catalog.scan([session]), Settings(), Report())


def main(turns=3000):
    spare_the_collector()
    with tempfile.TemporaryDirectory() as folder, closing(Store(folder)) as store:
        session = store.session()
        store.db.execute("BEGIN")
        for number in range(turns):
            add_turn(store, session, number)
        store.db.execute("COMMIT")
        content = render(revised(folder, session, None))
        seconds = []
        for number in range(turns, turns + 5):
            add_turn(store, session, number)
            start = time.process_time()
            content = render(revised(folder, session, parse(content)))
            seconds.append(time.process_time() - start)
    print(f"One more turn after {turns:,}: {sorted(seconds)[2]:.3f} s of CPU, the median of 5")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
