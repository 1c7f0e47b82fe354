"""How much of a backfill leaves the palace free for other writers, and how soon a signal stops it.

python -m benchmarks.contention CORPUS
"""

import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from mempalace_source_opencode.errors import Busy, Exit
from mempalace_source_opencode.palace.lock import palace_lock
from tests.helpers.home import Home

from . import corpus, large
from .timing import show, timed

PROBE_SECONDS = 0.05


def is_free(palace):
    time.sleep(PROBE_SECONDS)
    try:
        with palace_lock(str(palace)):
            return True
    except Busy:
        return False


def main(folder):
    documents = corpus.load(folder)
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        os.environ["HOME"] = scratch  # MemPalace keeps its locks there.
        corpus.write_store(large.variations(documents, 10 * len(documents)), home.store)
        backfill, probes = ThreadPoolExecutor().submit(timed, home, "mempalace-opencode", "sync"), []
        while not backfill.done():
            probes.append(is_free(home.palace))
        show(f"ten times the corpus ({len(home.drawers())} drawers)", backfill.result())
        longest = max(len(list(run)) for free, run in itertools.groupby(probes) if not free)
        print(
            f"free {sum(probes) / len(probes):.0%} of the time; never busy for over {longest * PROBE_SECONDS:.1f} s"
        )

        shutil.rmtree(home.palace)
        chance, delays = random.Random(1), []
        for number in (signal.SIGTERM, signal.SIGINT) * 5:
            process = home.start("mempalace-opencode", "sync")
            time.sleep(chance.uniform(0.5, 5))
            sent = time.monotonic()
            process.send_signal(number)
            process.communicate()
            delays.append(time.monotonic() - sent)
            assert process.returncode == Exit.INTERRUPTED
        print(f"stopped within {max(delays):.2f} s of each of {len(delays)} signals")


if __name__ == "__main__":
    main(sys.argv[1])
