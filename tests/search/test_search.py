"""What a search finds, and in which order."""

import random

import pytest

from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.models import reranker
from mempalace_source_opencode.search.filters import project_filter
from mempalace_source_opencode.search.period import period_in
from mempalace_source_opencode.support import dates

from ..helpers.pipeline import collection, sync
from ..helpers.search import failed, find, found_with
from ..helpers.store import tool

HASH = "c3e6657a91b04f2d8e7c5a3b1d9f0e2c4a6b8d01"
DAY = 86_400_000


def test_meaning_and_exact_text_both_find_their_turn(store):
    session = store.talk("Why are totals off?", "Floats lose precision, so we keep prices as integer cents.")
    store.turn(session, "Commit that.", f"Committed as {HASH}, with `retry_budget_ms` raised in addToCart.")
    store.talk("What is the retry budget in ms?", "The retry budget, in ms, is how long a retry may take.")
    store.talk("Shorter hashes?", "One is 9fceb02, and RETRY_BUDGET_MS_MAX is another name.")
    sync()
    (hit, *_) = find("how do we represent money", rerank=20)
    assert (hit.session, hit.turn, hit.title, hit.wing) == (session, 1, "A talk", "shop_api")
    assert (hit.project, hit.date[:7], hit.exact) == ("/work/shop-api", "2026-03", False)
    assert hit.cosine > 0.1 and hit.logit is not None
    for query in (
        HASH,
        HASH[:7],
        HASH[:12].upper(),
        "retry_budget_ms",
        "what is the retry_budget_ms?",
        '"raised in"',
    ):
        (hit, *_) = find(query, rerank=20)
        assert (hit.session, hit.turn, hit.exact) == (session, 2, True), query
    assert find("9fceb02" + "0" * 33)[0].exact
    assert not any(hit.exact for hit in find(HASH[:7] + "ffff"))
    assert find("cart")[0].turn == 2


def test_other_languages_are_found_by_their_words_and_not_reranked(store):
    talks = {
        "缓存": "我们决定用本地缓存来减少数据库的压力。",
        "认证失败的原因": "认证失败是因为令牌已经过期。",
        "接続": "データベースの接続がタイムアウトしました。",
        "ошибка миграция": "Ошибку в миграциях исправили вчера.",
        "como foi a configuracao do servidor": "A configuração dos servidores está no repositório.",
    }
    sessions = {query: store.talk("?", text) for query, text in talks.items()}
    sync()
    for query, session in sessions.items():
        (hit, *_) = find(query, rerank=20)
        assert (hit.session, hit.logit) == (session, None), query
        assert hit.words > 0


def test_a_query_is_never_syntax(store):
    store.talk("Is it NOT near?", "text: a OR b")
    sync(export_only=True)
    pieces = [
        *"\"'`*^:(){}[]+-,\\%_?/ \n\x00\ud800“”語é",
        "NEAR(",
        " OR ",
        " NOT ",
        "text:",
        "a1_b",
        "abcdef12",
    ]
    chance = random.Random(1)
    for _ in range(150):
        find("".join(chance.choices(pieces, k=chance.randint(1, 6))))
    assert len(find("NOT near")) == len(find("text: OR")) == 1
    assert find("  ") == []


def test_errors_commands_and_files_lead_to_their_turn(store):
    session = store.talk("Hello.", "Hello.")
    commands = [tool("bash", command=f"make target{number:02}") for number in range(40)]
    files = [tool("edit", filePath=f"/work/shop-api/src/module{number:02}.py") for number in range(40)]
    error = failed("npm test", "noise\nError: listen EADDRINUSE: address already in use :::3000")
    store.turn(session, "Run the tests.", *commands, *files, error, "A stale server held the port.")
    sync()
    for query, kind, text in (
        ("address already in use", "error", "npm test\nError: listen EADDRINUSE"),
        ("make target39", "command", "make target39"),
        ("module39.py", "file", "src/module39.py"),
    ):
        (hit, *_) = find(query, rerank=20)
        assert (hit.kind, hit.session, hit.turn) == (kind, session, 2)
        assert hit.text.startswith(text)
    assert not found_with("tooloutput")


def test_each_time_that_an_error_was_met_is_a_hit(store):
    sessions = [store.session() for _ in range(2)]
    for session, fix in zip(sessions, ("Freed the port.", "Moved to another."), strict=True):
        store.turn(session, "Start it.", failed("npm start", "Error: listen EADDRINUSE :::3000"), fix)
    store.fork(sessions[0])
    sync(export_only=True)
    assert sorted((hit.kind, len(hit.also_in)) for hit in find("EADDRINUSE")) == [("error", 0), ("error", 1)]


def test_a_huge_paste_is_found_by_its_words(store):
    log = "\n".join(
        f"2026-03-08T10:00:{n % 60:02}Z INFO worker={n % 7} request=req{n:05}x took {n}ms"
        for n in range(3000)
    )
    store.talk(f"What is wrong here?\n{log}", "Nothing.")
    sync(export_only=True)
    (hit,) = found_with("req01500x")
    assert (hit.kind, hit.turn) == ("paste", 1)
    assert len(hit.text) <= 800


