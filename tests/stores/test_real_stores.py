"""Stores that real OpenCode releases wrote, through both doors."""

import hashlib
import json
import re
import shutil
import stat

import pytest

from ..helpers.home import ROOT, WINDOWS
from ..helpers.pipeline import assert_as_expected, drawers, having, sync, texts

STORES = sorted(file.name.removesuffix(".tar.gz") for file in (ROOT / "fixtures/stores").glob("*.tar.gz"))


def checksums(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.stat().st_size)
    return {
        file: hashlib.sha256(file.read_bytes()).digest() for file in files if not file.name.endswith("-shm")
    }


@pytest.mark.parametrize("name", STORES)
def test_sync_meets_the_stores_expectations_and_leaves_its_bytes(home, name):
    store = home.unpack(name)
    before = checksums(store)
    first = home.json("sync")
    found = drawers()
    assert_as_expected(store, found)
    assert first["drawers_written"] == len(found)
    assert not [kind for kind in first["parts_left_out"] if "unknown" in kind]
    again = sync(limit=1000)
    assert (again.transcripts_written, again.conversations) == (0, 0)
    assert checksums(store) == before


@pytest.mark.parametrize("name", STORES)
def test_mine_meets_the_stores_expectations_and_counts_truly(home, name):
    store = home.unpack(name)
    output = home.run("mempalace", "mine", "--source", "opencode", home.path).stdout
    found = drawers()
    assert_as_expected(store, found)
    assert f": {len(found)} drawer(s) written" in output
    assert sync().conversations == 0


@pytest.mark.parametrize("name", ["v1.19.5", "v2.2.5", "v1.2.27", "v1.1.65-json"])
def test_exports_give_the_drawers_that_their_store_does(home, name):
    store = home.unpack(name)
    sync(store / "exports")
    from_exports = texts()
    sync()
    assert_as_expected(store, drawers())
    # OpenCode exports no messages of a conversation held through the /api routes.
    assert [text for text in texts() if "sorrel" not in text] == from_exports


def test_wings_follow_repositories(home):
    home.unpack("v1.19.5")
    sync()
    wings = {
        "amberfox": "shop_api",
        "nutmegtree": "shop_api",
        "olivesubdir": "shop_api",
        "quinoamoved": "shop_api",
        "minttwin": "acme_shop_api",
        "parsleyplain": "notes",
        "radishlate": "late_git",
    }
    assert {word: having(word)[0]["wing"] for word in wings} == wings


def test_search_and_wake_up_use_the_exchanges_own_date(home):
    home.unpack("v1.19.5")
    sync()
    old = home.run("mempalace", "search", "what does this do", "--wing", "shop_api", "--before", "2026-06-01")
    assert "vetchimport" in old.stdout
    assert len(re.findall("Source:", old.stdout)) == 1
    recent = home.run("mempalace", "wake-up", "--wing", "shop_api").stdout
    assert "tansykilled" in recent
    assert "vetchimport" not in recent


def test_a_drawer_says_where_it_came_from(home):
    home.unpack("v2.2.5")
    sync()
    (drawer,) = having("dunelark")
    assert drawer["text"].startswith("> Make the cart total")
    assert drawer["text"].endswith("Changed: src/cart.py, test_cart.py\nRan: ls src && echo bashoutopal")
    assert drawer["source_file"] == f"opencode://{drawer['session_id']}"
    assert (drawer["directory"], drawer["model"]) == ("/home/dev/projects/shop-api", "mock/coder")
    assert drawer["files_changed"] == "src/cart.py;test_cart.py"
    assert drawer["filed_at"] == drawer["authored_at"] < drawer["imported_at"]
    assert "src/cart.py" in drawer["entities"].split(";")


def test_migration_to_2x_duplicates_and_revives_nothing(home):
    home.unpack("v1.19.5")
    sync()
    before = texts()
    shutil.rmtree(home.store)
    home.unpack("v1.19.5-then-2.2.5-then-1.19.5")
    report = sync()
    assert [text for text in texts() if not re.search("kapok|linden", text)] == before
    assert report.embedded == 4


def test_files_are_private_and_the_host_can_mine_them(home):
    home.unpack("v1.19.5")
    home.cli("export")
    assert not home.palace.exists()
    for path in [home.data, *home.data.rglob("*"), home.state, *home.state.rglob("*")]:
        assert WINDOWS or stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    home.run("mempalace", "mine", home.transcripts, "--mode", "convos")
    assert all("amberreply" in drawer["text"] for drawer in having("amberfox"))
    assert having("> Keep the net amount unrounded.")[0]["text"].startswith("> How do we round VAT")


def shape(value, named_by_data=False):
    if not isinstance(value, dict):
        return type(value).__name__
    if named_by_data:
        return shape(next(iter(value.values())))
    return {key: shape(item, key in ("exported", "filed", "fingerprints")) for key, item in value.items()}


def test_the_example_state_has_the_shape_of_a_real_one(home, store):
    store.talk("Why cents?", "Floats drift.")
    sync()
    real = json.loads(next(home.state.rglob("sync_state.json")).read_text("utf-8"))
    assert shape(json.loads((ROOT / "sync_state.example.json").read_text("utf-8"))) == shape(real)
