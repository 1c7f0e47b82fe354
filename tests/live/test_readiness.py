"""What the worker loads ahead of time, and what it spares itself while the palace is held."""

import subprocess
import sys
import time
from contextlib import nullcontext
from unittest import mock

import pytest
from mempalace.server_registry import read_live_serverinfo

from mempalace_source_opencode.live.ipc import pending
from mempalace_source_opencode.live.ipc.messages import Capture, Window
from mempalace_source_opencode.live.worker import capture

from ..helpers.processes import until
from .test_worker import NOTE, hold_palace

# What is loaded belongs to a process, so each of these gets its own.
SERVICES = """
import os, sys, time
from pathlib import Path
from unittest import mock
from mempalace_source_opencode.live.ipc import pending
from mempalace_source_opencode.live.ipc.installation import Installation
from mempalace_source_opencode.live.ipc.messages import Call, Capture, Recall, Window
from mempalace_source_opencode.live.worker import capture, services as module

record, store, session = sys.argv[1:]
installation = Installation.load(Path(record))
window = Window((store,))
services = module.Services(installation)
prompt = Recall("ses_new", "shop", deadline=time.time() * 1000 + 600_000, window=window)
prompt.prompt = "Where do the refunds go?"
prompt.directory = os.path.abspath(prompt.directory)
turn = Capture(session, wait=True, window=window)
"""
FIRST_PROMPT_AND_TURN = """
from mempalace_source_opencode.live.recall import finding
with mock.patch.object(finding, "relevances", wraps=finding.relevances) as judged:
    first = services.answer(prompt)
assert judged.call_args.args[0][0].cosine > 0.5, judged.call_args
assert "topazweek" in first.text and "topazweek" in first.briefing, first

from mempalace_source_opencode.models import minilm, reranker
loaded = set(sys.modules)
pending.add(installation, turn)
with (
    mock.patch.object(minilm, "Encoder") as embedder,
    mock.patch.object(reranker, "Encoder") as second_reranker,
    mock.patch.object(minilm, "embed", wraps=minilm.embed) as embed,
):
    assert "up to date" in services.answer(turn).text
    assert all("invoices" in text for call in embed.call_args_list for text in call.args[0]), embed.mock_calls
    search = Call("ses_new", prompt.directory, "mempalace_search", {"query": "invoices"}, window=window)
    assert "quartzledger" in services.answer(search).text
    prompt.session = "ses_next"
    assert "topazweek" in services.answer(prompt).text
assert not (embedder.called or second_reranker.called)
late = [name for name in sys.modules.keys() - loaded if name.startswith("mempalace.")]
assert "sqlalchemy" in loaded and not late, late
assert "mempalace.mcp_server" not in sys.modules
"""
TRIES_AT_A_HELD_PALACE = """
from mempalace_source_opencode.palace import identity
services.drain()
pending.add(installation, turn)
identity.advance_revision(installation.places.palace)
with (
    mock.patch.object(services._palace, "_reopen") as reopen,
    mock.patch.object(capture, "WAIT_SECONDS", 0),
    mock.patch.object(services.capturer, "_pause", wraps=services.capturer._pause) as tries,
):
    services.capturer.wake()
    while tries.call_count < 3:
        time.sleep(0.1)
assert reopen.call_count == 1, reopen.call_count
"""
WRITE_DURING_A_RECALL = """
from mempalace_source_opencode.live.recall import recaller as recall
services.drain()
real = recall.briefing
def after_a_write(*arguments):
    os.utime(Path(installation.places.palace, "chroma.sqlite3"), (time.time() + 5,) * 2)
    return real(*arguments)
with mock.patch.object(recall, "briefing", after_a_write):
    assert "topazweek" in services.answer(prompt).text
"""


@pytest.fixture
def session(live, store):
    """An old conversation that is not filed yet."""
    store.talk("Where do the refunds go?", "Refunds go to the topazweek account.", directory=live.project())
    live.set_up()
    return store.talk("Where do the invoices go? " * 9, "To quartzledger.", directory=live.project())


def with_services(live, session, script):
    arguments = (live.installation.record, live.home.store, session)
    live.home.run(sys.executable, "-c", SERVICES + script, *arguments, timeout=120)


def test_the_first_prompt_is_searched_by_meaning_and_what_follows_finds_everything_loaded(live, session):
    with_services(live, session, FIRST_PROMPT_AND_TURN)


def test_recall_survives_another_process_writing_meanwhile(live, session):
    with_services(live, session, WRITE_DURING_A_RECALL)


def test_waiting_for_the_palace_leaves_the_index_loaded(live, session):
    holder = hold_palace(live.home)
    with_services(live, session, TRIES_AT_A_HELD_PALACE)
    holder.communicate()


def test_a_hub_is_not_waited_for(live, session, monkeypatch):
    live.home.start("mempalace-mcp", "--transport", "http", "--port", "0", stderr=subprocess.DEVNULL)
    until(lambda: read_live_serverinfo(str(live.home.palace)))
    assert live.agent().call("add_drawer", **NOTE)["success"]
    monkeypatch.setattr(capture, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(capture, "TELL_OF_BUSY_AFTER_SECONDS", -1)
    monkeypatch.setattr(capture, "palace_lock", tries := mock.Mock(wraps=capture.palace_lock))
    pending.add(live.installation, Capture(session, window=Window((str(live.home.store),))))
    capturer = capture.Capturer(live.installation, nullcontext, after_write=lambda: None)
    capturer.start()
    until(lambda: "held by the hub" in capturer.problem)
    time.sleep(0.5)
    capturer.close()
    assert not tries.called
