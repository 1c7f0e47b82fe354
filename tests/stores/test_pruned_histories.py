"""Whatever a script prunes or a backup takes back, a paragraph that was read leaves only at the user's wish."""

import copy
import itertools
import tempfile
from contextlib import closing

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.stores.catalog import Catalog
from mempalace_source_opencode.sync.request import Report
from mempalace_source_opencode.sync.revision import next_transcript

from ..helpers.store import Store, tool

NUDGE = "<system-reminder>\nGo on.\n</system-reminder>"
ACTIONS = ["turn", "nudge", "step", "step", "prune", "prune", "prune_part", "undo", "edit_prompt", "remove"]
ACTIONS += ["back_up", "restore", "migrate", "read", "read", "read"]


def said(exchanges):
    texts = (text for e in exchanges for text in (*e.commands, *(block.text for block in e.blocks)))
    return [word for text in texts for word in text.split()]


class History:
    """Each word is said once. `words` has those of every message that there ever was."""

    def __init__(self, store):
        self.store, self.session = store, store.session()
        self.serial, self.words, self.transcript = itertools.count(), {}, None
        self.seen, self.unwanted = set(), set()
        self.turn(0)
        self.back_up(0)

    def say(self, role, count):
        words = [f"word{next(self.serial)}" for _ in range(count)]
        parts = [*words[:2], *(tool("bash", command=word) for word in words[2:])]
        self.words[self.store.message(self.session, role, *parts)] = words

    def pick(self, number, role=None):
        messages = self.store.messages(self.session, role)
        return messages[number % len(messages) :] if messages else []

    def turn(self, number, prompt=None):
        word = f"word{next(self.serial)}"
        self.words[self.store.turn(self.session, prompt or word, tool("read"))] = [] if prompt else [word]
        self.step(number)

    def nudge(self, number):
        self.turn(number, NUDGE)

    def step(self, number):
        self.say("assistant", 1 + number % 3)

    def prune(self, number):
        for message in self.pick(number)[: 1 + number // 10 % 2]:
            table = "session_message" if self.store.is_2 else "message"
            self.store.db.execute(f"DELETE FROM {table} WHERE id = ?", [message])

    def prune_part(self, number):
        self.read(number)  # Nothing tells a pruned part from one of a step that was removed beside it.
        for message in [] if self.store.is_2 else self.pick(number)[:1]:
            query = "DELETE FROM part WHERE id = (SELECT min(id) FROM part WHERE message_id = ?)"
            self.store.db.execute(query, [message])

    def undo(self, number):
        for prompt in self.pick(number, "user")[:1]:
            self.store.undo(self.session, prompt)
            self.unwanted.update(
                w for message, words in self.words.items() if message >= prompt for w in words
            )
            if number % 2:
                self.read(number)
            self.turn(number)

    def edit_prompt(self, number):
        for prompt in [] if self.store.is_2 else self.pick(number, "user")[:1]:
            self.unwanted.update(self.words[prompt])
            self.words[prompt].append(word := f"word{next(self.serial)}")
            self.store.edit(self.session, prompt, word)
            self.unwanted.add(word)  # A restore undoes an edit, and looks like one more.

    def remove(self, number):
        self.read(number)
        for step in [] if self.store.is_2 else self.pick(number, "assistant")[:1]:
            self.store.delete_message(self.session, step)
            self.unwanted.update(self.words.get(step, ()))

    def back_up(self, number):
        self.backup = self.store.backup()

    def restore(self, number):
        self.store.restore(self.backup)

    def migrate(self, number):
        if not self.store.is_2:
            self.store.migrate()

    def read(self, number):
        before = copy.deepcopy(self.transcript)
        with Catalog([self.store.file]) as catalog:
            after = next_transcript(self.session, self.transcript, catalog.scan(), Settings(), Report())
        assert self.transcript == before
        self.transcript = after
        kept = set(said(after.exchanges + after.set_aside)) if after else set()
        assert self.seen - self.unwanted - kept == set()
        self.seen |= kept


@settings(max_examples=60, phases=[Phase.generate])
@given(
    st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 19)), min_size=8, max_size=20), st.booleans()
)
def test_a_word_that_was_read_goes_only_if_the_user_took_it_back(steps, log):
    with tempfile.TemporaryDirectory() as folder, closing(Store(folder, log=log)) as store:
        history = History(store)
        for action, number in [("read", 0), *steps, ("read", 0)]:
            getattr(history, action)(number)
