"""Whatever happens, a sync ends at a fresh backfill, plus what was rightly kept, less what the user removed.

The fresh backfill reads a second store, which gets every edit but never loses a conversation.
"""

import itertools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mempalace_source_opencode.palace import access, wanted
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync import filing
from mempalace_source_opencode.sync.state import State

from ..helpers.pipeline import collection, drawers, let_go, paragraphs, sync
from ..helpers.store import Store

TEMPLATE = paragraphs("template", 2)
FIELDS = ("text", "wing", "room", "session_id", "title", "filed_at", "holders", "chunk_index")
STEPS = [
    (access.Drawers, "add"),
    (access.Drawers, "update"),
    (access.Drawers, "remove"),
    (State, "set_drawers"),
]
pick = st.integers(0, 99)


class Killed(BaseException):
    pass


def contents(palace):
    return {drawer["id"]: tuple(drawer[field] for field in FIELDS) for drawer in drawers(palace)}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["HOME"]))
        self.store, self.complete = Store(self.folder / "store"), Store(self.folder / "complete")
        self.places = self.new_places()
        self.sessions, self.removed = [], set()
        self.words = (f"word{number}" for number in itertools.count())

    def new_places(self):
        root = tempfile.mkdtemp(dir=self.folder)
        return Places(f"{root}/palace", f"{root}/data", f"{root}/state")

    def both(self, action, *arguments, **options):
        getattr(self.complete, action)(*arguments, **options)
        return getattr(self.store, action)(*arguments, **options)

    def session(self, number):
        return self.sessions[number % len(self.sessions)]

    def sync(self, **filters):
        return sync(self.store.file, places=self.places, **filters)

    @initialize()
    def begin(self):
        self.start("/work/api", False)

    @rule(directory=st.sampled_from(["/work/api", "/work/blog"]), template=st.booleans())
    def start(self, directory, template):
        prompt = TEMPLATE if template else next(self.words)
        self.sessions.append(self.both("talk", prompt, next(self.words), directory=directory))

    @rule(number=pick, size=st.integers(1, 4), template=st.booleans())
    def turn(self, number, size, template):
        prompt = TEMPLATE if template else next(self.words)
        self.both("turn", self.session(number), prompt, paragraphs(next(self.words), size))

    @rule(number=pick)
    def fork(self, number):
        self.sessions.append(self.both("fork", self.session(number)))

    @rule(number=pick, which=pick, action=st.sampled_from(["undo", "edit", "delete_message"]))
    def change_a_message(self, number, which, action):
        session = self.session(number)
        messages = self.store.messages(session, "user" if action == "undo" else "assistant")
        # Other cuts would join or split passages that the user deleted; test_changes.py has those.
        if messages and (action == "undo" or not self.removed):
            extra = [next(self.words)] if action == "edit" else []
            self.both(action, session, messages[which % len(messages)], *extra)

    @rule(number=pick)
    def redo(self, number):
        self.both("redo", self.session(number))

    @rule(number=pick)
    def rename(self, number):
        self.both("event", self.session(number), title=next(self.words))

    @rule(number=pick, directory=st.sampled_from(["/work/api", "/work/blog"]))
    def move(self, number, directory):
        self.both("move", self.session(number), directory)

    @precondition(lambda self: len(self.sessions) > 1)
    @rule(number=pick)
    def delete_in_opencode(self, number):
        self.sync()
        self.store.delete(self.sessions.pop(number % len(self.sessions)))

    @rule(number=pick)
    def user_deletes_a_drawer(self, number):
        self.sync()
        found = [d for d in drawers(self.places.palace) if d["session_id"] in self.sessions]
        if found:
            drawer = sorted(found, key=lambda d: d["id"])[number % len(found)]
            collection(self.places.palace).delete(ids=[drawer["id"]])
            self.removed.add(drawer["id"])
            self.both("event", drawer["session_id"], title=next(self.words))
            self.sync()

    @rule()
    def lose_the_state(self):
        shutil.rmtree(self.places.state, ignore_errors=True)

    @rule()
    def lose_the_palace(self):
        let_go(self.places.palace)
        shutil.rmtree(self.places.palace, ignore_errors=True)

    @rule(number=pick)
    def sync_one(self, number):
        self.sync(sessions=[self.session(number)])

    @rule(step=st.sampled_from(STEPS), calls=st.integers(0, 4), after=st.booleans())
    def sync_and_die(self, step, calls, after):
        real, count = getattr(*step), itertools.count()

        def dying(*arguments, **options):
            if next(count) < calls:
                return real(*arguments, **options)
            if after:
                real(*arguments, **options)
            raise Killed

        with mock.patch.object(*step, dying), suppress(Killed):
            self.sync()

    @rule()
    def sync_and_compare(self):
        self.sync()
        fresh = self.new_places()
        sync(self.complete.file, places=fresh)
        expected = {key: value for key, value in contents(fresh.palace).items() if key not in self.removed}
        let_go(fresh.palace)
        assert contents(self.places.palace) == expected
        assert self.sync(limit=99).conversations == 0

    def teardown(self):
        self.sync_and_compare()
        let_go(self.places.palace)
        self.both("close")
        shutil.rmtree(self.folder)


def test_sync_converges(home, monkeypatch, quick_vectors):
    # The lighter back end and small batches, so that many histories and batch boundaries fit in a quick test.
    monkeypatch.setenv("MEMPALACE_BACKEND", "sqlite_exact")
    monkeypatch.setattr(filing, "BATCH", 3)
    monkeypatch.setattr(wanted, "_STEP", 1)
    examples = int(os.environ.get("SYNC_MACHINE_EXAMPLES", 40))
    run_state_machine_as_test(Machine, settings=settings(max_examples=examples, stateful_step_count=25))
