"""The commands `search`, `show` and `sessions`."""

import json

import pytest
from click.testing import CliRunner
from rich.cells import cell_len

from mempalace_source_opencode.cli import finding, main
from mempalace_source_opencode.errors import NoSource
from mempalace_source_opencode.search.excerpts import matching_spans
from mempalace_source_opencode.search.filters import Filters
from mempalace_source_opencode.search.listing import conversations
from mempalace_source_opencode.search.query import Query
from mempalace_source_opencode.search.reading import read
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support.locations import Places

from ..helpers.pipeline import sync
from ..helpers.store import tool


def run(*words, code=0):
    done = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


@pytest.fixture
def session(store):
    session = store.session("Prices", id="ses_abcdef")
    for number in range(1, 7):
        store.turn(
            session, f"Question {number}?", f"Answer{number} on {'Tax' if number % 3 == 0 else 'cents'}."
        )
    other = store.session("数据库的迁移" * 9, "/work/blog", id="ses_abwxyz")
    store.turn(other, "Migrate.", "\x1b[2JDone.", tool("edit", filePath="/work/blog/db/a.sql"))
    sync(export_only=True)
    return session


def test_a_hit_says_how_to_read_on(session):
    lines = run("search", "answer4").stdout.splitlines()
    assert lines[0] == "1. Prices"
    assert "2026-03-0" in lines[1] and lines[1].endswith("/work/shop-api")
    assert "Answer4" in run(*lines[-1].partition("mempalace-opencode ")[2].split()).stdout
    (hit,) = json.loads(run("search", "answer4", "--session", "ses_abc", "--json").stdout)["hits"]
    assert (hit["session"], hit["turn"], hit["text"]) == (session, 4, "> Question 4?\n\nAnswer4 on cents.")
    assert "\x1b" not in run("search", "migrate").stdout
    assert "none fits --wing nowhere" in run("search", "cents", "--wing", "nowhere").stdout


def test_hits_that_are_only_the_nearest_are_said_to_be(session):
    sync()
    assert "Nothing fits well" in run("search", "recipe for banana bread").stderr
    assert "Nothing has that exact text" in run("search", "tax_rate_ms").stderr
    assert "Nothing" not in run("search", "what was the answer on tax").stderr


def test_the_lack_of_a_reranker_is_said_once(session, home):
    home.configure(rerank=False)
    assert ["not reranked" in run("search", "cents").stderr for _ in range(2)] == [True, False]


def test_matches_are_marked_in_a_terminal(monkeypatch):
    text = "We rounded the tax in addToCart. 用本地缓存。"
    spans = matching_spans(text, Query.of("the rounding of cart 缓存"))
    assert [text[start:end] for start, end in spans] == ["rounded", "addToCart", "缓存"]
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert finding.marked(text, spans) == text
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert "\x1b[1m\x1b[4mrounded\x1b[0m" in finding.marked(text, spans)


@pytest.mark.parametrize(
    ("options", "turns"),
    [
        ([], [1, 2, 3, 4, 5, 6]),
        (["--turn", 3], [2, 3, 4]),
        (["--turn", 1, "--context", 2], [1, 2, 3]),
        (["--last", 2], [5, 6]),
        (["--grep", "ON tax"], [3, 6]),
        (["--grep", "tax", "--last", 1], [6]),
        (["--grep", "("], []),
    ],
)
def test_show_picks_turns(session, options, turns):
    shown = run("show", "ses_abc", *options).stdout
    assert [number for number in range(1, 7) if f"Answer{number}" in shown] == turns


def test_show_explains_what_it_cannot_do(session, store):
    assert "has 6 turns" in run("show", session, "--turn", 7, code=2).stderr
    assert "2 ids begin with" in run("show", "ses_ab", code=2).stderr
    assert "Reopen it" in run("show", session).stdout
    store.delete(session)
    assert "Reopen it" not in run("show", session).stdout


def test_sessions_keeps_its_columns_and_names_the_filter_that_left_nothing(session):
    assert len({cell_len(line.partition("/work")[0]) for line in run("sessions").stdout.splitlines()}) == 1
    for options in (["--project", "blog"], ["--file", "db"], ["--file", "*.sql"], ["--wing", "Blog"]):
        assert [found["id"] for found in json.loads(run("sessions", *options, "--json").stdout)] == [
            "ses_abwxyz"
        ]
    assert "none fits --title zzz" in run("sessions", "--project", "blog", "--title", "zzz").stdout
    assert (
        "with --project blog, none fits --title"
        in run("sessions", "--project", "blog", "--title", "Prices").stdout
    )


def test_every_command_takes_the_start_of_an_id(session, store):
    new = store.talk("New?", "New.", id="ses_newer")
    run("export", "--session", "ses_new")
    assert "New?" in run("show", new).stdout
    assert "2 ids begin with" in run("forget", "ses_ab", "--yes", code=2).stderr
    run("forget", "ses_new", "--yes")
    run("show", new, code=1)
    run("forget", "ses_new", "--undo")
    run("export")
    run("show", new)


def test_an_excluded_conversation_is_for_its_owner_only(session, home):
    home.configure(exclude_titles=["prices"])
    where = {"places": Places.of(), "settings": load_settings()}
    assert [found.id for found in conversations(Filters(), **where)] == ["ses_abwxyz"]
    with pytest.raises(NoSource):
        read(session, **where)
    assert "Answer1" in run("show", session).stdout
