"""How soon a turn is searchable, what recall adds to a prompt, and what the worker costs.

    python -m benchmarks.live CORPUS [LARGE]

The palace is the corpus, padded to 50,000 drawers that are all in the project's wing, which is the worst case
for recall. With LARGE, a folder that `benchmarks.large` has built, it is a copy of that palace and its state.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from mempalace_source_opencode.index import database
from mempalace_source_opencode.index.reader import IndexReader
from mempalace_source_opencode.support.locations import Places
from tests.helpers.home import Home
from tests.helpers.live import Live
from tests.helpers.model import Model
from tests.helpers.opencode import BINARIES, OpenCode
from tests.helpers.processes import end_processes_of, processes_of, until
from tests.helpers.store import Store

from . import corpus, large
from .timing import timed

TURNS = 15
IDLE_SECONDS = 30


def show(label, seconds):
    figures = f"median {statistics.median(seconds):6.3f} s   worst {max(seconds):6.3f} s   of {len(seconds)}"
    print(f"{label:<52}{figures}  (load {os.getloadavg()[0]:.1f})", flush=True)


def fill(home, documents, large_folder):
    if large_folder:
        built = Home(Path(large_folder, "ours"))
        for folder in ("palace", "data", "state"):
            shutil.copytree(getattr(built, folder), getattr(home, folder))
        old, new = (
            Places(str(h.palace), str(home.data), str(home.state)).palace_state for h in (built, home)
        )
        old.rename(new)
    else:
        corpus.write_store(documents, home.path / "corpus")
        home.cli("sync", home.path / "corpus")
    print(large.pad(home), "drawers")


class Bench:
    def __init__(self, live, documents, questions):
        self.live, self.documents, self.questions = live, documents, questions
        self.shop, self.model = live.project(), Model()
        said = (
            corpus.spoken_parts(m) for d in documents for m in d["messages"] if m["info"]["role"] != "user"
        )
        self.answers = (p["text"] for parts in said for p in parts if 700 < len(p["text"]) < 3000)

    def recall(self, window, session, prompt):
        started = time.monotonic()
        answer = window.recall(session, self.shop, prompt)
        assert "problem" not in answer, answer
        return time.monotonic() - started, answer.get("text", "")

    def turns(self, label, server, window):
        """From the model's answer until our search tool has found the turn, that search included."""
        session, indexed, filed, first, later = server.new_session(), [], [], [], []
        for question in self.questions[:TURNS]:
            marker = f"ticket{time.time_ns()}"
            prompt, answer = f"What about the zebra crossing's {marker}?", next(self.answers)
            sent = server.say(session, prompt, answer)
            until(partial(self.is_indexed, marker), every=0.01)
            indexed.append(time.monotonic() - sent.at)
            until(partial(self.is_found, window, marker), every=0)
            filed.append(time.monotonic() - sent.at)
            time.sleep(0.5)
            first.append(self.recall(window, f"ses_{marker}", question)[0])
            later.append(self.recall(window, f"ses_{marker}", f"Tell me more: {question}")[0])
        show(f"{label}: turn to findable", indexed)
        show(f"{label}: turn to found by a search", filed)
        show(f"{label}: recall, first prompt", first)
        show(f"{label}: recall, later prompt", later)

    def is_indexed(self, marker):
        """Searching all the while would slow down what is measured."""
        with closing(database.open_to_read(self.live.installation.places)) as connection:
            return len(IndexReader(connection).with_phrase(marker))

    def is_found(self, window, marker):
        return marker in window.call("ses_agent", self.shop, "search", query=marker)

    def warm(self, version):
        opencode, window = OpenCode(version, self.live.home, self.model), self.live.window()
        server = opencode.serve(self.shop)
        server.say(server.new_session(), "A first turn, to warm both up")
        time.sleep(5)
        self.memory("before any search by an agent")
        window.call("ses_agent", self.shop, "search", query="A first search by an agent")
        window.call(
            "ses_agent", self.shop, "tools", name="check_duplicate", arguments='{"content": "A text"}'
        )
        self.memory("after a search, and a tool of MemPalace's that embeds")
        self.turns(f"OpenCode {version}", server, window)
        return server, window

    def during_backfill(self, server, window):
        store = Store(self.live.home.path / "history")
        for document in large.variations(self.documents, 8 * len(self.documents)):
            document["info"]["id"] += "b"
            document["info"]["projectID"] += "b"
            document["info"]["directory"] += "b"
            corpus.add_to_store(store, document)
        store.close()
        backfill = self.live.home.start("mempalace-opencode", "sync", store.file.parent)
        time.sleep(10)
        self.turns("during a backfill", server, window)
        assert backfill.poll() is None, "the backfill ended before the measurement did"
        backfill.terminate()
        backfill.communicate()

    def memory(self, when):
        worker = self.live.worker().memory_info().rss >> 20
        relays = [relay.memory_info().rss >> 20 for relay in processes_of(self.live.home, "relay")]
        print(f"memory {when}: worker {worker} MB, each relay {max(relays)} MB")

    def idle(self):
        worker = self.live.worker()
        time.sleep(2)
        before = sum(worker.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        print(f"worker's CPU in {IDLE_SECONDS} idle seconds: {sum(worker.cpu_times()[:2]) - before:.2f} s")

    def cold(self, version):
        seconds, remembered = {True: [], False: []}, 0
        plugin = self.live.plugin.read_bytes()
        for with_plugin in (False, True) * 3:
            end_processes_of(self.live.home)
            self.live.plugin.write_bytes(plugin) if with_plugin else self.live.plugin.unlink()
            started = time.monotonic()
            OpenCode(version, self.live.home, self.model).run(
                self.shop, "What about the zebra crossing's ticket?"
            )
            seconds[with_plugin].append(self.model.steps[-1].at - started)
            remembered += "<mempalace-recall>" in self.model.steps[-1].system
            time.sleep(2)
        show(f"cold `opencode run` {version} to the model, without", seconds[False])
        show(f"cold `opencode run` {version}, with memory {remembered} of 3", seconds[True])

    def baseline(self):
        """What other plugins do after a turn: mine the conversation's transcript again."""
        home, plain = self.live.home, self.live.home.path / "plain"
        plain.mkdir()
        seconds = []
        for number in range(TURNS):
            with (plain / "conversation.txt").open("a", encoding="utf-8") as transcript:
                transcript.write(f"> {self.questions[number]}\n\n{next(self.answers)}\n\n")
            if number in (0, TURNS // 2, TURNS - 1):
                seconds.append(timed(home, "mempalace", "mine", plain, "--mode", "convos").wall)
        show("baseline: re-mine at the first, middle and last turn", seconds)


def main(folder, large_folder=None):
    documents = corpus.load(folder)
    lines = Path(folder, "questions.jsonl").read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        live = Live(Home(scratch))
        fill(live.home, documents, large_folder)
        live.set_up("--no-backfill")
        bench = Bench(live, documents, [json.loads(line)["question"] for line in lines])
        try:
            for version in BINARIES:
                end_processes_of(live.home)
                server, window = bench.warm(version)
                if not server.is_2:
                    bench.memory("after those turns")
                    bench.idle()
                    bench.during_backfill(server, window)
                    bench.memory("after the backfill")
                bench.cold(version)
            end_processes_of(live.home)
            bench.baseline()
        finally:
            end_processes_of(live.home)


if __name__ == "__main__":
    main(*sys.argv[1:])
