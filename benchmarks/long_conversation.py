"""One more turn in a conversation of 3,000 turns and in a short one, from cold and in a warm process.

python -m benchmarks.long_conversation [FOLDER]
"""

import sys
import tempfile
import time
from contextlib import closing

from tests.helpers.home import Home
from tests.helpers.pipeline import paragraphs
from tests.helpers.store import Store, tool

from .large import QUICK_SYNC
from .timing import median, show, timed

TURNS, RUNS = 3000, 3

# As the live worker does: one process, and a sync of the conversation for each line of input.
_WARM = """
import sys, time
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.stores.locations import default_stores
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync.request import Request, Scope
from mempalace_source_opencode.sync.start import Sync
for line in sys.stdin:
    request = Request(Places.of(), load_settings(), Scope(default_stores(), sessions=line.split()), unattended=True)
    wall, cpu = time.perf_counter(), time.process_time()
    assert Sync(request).run().drawers_written
    print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)
"""


def add_turn(store, session):
    word = f"t{time.time_ns()}"
    store.turn(session, f"What about ticket {word}?", tool("bash", command="make test"), paragraphs(word, 1))


def main(folder):
    home = Home(folder)
    is_built = home.store.exists()
    with closing(
        Store(home.store, clock=time.time_ns() // 10**6 if is_built else 1_773_000_000_000)
    ) as store:
        for session, turns in () if is_built else (("ses_short", 3), ("ses_long", TURNS)):
            store.session(id=session)
            for _ in range(turns):
                add_turn(store, session)
        home.run(sys.executable, "-c", QUICK_SYNC, timeout=None)
        costs = {"ses_short": [], "ses_long": []}
        for session in [*costs] * RUNS:
            add_turn(store, session)
            costs[session].append(timed(home, "mempalace-opencode", "sync"))
        for session, each in costs.items():
            show(f"cold, {session}", median(each), median(costs["ses_short"]))
        with home.start(sys.executable, "-c", _WARM, stdin=-1) as worker:
            for session in costs:
                seconds = []
                for _ in range(RUNS + 1):
                    add_turn(store, session)
                    print(session, file=worker.stdin, flush=True)
                    seconds.append([*map(float, worker.stdout.readline().split())])
                wall, cpu = sorted(seconds[1:])[RUNS // 2]
                print(f"warm, {session}: {wall:.2f} s wall, {cpu:.2f} s CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
