"""Masking, forgetting, and the commands that show what happened."""

import json
import shlex
import shutil

import pytest

from mempalace_source_opencode.support import dates
from mempalace_source_opencode.sync import sharing

from ..helpers.pipeline import collection, drawers, having, let_go, sync, texts
from ..helpers.readme import shell_commands
from ..helpers.store import tool

TOKEN = "ghp_" + "A1b2C3d4E5f6" * 3


def written_anywhere(home, word, *folders):
    files = [
        file for folder in folders or (home.data, home.state) for file in folder.rglob("*") if file.is_file()
    ]
    return [file for file in files if word.encode() in file.read_bytes()]


def test_secrets_are_masked_before_anything_is_written(home, store):
    session = store.session(title=f"Rotate {TOKEN}")
    command = tool("bash", command=f"{'echo padding; ' * 10}echo {TOKEN}")
    store.turn(session, f"Use {TOKEN} <private>my diagnosis", command, f"Using {TOKEN}.")
    report = sync()
    assert report.masked.keys() == {"github-token", "private"}
    for word in (TOKEN[:12], "diagnosis"):
        assert written_anywhere(home, word, home.data, home.state, home.palace) == []
    assert having("Using [masked:github-token].")
    store.turn(session, "Thanks.", "Welcome.")
    assert sync().masked == {}


def test_a_secret_that_is_repeated_or_asked_for_is_masked_everywhere(home, store):
    session = store.session(title="Set Xk9vTq2mLp7w")
    store.turn(
        session, "Use DB_PASSWORD=Xk9vTq2mLp7w", "I set it to `Xk9vTq2mLp7w`. What is the admin password?"
    )
    store.turn(
        session, "Qw7!rt5zzP", tool("bash", command="./login Qw7!rt5zzP"), "Which commit broke the token?"
    )
    store.turn(session, "9fceb02d", "Found. PGPASSWORD=postgres is the default of postgres.")
    store.turn(session, "The gate opens with <private>it is 77north9gate</private>", "So 77north9gate it is.")
    sync()
    for secret in ("Xk9vTq2mLp7w", "Qw7!rt5zzP", "77north9gate"):
        assert written_anywhere(home, secret, home.data, home.state, home.palace) == []
    assert "default of postgres" in having("9fceb02d")[0]["text"]


@pytest.mark.parametrize("words", ["my sister has gout", "у сестры подагра", "sunflower"])
def test_private_text_that_the_model_repeats_is_masked_too(home, store, words):
    store.talk(f"Note: <private>{words}.</private> Go on.", f"Since {words}, rest.", title=f"About {words}")
    sync()
    assert home.files_with(words) == []
    assert having("Since [masked:private], rest.")


def test_forget_names_another_palace_that_has_the_conversation(home, store):
    session = store.talk("one", "two")
    home.cli("sync", "--palace", "second")
    told = home.cli("forget", session, "--yes").stderr
    assert "/work/shop-api" in told
    assert f"The palace {home.path / 'second'} has it too" in told
    home.cli("sync", "--palace", "second")
    assert home.drawers(home.path / "second") == []


def test_new_rules_reach_what_is_filed_even_without_its_store(home, store):
    store.talk("The code name is falcon-77.", "Noted.", title="falcon-77")
    sync()
    shutil.rmtree(home.store)
    home.configure(redact_patterns=[r"falcon-\d+"])
    sync()
    assert "falcon" not in json.dumps(drawers())
    assert written_anywhere(home, "falcon") == []


def test_allowing_a_value_brings_it_back(home, store):
    store.talk(f"Use {TOKEN}", "ok")
    sync()
    for settings in ({"redact_allow": [TOKEN]}, {}, {"redact": "off"}):
        home.configure(**settings)
        sync()
        assert (len(texts()), len(having(TOKEN))) == (1, bool(settings))


def test_injected_memory_is_not_filed_and_the_words_beside_it_are(store):
    session = store.session()
    store.message(session, "user", "<mempalace-recall>\nold news\n</mempalace-recall>", "My own words.")
    sync()
    assert texts() == ["> My own words."]


@pytest.fixture
def two(store):
    sessions = (
        store.talk("secret plan?", "secret plan.", title="Secret title"),
        store.talk("other?", "other."),
    )
    sync()
    return sessions


