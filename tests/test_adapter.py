"""RFC 002, and the host's command line."""

import shlex

import pytest
from mempalace.sources import (
    AdapterClosedError,
    DrawerRecord,
    PalaceContext,
    SourceNotFoundError,
    SourceRef,
    get_adapter_class,
)
from mempalace.sources.transforms import RESERVED_TRANSFORMATIONS

from .helpers.pipeline import collection, having, paragraphs, texts

MINE = ("mempalace", "mine", "--source", "opencode")
UNIVERSAL = {
    *("wing", "room", "hall", "entities", "source_file", "chunk_index", "filed_at", "added_by"),
    *("adapter_name", "adapter_version", "privacy_class", "ingest_mode"),
}


def ingest(home, path):
    context = PalaceContext(collection(), None, str(home.palace))
    return list(get_adapter_class("opencode")().ingest(source=SourceRef(str(path)), palace=context))


def test_records_follow_the_declared_schema(home):
    records = ingest(home, home.unpack("v2.2.5"))
    fields = get_adapter_class("opencode")().describe_schema().fields
    assert sorted(record.content for record in records) == texts()
    for record in records:
        assert isinstance(record, DrawerRecord)
        assert record.metadata.keys() == UNIVERSAL | fields.keys()
        assert record.route_hint.wing == record.metadata["wing"]
        for name, spec in fields.items():
            assert type(record.metadata[name]) is (int if spec.type == "int" else str)


def test_content_is_the_source_under_the_declared_transformations(home, store):
    prompt, reply = "Why  two spaces?\r\n\tAnd a tab\0?", paragraphs("part", 3)
    store.talk(prompt, reply)
    pieces = [record.content for record in ingest(home, home.store)]
    source = f"> {prompt}\n\n{reply}".replace("\0", "\ufffd")
    assert all(piece in source for piece in pieces)
    assert "".join(pieces).replace("\n", "").replace(" ", "") == source.replace("\n", "").replace(" ", "")
    declared = get_adapter_class("opencode").declared_transformations
    assert declared - RESERVED_TRANSFORMATIONS.keys() == {"opencode.mask_secrets"}


def test_typed_errors_and_close(home, store):
    with pytest.raises(SourceNotFoundError, match="does not exist"):
        ingest(home, home.path / "nowhere")
    store.talk("one", "two")
    adapter = get_adapter_class("opencode")()
    assert adapter.source_summary(source=SourceRef(str(home.path))).item_count == 1
    adapter.close()
    with pytest.raises(AdapterClosedError):
        adapter.ingest(source=SourceRef(str(home.path)), palace=None)


def test_a_folder_means_its_projects_and_a_database_its_store(home, store):
    for name in ("api", "api-old"):
        (home.path / "work" / name).mkdir(parents=True)
        store.talk(f"in {name}.", "ok", directory=home.path / "work" / name / "src")
    home.run(*MINE, "work/api")
    assert texts() == ["> in api.\n\nok"]
    home.run(*MINE, home.unpack("v1.2.27", home.path / "other") / "opencode.db")
    assert having("alderold", home.drawers())
    assert not having("api-old", home.drawers())


@pytest.mark.parametrize("door", [(*MINE, "~"), ("mempalace-opencode", "sync")])
def test_a_dry_run_writes_nothing_and_foretells_the_count(home, door):
    home.unpack("v1.19.5")
    rehearsed = home.run(*door, "--dry-run").stdout
    assert not any(path.exists() for path in (home.data, home.state, home.palace))
    assert rehearsed.replace("Would file", "Filed").replace("would be ", "") == home.run(*door).stdout


@pytest.mark.parametrize("option", [("--wing", "my wing"), ("--limit=1",), ("--win", "x")])
def test_options_that_the_host_drops_are_refused_with_a_command_that_works(home, store, option):
    store.talk("one", "two")
    (line,) = home.run(*MINE, "~", *option, code=2).stderr.splitlines()
    assert not home.transcripts.exists()
    home.run(*shlex.split(line.partition("Run: ")[2]))
    assert texts() == ["> one\n\ntwo"]


@pytest.mark.parametrize(("path", "cause"), [("nowhere", "does not exist"), ("~", "No OpenCode history")])
def test_a_mistake_is_one_line(home, path, cause):
    (line,) = home.run(*MINE, path, code=1).stderr.splitlines()
    assert cause in line


def test_the_hosts_daemon_runs_it(home, store):
    store.talk("one", "two")
    try:
        home.run(*MINE, "~", "--daemon")
    finally:
        home.run("mempalace", "daemon", "stop")
    assert texts() == ["> one\n\ntwo"]
