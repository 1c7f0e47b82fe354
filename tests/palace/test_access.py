"""Reads and writes on each back end, and what they cost."""

import pytest
from mempalace.backends.pgvector import _PgVectorClient

from mempalace_source_opencode.palace.access import open_to_read, open_to_write
from mempalace_source_opencode.palace.private import chroma, tables

from ..helpers.palace import fill, vector_of
from ..helpers.pipeline import collection, having, paragraphs, sync


def test_reads_give_what_mempalace_gives(home, back_end, monkeypatch):
    for module in (tables, chroma):
        monkeypatch.setattr(module, "PAGE", 7)
    fill(home.palace, "a", 20, title="Ünï 价格", flag=True, share=0.1 + 0.2, empty="")
    fill(home.palace, "b", 5, wing="other")
    drawers, theirs = open_to_read(str(home.palace)), collection().get(include=["documents", "metadatas"])
    expected = {row[0]: row for row in zip(theirs.ids, theirs.documents, theirs.metadatas, strict=True)}
    assert sorted(drawers.scan(None, texts=True)) == sorted(expected.values())
    assert drawers.fetch(["b_1", "gone"], ["a"]) == {
        i: r for i, r in expected.items() if i < "b" or i == "b_1"
    }
    assert drawers.fetch(["a_0"])["a_0"].metadata["flag"] is True
    assert sorted(drawers.fetch(["a_2"], ["a", "b"], from_index=18)) == ["a_18", "a_19", "a_2"]
    for where, ids in [
        ({"chunk_index": 0}, ["a_0", "b_0"]),
        ({"wing": "other", "chunk_index": {"$gte": 3}}, ["b_3", "b_4"]),
        ({"$and": [{"chunk_index": 1}, {"wing": {"$ne": "w"}}]}, ["b_1"]),
        ({"wing": "nowhere"}, []),
    ]:
        assert sorted(drawers.scan(where)) == [(i, "", expected[i][2]) for i in ids]


def test_search_by_meaning_and_by_words(home, back_end):
    assert open_to_read(str(home.palace)).nearest(vector_of("a_3"), 3) == []
    assert open_to_write(str(home.palace)).nearest(vector_of("a_3"), 3) == []
    fill(home.palace, "a", 150)
    fill(home.palace, "b", 4, wing="rare")
    drawers = open_to_read(str(home.palace))
    for where in (None, {"wing": "w"}, {"wing": "w", "source_file": {"$ne": "opencode://b"}}):
        (best, cosine), *others = drawers.nearest(vector_of("a_3"), 3, where)
        assert (best.text, cosine) == ("Passage ax3 of many.", pytest.approx(1, abs=1e-4))
        assert [c for _, c in others] == pytest.approx(
            [sum(x * y for x, y in zip(vector_of("a_3"), vector_of(r.id), strict=True)) for r, _ in others],
            abs=1e-4,
        )
        assert len(others) == 2
    assert {row.id for row, _ in drawers.nearest(vector_of("a_3"), 9, {"wing": "rare"})} == {
        f"b_{n}" for n in range(4)
    }
    assert drawers.matching('where is "ax77"?', 3)[0][0].id == "a_77"
    assert [row.id for row, _ in drawers.matching("ax77 bx2", 3, {"wing": "rare", "room": "r"})] == ["b_2"]


@pytest.mark.parametrize("back_end", ["pgvector"], indirect=True)
def test_postgresql_sends_only_the_rows_that_are_needed(home, store, back_end, monkeypatch):
    fill(home.palace, "long", 600)
    sync()
    monkeypatch.setattr(tables, "PAGE", 50)
    sent, parse = [], _PgVectorClient._row
    monkeypatch.setattr(_PgVectorClient, "_row", staticmethod(lambda r, **o: sent.append(r) or parse(r, **o)))

    def rows_read(action):
        sent.clear()
        action()
        return len(sent)

    drawers = open_to_write(str(home.palace))
    row = drawers.fetch(["long_1"])["long_1"]
    assert rows_read(lambda: drawers.fetch(["long_1"], ["long"], from_index=570)) == 31
    assert rows_read(lambda: drawers.vectors(["long_1", "long_2"])) == 2
    assert rows_read(lambda: drawers.update([row._replace(metadata={"wing": "moved"})])) == 1
    assert drawers.fetch(["long_1"])["long_1"].metadata == row.metadata | {"wing": "moved"}
    assert drawers.vectors(["long_1"])["long_1"] == pytest.approx(vector_of("long_1"), abs=1e-6)
    assert rows_read(lambda: drawers.remove(["long_1"])) == 0
    assert rows_read(lambda: list(drawers.scan({"wing": "w"}))) == 599

    session = store.talk("why?", paragraphs("rule", 3))
    assert rows_read(sync) < 20
    store.turn(session, "and then?", "amberfox")
    store.event(session, title="Renamed")
    assert rows_read(sync) < 30
    assert having("amberfox")[0]["title"] == "Renamed"


@pytest.mark.parametrize("back_end", ["sqlite_exact"], indirect=True)
def test_sqlite_exact_keeps_its_word_index_without_a_walk_for_each_drawer(home, back_end):
    fill(home.palace, "a", 20)
    drawers, statements = open_to_write(str(home.palace)), []
    drawers.collection._inner._handle.conn.set_trace_callback(statements.append)
    fill(home.palace, "a", 10, start=19, text="Rewritten.")
    drawers.remove([f"a_{n}" for n in range(10)])
    # One for the drawer that was replaced, and one for all that were removed.
    assert len({sql for sql in statements if sql.startswith("DELETE FROM docs_fts")}) == 2
    indexed = drawers.collection._inner._handle.conn.execute("SELECT doc_id, document FROM docs_fts")
    assert sorted(map(tuple, indexed)) == sorted(row[:2] for row in drawers.scan(None, texts=True))