def test_forgetting_lasts_through_growth_forks_lost_state_and_a_new_palace(home, store, two):
    session = two[0]
    store.event(fork := store.fork(session), title="A fork")
    store.turn(fork, "fork's own?", "yes.")
    sync()
    collection().upsert(
        ids=["theirs"],
        documents=["a note"],
        metadatas=[{"source_file": f"opencode://{session}", "wing": "w"}],
    )
    let_go(home.palace)
    assert "Secret title" in home.cli("forget", f"opencode://{session}", input="y\n").stderr
    assert texts() == ["> fork's own?\n\nyes.", "> other?\n\nother.", "a note"]
    assert written_anywhere(home, "ecret") == []

    store.turn(session, "more secrets?", "more secrets.")
    store.event(store.fork(session), title="A later fork")
    sync()
    let_go(home.palace)
    for folder in (home.state, home.palace):
        shutil.rmtree(folder)
    sync()
    assert not having("secret")
    assert written_anywhere(home, "ecret") == []

    home.cli("forget", "--undo", session)
    sync()
    assert len(having("secret")) == 2


def test_forgetting_a_fork_leaves_the_original_whole(home, store, two):
    store.turn(fork := store.fork(two[0]), "fork's own?", "yes.")
    sync()
    home.cli("forget", fork, "--yes")
    sync()
    assert texts() == ["> other?\n\nother.", "> secret plan?\n\nsecret plan."]


def test_forgetting_by_project_and_by_date(home, store, two):
    store.talk("blog?", "blog.", directory="/work/blog")
    store.clock += 3 * dates.DAY
    store.turn(two[1], "later?", "later.")
    sync()
    home.cli("forget", "--project", "/work/blog", "--yes")
    home.cli("forget", "--before", f"{dates.local(store.clock):%d %b %Y}", "--yes")
    assert texts() == ["> later?\n\nlater."]
    assert [file.stem for file in home.transcripts.iterdir()] == [two[1]]
    store.talk("blog again?", "no.", directory="/work/blog")
    store.turn(two[0], "resumed?", "resumed.")
    sync()
    assert texts() == ["> later?\n\nlater.", "> resumed?\n\nresumed."]
    assert home.json("forget", "--list")["projects"] == ["/work/blog"]


@pytest.mark.parametrize(("answer", "code"), [("n\n", 1), ("", 2)])
def test_forget_does_nothing_without_a_yes(home, two, answer, code):
    home.cli("forget", two[0], input=answer, code=code)
    assert (len(texts()), (home.data / "forgotten.json").exists()) == (2, False)


def test_a_damaged_forget_list_stops_the_sync(home, two):
    home.cli("forget", two[0], "--yes")
    (home.data / "forgotten.json").write_text('{"sessions": {')
    assert "forgotten.json" in home.cli("sync", code=1).stderr
    assert not having("secret")


def kinds(home, code=1):
    return sorted({difference["kind"] for difference in home.json("verify", code=code)["differences"]})


def test_verify_finds_and_mends_damage_to_stores_and_transcripts(home, store, two):
    third = store.talk("third?", "third.")
    sync()
    assert kinds(home, code=0) == []
    # Behind the back of every change detector.
    store.db.execute(
        "UPDATE part SET data = replace(data, 'third.', 'changed.') WHERE session_id = ?", [third]
    )
    (home.transcripts / f"{two[0]}.md").write_bytes(b"\0" * 99)
    (home.transcripts / f"{two[1]}.md").unlink()
    assert {"transcript differs", "transcript missing", "drawer stale"} <= {*kinds(home)}
    home.cli("verify", "--repair")
    assert texts() == ["> other?\n\nother.", "> secret plan?\n\nsecret plan.", "> third?\n\nchanged."]


def test_verify_finds_and_mends_damage_to_the_palace(home, store, two):
    store.talk("third?", "third.")
    sync()
    original = texts()
    gone, altered, redated = (having(word)[0]["id"] for word in ("secret", "other", "third"))
    collection().delete(ids=[gone])
    collection().update(ids=[altered], documents=["garbage"])
    collection().update(ids=[redated], metadatas=[{"filed_at": "1999-01-01"}])
    assert kinds(home) == ["drawer missing", "drawer's details differ", "drawer's text altered"]
    assert "secret plan?" in home.cli("verify", "--repair", input="y\n").stderr
    assert texts() == original

    collection().delete(ids=[gone])
    home.cli("verify", "--repair", input="n\n")
    shutil.rmtree(home.state)
    assert json.loads(home.cli("verify", "--repair", "--yes", "--json").stdout)["deleted_by_user"] == 1
    assert not having("secret")


