"""The palace and the user's wishes decide what a search may show."""

import shutil
from contextlib import contextmanager

from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.index.database import discard
from mempalace_source_opencode.palace.embedding import Embedder
from mempalace_source_opencode.privacy.forget import Target, record
from mempalace_source_opencode.privacy.preview import preview
from mempalace_source_opencode.support.locations import Places

from ..helpers.palace import damage_index, save_index
from ..helpers.pipeline import collection, having, let_go, paragraphs, sync
from ..helpers.released import released
from ..helpers.search import failed, find, found_with
from ..palace.conftest import back_end, postgres  # noqa: F401


@contextmanager
def refusing():
    raise Failure("The palace is still loading.")
    yield


def test_deleted_and_edited_drawers_do_not_come_back(store, back_end):  # noqa: F811
    session = store.talk("One?", paragraphs("part", 3))
    store.turn(session, "Two?", failed("./lonecommand", "Error: loneerror happened"), "The loneanswer.")
    sync()
    words = ["part000", "part001", "lonecommand", "loneerror", "loneanswer"]
    assert all(map(found_with, words))
    collection().delete(ids=[having(word)[0]["id"] for word in ("part000", "loneanswer")])
    collection().update(ids=[having("part001")[0]["id"]], documents=["Now it says newword."])

    def check():
        assert [word for word in words if found_with(word)] == []
        assert [word for word in words if found_with(word, options={"guard": refusing})] == []
        assert found_with("part002")[0].cosine is not None
        assert found_with("newword")[0].turn == 1

    check()
    store.turn(session, "Three?", "Three.")
    sync()
    check()
    discard(Places.of())
    check()


def test_a_moved_drawer_is_in_its_new_wing(store):
    store.talk("Where?", "The movedword.")
    sync()
    collection().update(ids=[having("movedword")[0]["id"]], metadatas=[{"wing": "archive"}])
    assert [(hit.wing, hit.turn) for hit in find("movedword", wing="archive")] == [("archive", 1)]
    assert find("movedword", wing="shop_api") == []


def test_the_excluded_and_forgotten_are_gone_before_any_sync(store, home):
    store.talk("One?", "The sharedword of a client.", directory="/work/client")
    store.talk("Two?", "The sharedword in private.", title="Diary")
    forgotten, kept = (
        store.talk("Three?", "A sharedword to forget."),
        store.talk("Four?", "A sharedword to keep."),
    )
    store.fork(forgotten)
    sync()
    home.configure(exclude_projects=["client"], exclude_titles=["diary"])
    record(Places.of(), preview(Places.of(), Target(sessions=[forgotten]), [str(home.store)]))
    assert [(hit.session, hit.also_in) for hit in find("sharedword")] == [(kept, [])]


def test_words_alone_find_it_without_a_palace_or_its_vectors(store, home):
    def by_words(why, **options):
        (hit,) = find("integer cents", notes=(notes := []), options=options)
        assert (hit.turn, hit.cosine) == (1, None)
        assert why in notes[0]

    store.talk("Prices?", "We keep integer cents.")
    store.talk("Colours?", "Blue.")
    sync(export_only=True)
    by_words("No palace")
    assert not home.palace.exists()
    sync()
    by_words("still loading", guard=refusing)
    save_index(home.palace)
    damage_index(home.palace, "drift")
    by_words("verify --repair")
    let_go(home.palace)
    shutil.rmtree(home.palace)
    by_words("No palace")


def test_a_remote_embedder_is_sent_no_secret(store, monkeypatch):
    store.talk("Hello.", "Hello.")
    sync()
    sent = []
    monkeypatch.setattr(Embedder, "is_remote", True)
    monkeypatch.setattr(Embedder, "embed_query", lambda _, text: sent.append(text) or [1.0] * 384)
    find("where is ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8")
    assert sent == ["where is"]


def test_what_an_earlier_release_filed_is_found_before_any_sync(store, home):
    store.talk("One?", "The keptword.")
    store.talk("Two?", "The goneword.")
    released(home, "sync")
    collection().delete(ids=[having("goneword")[0]["id"]])
    assert found_with("keptword")[0].turn == 1
    assert not found_with("goneword")


def test_a_turn_that_forks_share_is_shown_in_the_original(store):
    session = store.talk("How do we deploy?", "With the zorbdeploy script.")
    forks = [store.fork(session) for _ in range(2)]
    sync()
    for query in ("zorbdeploy", "how do we deploy"):
        assert [(hit.session, hit.also_in) for hit in find(query)] == [(session, sorted(forks))]
