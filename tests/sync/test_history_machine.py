"""Through restores, migrations, moves and partial runs, no word is lost and no forgotten word is in any file.

Every turn has a word of its own, and the machine knows where each one must and must not be.
"""

import itertools
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mempalace_source_opencode.models import minilm
from mempalace_source_opencode.transcripts.format import parse

from ..helpers.home import Home
from ..helpers.pipeline import let_go, sync, texts
from ..helpers.store import Store

pick = st.integers(0, 99)
DIRECTORIES = ("/work/api", "/work/diary")


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.environment = Path(tempfile.mkdtemp(dir=os.environ["HOME"])), ExitStack()
        self.is_excluding = False
        self.enter_new_home()
        self.store = Store(self.home.store)
        self.words = (f"zorb{number}x" for number in itertools.count())
        # Each conversation's words as the store now has them, and where each word was first said.
        self.sessions, self.said_in, self.directory = {}, {}, {}
        self.captured, self.undone, self.forgotten = set(), set(), set()
        # Words that went from the store between two syncs together with a prompt, so perhaps by an undo.
        self.doubtful = set()
        self.backup = None

    def enter_new_home(self):
        self.home = Home(tempfile.mkdtemp(dir=self.folder), is_current=True)
        self.home.env["MEMPALACE_BACKEND"] = "sqlite_exact"
        self.environment.enter_context(mock.patch.dict(os.environ, self.home.env))
        self.configure()

    def configure(self):
        self.home.configure(exclude_projects=["diary"] * self.is_excluding)

    def session(self, number):
        return [*self.sessions][number % len(self.sessions)]

    def is_wanted(self, word):
        session = self.said_in[word]
        return session not in self.forgotten and not (
            self.is_excluding and "diary" in self.directory[session]
        )

    @initialize()
    def begin(self):
        self.start(DIRECTORIES[0])
        self.sync_and_check()

    @rule(directory=st.sampled_from(DIRECTORIES))
    def start(self, directory):
        session = self.store.session(directory=directory)
        self.sessions[session], self.directory[session] = [], directory
        self.turn(len(self.sessions) - 1)

    @rule(number=pick)
    def turn(self, number):
        session, word = self.session(number), next(self.words)
        self.store.turn(session, f"{word}?", f"{word}.")
        self.sessions[session].append(word)
        self.said_in[word] = session

    @rule(number=pick)
    def undo_and_go_on(self, number):
        session = self.session(number)
        self.store.undo(session, self.store.messages(session, "user")[-1])
        self.undone.add(self.sessions[session].pop())
        self.turn(number)

    @rule(number=pick)
    def fork(self, number):
        fork = self.store.fork(original := self.session(number))
        self.sessions[fork], self.directory[fork] = [*self.sessions[original]], self.directory[original]

    @precondition(lambda self: len(self.sessions) > 1)
    @rule(number=pick)
    def delete_in_opencode(self, number):
        self.store.delete(session := self.session(number))
        del self.sessions[session]

    @rule(number=pick)
    def forget(self, number):
        self.home.cli("forget", session := self.session(number), "--yes")
        self.forgotten.add(session)

    @rule()
    def change_the_exclusion(self):
        self.is_excluding = not self.is_excluding
        self.configure()

    @rule()
    def back_up(self):
        self.backup = self.store.backup(), {key: [*words] for key, words in self.sessions.items()}

    @precondition(lambda self: self.backup)
    @rule(then_sync=st.booleans())
    def restore(self, then_sync):
        self.store.restore(self.backup[0])
        self.sessions = {key: [*words] for key, words in self.backup[1].items()}
        if then_sync and not self.is_excluding:
            self.sync_and_check()
        else:
            self.doubtful |= self.captured.difference(*self.sessions.values())

    @precondition(lambda self: not self.store.is_2)
    @rule()
    def upgrade_opencode(self):
        self.store.migrate()
        self.backup = None

    @rule()
    def move_to_a_new_home(self):
        old, clock = self.home, self.store.clock
        self.store.close()
        let_go(old.palace)
        self.enter_new_home()
        for source, target in ((old.data, self.home.data), (old.store, self.home.store)):
            shutil.copytree(source, target)
        self.store, self.backup = Store(self.home.store, clock=clock), None

    @rule()
    def lose_the_state(self):
        shutil.rmtree(self.home.state, ignore_errors=True)

    @rule(number=pick)
    def capture_one(self, number):
        sync(sessions=[self.session(number)], unattended=True)

    @rule()
    def sync_the_newest(self):
        sync(limit=1)

    @rule()
    def sync_and_check(self):
        sync()
        in_store = {
            word for key, words in self.sessions.items() for word in words if self.said_in[word] == key
        }
        self.captured |= set(filter(self.is_wanted, in_store))
        found = "\n".join(texts())
        transcripts = (parse(file.read_text("utf-8")) for file in self.home.transcripts.glob("*.md"))
        set_aside = str([transcript.set_aside for transcript in transcripts])
        for word in filter(self.is_wanted, self.captured - self.undone):
            assert f"{word}." in found or (word in self.doubtful and f"{word}." in set_aside), word
        assert [word for word in self.said_in if not self.is_wanted(word) and word in found] == []
        assert [word for word in self.said_in if found.count(f"{word}.") > 1] == []

    @invariant()
    def forgotten_text_is_in_no_file(self):
        forgotten = (word for word, session in self.said_in.items() if session in self.forgotten)
        assert [(word, file) for word in forgotten for file in self.home.files_with(word)] == []

    def teardown(self):
        with self.environment:
            self.sync_and_check()
            self.forgotten_text_is_in_no_file()
            let_go(self.home.palace)
            self.store.close()
        shutil.rmtree(self.folder)


def test_history_is_kept_and_forgetting_lasts(home, quick_vectors):
    minilm.embed(["short"], exact=False)  # The model is loaded from a home that outlasts the machine's.
    examples = int(os.environ.get("SYNC_MACHINE_EXAMPLES", 25))
    run_state_machine_as_test(Machine, settings=settings(max_examples=examples, stateful_step_count=25))