def test_filters_apply_before_the_cut(store, home):
    for number in range(110):
        store.talk(
            f"Rounding tax {number}?", f"Round tax once, case {number * 7919}.", directory="/work/crowd"
        )
    store.clock += 30 * DAY
    start, session = store.clock, store.session(directory="/work/Shop-API")
    store.turn(
        session, "And levies?", "Duties are truncated.", tool("edit", filePath="/work/Shop-API/db/a.sql")
    )
    store.clock += 30 * DAY
    store.talk("Rounding tax later?", "Round tax once.", directory="/work/crowd")
    sync()
    for filters in (
        {"projects": ["/work/Shop-API"]},
        {"projects": ["shop api"]},
        {"wing": "Shop-API"},
        {"sessions": [session]},
        {"since": start, "until": start + DAY},
        *({"file": file} for file in ("a.sql", "db", "/work/Shop-API/db/", "*.sql", "db/**/*.sql")),
    ):
        # It shares no word with the query, so only the palace can propose it.
        assert {hit.session for hit in find("rounding tax", **filters)} == {session}, filters
    assert find("rounding tax", wing="other") == find("rounding tax", file="b.sql") == []
    assert session not in {hit.session for hit in find("levies", not_session=session)}


def test_a_dot_is_the_repository_that_one_is_in(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "src").mkdir()
    assert project_filter(".", str(tmp_path / "src")) == [str(tmp_path)]
    assert project_filter("src", str(tmp_path)) == ["src", str(tmp_path / "src")]
    assert project_filter("shop", str(tmp_path)) == ["shop"]


def test_copies_fold_into_one_hit(store):
    words = " ".join(f"step{number}" for number in range(40))
    session = store.talk("How do we deploy?", f"Deploy so: {words}")
    fork, similar = store.fork(session), store.talk("How do we deploy?", f"Deploy so: {words} done")
    sync()
    (hit,) = find("deploy")
    assert {hit.session, *hit.also_in} == {session, fork, similar}
    assert [hit.session for hit in find("deploy", sessions=[fork])] == [fork]
    assert [hit.session for hit in find("deploy", not_session=fork)] == [similar]


def test_what_others_filed_is_found_masked_and_cut_to_size(store):
    store.talk("Hello.", "Hello.")
    sync()
    token = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
    notes = {
        "note": ("We deploy on Fridays.", {"wing": "shop_api", "filed_at": "2026-05-01T10:00:00"}),
        "mined": (f"{'Some filler. ' * 200} zeta_flag=1 {token}", {"wing": "w", "source_file": "/w/.env"}),
        "far": (
            "Use the blue cluster.",
            {"wing": "shop_api", "source_file": "opencode://ses_far", "title": "Far"},
        ),
    }
    texts, metadatas = zip(*notes.values(), strict=True)
    collection().add(ids=list(notes), documents=list(texts), metadatas=list(metadatas))
    hit = find("which weekday do we release", projects=["/work/shop-api"], since=1)[0]
    assert (hit.drawer, hit.kind, hit.session, hit.date[:10]) == ("note", "other", "", "2026-05-01")
    hit = find("zeta_flag")[0]
    assert hit.exact and "zeta_flag=1 [masked:" in hit.text and len(hit.text) <= 800
    hit = find("blue cluster")[0]
    assert (hit.session, hit.turn, hit.title) == ("ses_far", None, "Far")


@pytest.mark.parametrize("cause", ["setting", "offline"])
def test_it_works_without_the_reranker(store, home, monkeypatch, cause):
    def offline(*_):
        raise Failure("Cannot download it.")

    store.talk("Which port?", "Port 8080.")
    store.talk("Which host?", "The one on that port.")
    sync(export_only=True)
    if cause == "setting":
        home.configure(rerank=False)
    else:
        monkeypatch.setattr(reranker, "scores", offline)
    hits = find("port 8080", rerank=20, notes=(notes := []))
    assert [hit.logit for hit in hits] == [None, None]
    assert sum("not reranked" in note for note in notes) == 1


def test_a_time_in_the_question_favours_what_was_said_then(store):
    def first(query):
        return find(query, rerank=20)[0].session

    march = store.talk("Why did the deploy fail?", "The disk of the build server was full.")
    store.clock += 90 * DAY
    later = store.talk("Why did the deploy fail?", "The deploy failed because a certificate had expired.")
    day = dates.local(store.clock)
    sync()
    assert first("why did the deploy fail") == later
    assert first("why did the deploy fail in March 2026") == march
    assert first(f"why did the deploy fail on {day.day} {day:%B}, 2026?") == later
    assert first("when had a certificate expired in March 2026") == later
    assert first("why did the deploy fail on February 31") == later


def test_only_the_persons_own_dates_name_a_time():
    for query in ("the bug from yesterday", "we fixed it two weeks ago", "on the 3rd of June", "last Friday"):
        start, end = period_in(query)
        assert start <= end <= dates.now() + DAY, query
    for query in ("we may retry", "the march of time", "many days ago", "Why?\nfailed on 2026-03-09"):
        assert period_in(query) is None, query
