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

# MemPalace's server takes over the process that it runs in, so each of these gets its own.
SERVICES = """
import os, sys, threading, time
from pathlib import Path
from unittest import mock
from mempalace_source_opencode.live.worker import capture
from mempalace_source_opencode.live.ipc import pending
from mempalace_source_opencode.live.ipc.installation import Installation
from mempalace_source_opencode.live.ipc.messages import Capture, Recall, Window
from mempalace_source_opencode.live.worker.services import Services
from mempalace_source_opencode.palace import identity, private
from mempalace_source_opencode.models import minilm

record, store, session = sys.argv[1:]
installation = Installation.load(Path(record))
services = Services(installation)
for thread in threading.enumerate():
    if "_get_ready" in thread.name:
        thread.join()
turn = Capture(session, wait=True, window=Window((store,)))
pending.add(installation, turn)
"""
FIRST_PROMPT_AND_TURN = """
loaded = set(sys.modules)
with mock.patch.object(minilm, "Encoder", wraps=minilm.Encoder) as load_model:
    for prompt in ("Where do invoices go?", "Where do invoices go? " * 9):
        services.answer(Recall("ses_new", os.getcwd(), deadline=0, prompt=prompt))
    assert "up to date" in services.answer(turn).text
assert not load_model.called
late = [name for name in sys.modules.keys() - loaded if name.startswith("mempalace.")]
assert "sqlalchemy" in loaded and not late, late
"""
TRIES_AT_A_HELD_PALACE = """
identity.advance_mark(installation.places.palace)
with (
    mock.patch.object(private.McpServer, "reopen") as reopen,
    mock.patch.object(capture, "WAIT_SECONDS", 0),
    mock.patch.object(capture, "palace_lock", wraps=capture.palace_lock) as tries,
):
    services.capturer.wake()
    while tries.call_count < 3:
        time.sleep(0.1)
assert reopen.call_count == 1, reopen.call_count
"""
WRITE_DURING_A_RECALL = """
from mempalace_source_opencode.live.recall import recaller as recall
real = recall.briefing
def after_a_write(palace, *arguments):
    os.utime(Path(palace, "chroma.sqlite3"), (time.time() + 5,) * 2)
    return real(palace, *arguments)
with mock.patch.object(recall, "briefing", after_a_write):
    assert services.answer(Recall("ses_new", os.getcwd(), deadline=0, prompt="Where do invoices go?")).briefing
"""


@pytest.fixture
def session(live, store):
    """An old conversation that is not filed yet."""
    store.talk("An earlier question", "An answer.")
    live.set_up()
    return store.talk("Where do the invoices go? " * 9, "To quartzledger.")


def with_services(live, session, script):
    arguments = (live.installation.record, live.home.store, session)
    live.home.run(sys.executable, "-c", SERVICES + script, *arguments, timeout=120)


def test_the_first_prompt_and_turn_find_everything_loaded(live, session):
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