@pytest.mark.parametrize("others_fail", [False, True])
def test_a_verify_shared_among_processes_equals_a_plain_one(home, store, monkeypatch, others_fail):
    sessions = [store.talk(f"q{number}?", "ok") for number in range(8)]
    store.fork(sessions[0])
    sync()
    collection().delete(ids=[having(word)[0]["id"] for word in ("q1?", "q2?", "q3?")])
    for session in sessions[4:7]:
        store.turn(session, "more?", "more.")

    def findings():
        found = home.json("verify", code=1)
        return found | {"differences": sorted(map(str, found["differences"]))}

    plain = findings()
    assert len(plain["differences"]) == 9
    monkeypatch.setattr(sharing, "process_count", lambda conversations: 2)
    if others_fail:
        monkeypatch.setattr(sharing, "_result", lambda *_: None)
    assert findings() == plain


def test_status_counts_with_reasons(home, store, two):
    store.talk("child", "ok", parent=two[0])
    store.session()
    sync()
    store.turn(two[0], "new?", "new.")
    status = home.json("status")
    assert status["stores"] == [{"path": str(store.file), "layout": "1.x", "conversations": 4}]
    assert (status["filed"], status["pending"]) == (1, {"new or changed in OpenCode": 1})
    assert status["left_out"] == {"started by an agent": 1, "empty": 1}
    assert status["last_success"] is not None
    assert status["last_error"] is status["holder"] is None
    home.cli("export")
    assert home.json("status")["pending"] == {"not yet in the palace": 1}


def test_status_recognises_other_tools_drawers(home, store):
    ours = store.talk("one", "two", id="ses_abc123")
    sync()
    sources = {
        "/tmp/oc-sessions/shop/sync_title_ses_abc_0123456789ab.txt": ("opencode-mempalace-persistence", True),
        f"/tmp/opencode-mempalace-x1/{ours}.md": ("opencode-plugin-mempalace", True),
        "C:\\out\\ses_unknown.md": ("opencode-mempalacebackfill", False),
        f"/u/sessions/{ours}.txt": ("the autosave template", True),
        f"opencode:///u/opencode.db#session={ours}": ("MemPalace pull request 1484", True),
    }
    for source in [*sources, "/project/README.md"]:
        metadata = {"source_file": source, "chunk_index": 0, "wing": "w"}
        collection().upsert(ids=[source], documents=[f"# T\nSession: {ours}\n"], metadatas=[metadata])
    found = home.json("status")["other_tools"]
    assert {source["source_file"]: (source["tool"], source["fully_filed"]) for source in found} == sources

    (documented_removal,) = shell_commands("docs/other-tools.md")
    if not shutil.which("jq"):
        pytest.skip("The documented removal needs jq.")
    home.run("sh", "-c", documented_removal)
    left = {drawer["source_file"] for drawer in home.drawers()}
    assert left == {"C:\\out\\ses_unknown.md", "/project/README.md", f"opencode://{ours}"}


def test_sessions_filters_and_show_reopens(home):
    home.unpack("v1.19.5")
    home.cli("export")

    def titles(*filters):
        return [session["title"] for session in home.json("sessions", *filters)]

    for path in ("cart.py", "./src/cart.py", "/home/dev/projects/shop-api/src/cart.py"):
        assert "Add quantity to cart total" in titles("--file", path)
    assert titles("--file", "art.py") == []
    assert len(titles("--title", "INTEGER cents")) == 2
    assert len(titles("--project", "/home/dev/clients")) == len(titles("--until", "June 2026")) == 1
    shown = home.cli("show", "ses_d28bdd462").stdout
    assert "\n> Keep the net amount unrounded." in shown
    assert "<!--" not in shown
    assert shown.endswith("opencode /home/dev/projects/shop-api --session ses_d28bdd462ffe3uTHTmr6I6LdMC\n")


def test_stored_text_cannot_drive_the_terminal_or_the_shell(home, store):
    hostile = "\x1b]0;x\x07\x9b2J\r"
    session = store.talk(hostile, hostile, title=hostile, directory=f"/w/$(id) '{hostile}")
    for command in (
        ["sync"],
        ["sessions"],
        ["show", session],
        ["show", session, "--json"],
        ["forget", session, "-y"],
    ):
        if command[0] == "forget":
            assert shlex.split(home.json("show", session)["reopen"])[1] == f"/w/$(id) '{hostile}"
        done = home.cli(*command)
        assert not set("\x1b\x07\x9b") & set(done.stdout + done.stderr)
