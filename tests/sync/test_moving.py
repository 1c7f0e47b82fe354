"""A new machine, a rebuilt palace, and transcripts from other stores."""

import shlex
import shutil
import sys
from contextlib import closing
from functools import partial

import pytest

import mempalace_source_opencode

from ..helpers.home import Home
from ..helpers.pipeline import collection, having, let_go, sync, texts
from ..helpers.readme import shell_commands
from ..helpers.released import released
from ..helpers.store import Store

EXPORT = "exports/ses_d28bdd462ffe3uTHTmr6I6LdMC.json"


def unrelated_store(home, name="colleague"):
    with closing(Store(home.path / name / ".local/share/opencode", clock=1_700_000_000_000)) as other:
        other.talk("unrelated?", "unrelated.")
    return other.file


@pytest.mark.parametrize("release", ["0.1.0", "this"])
@pytest.mark.parametrize("opencode_has_run", [False, True])
def test_the_data_folder_alone_brings_the_history_to_a_new_home(home, release, opencode_has_run):
    old = Home(home.path.parent / "old home")
    run = partial(released, old) if release == "0.1.0" else old.cli
    with closing(Store(old.store)) as store:
        store.talk("plain?", "plain.", directory=old.path / "api")
        store.talk("excluded?", "excluded.", directory=old.path / "diary")
        pinned, forgotten = store.talk("pinned?", "pinned."), store.talk("forgotten?", "forgotten.")
        store.db.execute("VACUUM INTO ?", [str(backup := old.path / "backup.db")])
    run("export")
    run("sync", "--session", pinned, "--wing", "chosen")
    run("export", unrelated_store(old))
    run("forget", forgotten, "--yes")

    shutil.copytree(old.data, home.data)
    home.configure(exclude_projects=["~/diary"])
    if opencode_has_run:
        with closing(Store(home.store, clock=store.clock)) as store:
            store.talk("new?", "new.", directory=home.path / "api", project="global")
    status = home.json("status")
    assert sum(status["pending"].values()) == 2 + opencode_has_run
    assert [entry["conversations"] for entry in status["not_filed"]] == [1]
    home.cli("sync")
    expected = {"plain": "api", "pinne": "chosen"} | ({"new?\n": "api"} if opencode_has_run else {})
    assert {drawer["text"][2:7]: drawer["wing"] for drawer in home.drawers()} == expected
    home.cli("verify")
    home.cli("sync", backup)
    assert len(home.drawers()) == len(expected)


def test_a_rebuilt_palace_gets_back_an_export_file_that_has_gone(home, store):
    store.talk("own?", "own.")
    elsewhere = home.unpack("v1.19.5", home.path / "elsewhere")
    for_another_palace = next(
        file for file in sorted(elsewhere.glob("exports/*")) if file != elsewhere / EXPORT
    )
    sync()
    sync(elsewhere / EXPORT)
    home.cli("sync", for_another_palace, "--palace", "second")
    before = texts()
    sync(f"{mempalace_source_opencode.__path__[0]}/demo")
    let_go(home.palace)
    for folder in (elsewhere, home.palace, home.state):
        shutil.rmtree(folder)
    sync()
    assert texts() == before


@pytest.mark.parametrize("is_gone", [False, True])
def test_status_and_verify_give_the_command_for_transcripts_that_are_not_filed(home, store, is_gone):
    store.talk("own?", "own.")
    home.cli("export", other := unrelated_store(home, "it's theirs"))
    if is_gone:
        shutil.rmtree(other.parent)
    sync()
    assert not having("unrelated")
    (entry,) = home.json("verify")["not_filed"]
    for command in ("status", "verify"):
        assert f"1 transcript from another store. To file: {entry['command']}" in home.cli(command).stdout
    home.cli(*shlex.split(entry["command"])[1:])
    assert having("unrelated")
    assert home.json("status")["not_filed"] == []


@pytest.mark.skipif(sys.platform != "linux", reason="The page gives Linux's paths.")
def test_the_page_on_backing_up_moving_and_pruning(home, store):
    commands = shell_commands("docs/backup.md")
    home.configure(exclude_titles=["diary"])
    session = store.talk("kept?", "kept.")
    store.turn(session, "deleted?", "deleted.")
    store.talk("excluded?", "excluded.", title="My diary")
    sync()
    collection().upsert(ids=["note"], documents=["A note."], metadatas=[{"wing": "notes"}])
    collection().delete(ids=[having("deleted?")[0]["id"]])
    let_go(home.palace)
    for command in commands[:3]:
        home.run("sh", "-c", command, input="n\n")

    new = Home(home.path.parent / "new home")
    shutil.copy(home.path / "memory.tar", new.path)
    shutil.copytree(home.store, new.store)
    *_, verdict = (new.run("sh", "-c", command).stdout for command in commands[3:])
    assert verdict.endswith("agree.\n")
    shutil.rmtree(new.store)
    assert new.json("sync")["embedded"] == 0
    assert sorted(drawer["text"] for drawer in new.drawers()) == ["> kept?\n\nkept.", "A note."]
