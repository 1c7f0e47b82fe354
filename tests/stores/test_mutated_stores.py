"""Real stores with one value replaced. Each is read, or refused with a message."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.errors import Unreadable
from mempalace_source_opencode.model import Transcript
from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.stores.catalog import Catalog
from mempalace_source_opencode.transcripts.exchanges import exchanges_of
from mempalace_source_opencode.transcripts.filters import filtered
from mempalace_source_opencode.transcripts.format import parse, render

SCALARS = [None, "", "x", "\x00\n-->\r", "../..", "{", 0, -1, 1.5, 2**62, 1e300]
JSON_VALUES = st.sampled_from([*SCALARS, True, "\ud800", [], [None], [[]], {}, {"type": 1}])
TABLES = ("session", "session_v2", "project", "message", "part", "session_message", "session_part")


def mutated(value, data):
    if not (isinstance(value, dict | list) and value) or data.draw(st.integers(0, 9)) == 9:
        return data.draw(JSON_VALUES)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = mutated(value[key], data)
    return value


def was_read(store, only=()):
    """False if any of it was refused, or if no words came out."""
    words = 0
    with Catalog([str(store)]) as catalog:
        for conversation in catalog.scan(only).conversations.values():
            try:
                found = conversation.read()
            except Unreadable:
                return False
            transcript = Transcript(found.header, [*conversation.fingerprints], exchanges_of(found)[0])
            assert parse(render(filtered(transcript, Settings())).encode().decode()) == transcript
            words += sum(len(exchange.blocks) for exchange in transcript.exchanges)
    return words > 0 and not catalog.errors


def assert_many_were_read(outcomes):
    """Many values are of no use to us, so their damage must cost nothing."""
    assert sum(outcomes) > len(outcomes) / 5


@pytest.mark.parametrize("name", ["v1.19.5", "v2.2.5"])
def test_a_mutated_export(home, name):
    exports = sorted(home.unpack(name).glob("exports/*.json"))
    outcomes = []

    @given(st.sampled_from(exports), st.data())
    def check(export, data):
        (file := home.path / "mutated.json").write_text(
            json.dumps(mutated(json.loads(export.read_text("utf-8")), data))
        )
        outcomes.append(was_read(file))

    check()
    assert_many_were_read(outcomes)


@pytest.mark.parametrize("name", ["v1.19.5", "v2.2.5"])
def test_a_mutated_database(home, name):
    original = home.unpack(name) / "opencode.db"
    with closing(sqlite3.connect(original)) as database:
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA journal_mode=DELETE")
        tables = [table for (table,) in database.execute("SELECT name FROM sqlite_master") if table in TABLES]
        rows = {table: database.execute(f"SELECT rowid AS at, * FROM {table}").fetchall() for table in tables}
    outcomes = []

    @given(st.sampled_from([table for table in tables if rows[table]]), st.data())
    def check(table, data):
        row = dict(rows[table][data.draw(st.integers(0, len(rows[table]) - 1))])
        column = data.draw(st.sampled_from(list(row)[1:] + ["data"] * 9 * ("data" in row)))
        if column == "data":
            value = json.dumps(mutated(json.loads(row["data"]), data))
        else:
            value = data.draw(st.sampled_from([*SCALARS, b"\xff"]))
        file = shutil.copy(original, home.path / "mutated.db")
        with closing(sqlite3.connect(file)) as database, suppress(sqlite3.IntegrityError), database:
            database.execute("PRAGMA synchronous=OFF")
            database.execute(f'UPDATE {table} SET "{column}" = ? WHERE rowid = ?', [value, row["at"]])
        outcomes.append(was_read(file, only=[row["session_id"]] if "session_id" in row else ()))

    check()
    assert_many_were_read(outcomes)
