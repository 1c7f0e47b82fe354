"""Each link of the chain from OpenCode to the palace and back, and the fix for one that is broken."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Literal

import msgspec

from ... import schedule
from ...errors import Busy, Failure, VectorsDamaged
from ...models import reranker
from ...palace.access import open_to_read
from ...palace.embedding import Embedder
from ...palace.hidden import hidden_palace
from ...palace.hub import Hub
from ...palace.identity import palace_exists
from ...palace.lock import palace_lock
from ...palace.vectors import drawers_without_vectors
from ...settings import ENV_PREFIX, load_settings
from ...stores.catalog import Catalog
from ...stores.locations import default_stores
from ...support.environment import carried_environment, whole_environment
from ...support.host_config import config_file
from ...support.locations import Places
from ...support.text import counted
from .. import memory_free, plugin_file
from ..ipc import pending
from ..ipc.client import RUN_DOCTOR, Client
from ..ipc.installation import RUN_SETUP, Installation, record_of
from ..ipc.messages import Answer, Ask, Call, Recall
from ..ipc.problems import NO_PALACE, one_line
from ..ipc.wire import read_address
from .opencode_config import RIVAL_ADVICE, OpenCodeConfig, config_folder
from .steps import installed, plugin_paths

Verdict = Literal["ok", "note", "problem"]
Findings = Iterator[tuple[Verdict, str]]

OLDEST_OPENCODE = (1, 14)
ANSWER_SECONDS = 60
LOCK_SECONDS = 2


class Finding(msgspec.Struct):
    link: str
    verdict: Verdict
    detail: str


def examine(places: Places) -> Iterator[Finding]:
    for check in (_settings, _opencode, _history, _model, _palace, _plugin, _neighbours, _worker, _timer):
        link = check.__name__.lstrip("_")
        try:
            for verdict, detail in check(places):
                yield Finding(link, verdict, detail)
        except (Failure, OSError, subprocess.SubprocessError) as error:
            yield Finding(link, "problem", one_line(str(error)))


def _settings(places: Places) -> Findings:
    if problem := hidden_palace(places.palace):
        raise Failure(problem)
    settings = load_settings()
    yield "ok", str(config_file()) if config_file().exists() else "The defaults."
    for switch in ("recall_at_start", "recall_per_prompt"):
        if not getattr(settings, switch):
            yield "note", f"{switch} is off."


def _opencode(_: Places) -> Findings:
    if not (program := shutil.which("opencode")):
        yield (
            "note",
            "`opencode` is not on the PATH, so its version is unknown. The plugin needs 1.14 or later.",
        )
        return
    printed = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    if not (version := re.search(r"(\d+)\.(\d+)\.\d+", printed.decode(errors="replace"))):
        yield "note", f"{program} does not tell its version. The plugin needs 1.14 or later."
    elif (int(version[1]), int(version[2])) < OLDEST_OPENCODE:
        yield "problem", f"OpenCode {version[0]} cannot load the plugin. Run `opencode upgrade`."
    else:
        yield "ok", version[0]
        if version[1] == "1" and not (config_folder() / "node_modules").exists():
            yield (
                "note",
                "OpenCode 1 runs npm at its first start with a plugin. Offline, set npm_config_offline=true.",
            )


def _history(_: Places) -> Findings:
    stores = " and ".join(default_stores())
    with Catalog(default_stores()) as catalog:
        catalog.scan()
        yield from (("problem", error) for error in catalog.errors)
        if catalog.layers:
            yield "ok", f"{counted(len(catalog.conversations), 'conversation')} in {stores}"
        else:
            yield (
                "note",
                f"None yet in {stores}. If OpenCode keeps it elsewhere, set OPENCODE_DB as it has it.",
            )


def _model(places: Places) -> Findings:
    settings = load_settings()
    embedder = Embedder(settings, places.palace)
    notes = embedder.check()
    yield "ok", f"It gives vectors of {len(embedder.embed(['A check.'])[0])} numbers."
    yield from (("note", note) for note in notes)
    try:
        if settings.rerank:
            reranker.prepare(retry=True)
    except Failure as failure:
        yield "note", one_line(f"Search and recall do without their reranker. {failure}")


def _palace(places: Places) -> Findings:
    if not palace_exists(places.palace):
        raise Failure(NO_PALACE.format(places.palace))
    try:
        open_to_read(places.palace).page(0, None)
        lost = drawers_without_vectors(places.palace)
    except Failure as failure:
        cause = str(failure).splitlines()[0].rstrip(".")
        raise Failure(
            f"{cause}. `mempalace repair-status` says more, and `mempalace repair` mends it."
        ) from failure
    if lost:
        raise VectorsDamaged(len(lost))
    yield "ok", places.palace
    if busy := _lasting_hold(places.palace):
        if Hub.find(places.palace):
            yield "note", "A hub holds it, and new turns are filed through that."
        else:
            yield "note", str(busy)


def _lasting_hold(palace: str) -> Busy | None:
    give_up = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            with palace_lock(palace):
                return None
        except Busy as busy:
            if time.monotonic() > give_up:
                return busy
        time.sleep(0.05)


def _plugin(places: Places) -> Findings:
    installation = Installation.load(record_of(places))
    if not Path(installation.python).exists():
        raise Failure(f"It runs {installation.python}, which is gone. {RUN_SETUP}")
    for path in plugin_paths():
        if not path.exists():
            raise Failure(f"{path} is missing. {RUN_SETUP}")
        if not plugin_file.is_current(installation, path):
            raise Failure(f"{path} is out of date or has been changed. {RUN_SETUP}")
    if installation.places.palace_key != places.palace_key:
        raise Failure(f"It fills {installation.places.palace}, not {places.palace}. {RUN_SETUP}")
    yield "ok", str(plugin_paths()[-1])
    if os.environ.get(memory_free.VARIABLE):
        yield "note", f"{memory_free.VARIABLE} is set, so an OpenCode started from this shell has no memory."
    newer = [
        name for name, value in carried_environment().items() if installation.environment.get(name) != value
    ]
    if unheeded := [name for name in newer if not name.startswith((ENV_PREFIX, "OPENCODE_"))]:
        yield "note", f"It was set up without this shell's {', '.join(unheeded)}. {RUN_SETUP}"


def _neighbours(places: Places) -> Findings:
    config, installation = OpenCodeConfig(), installed(places)
    problems = [*config.unreadable, *(f"{name} {RIVAL_ADVICE}" for name in config.rival_plugins())]
    has_hub = load_settings().serve_as_hub or Hub.find(places.palace)
    for server in () if has_hub else config.stock_servers(places.palace):
        if reason := server.why_kept(installation.environment if installation else whole_environment()):
            yield "note", reason
        elif not (installation and installation.replaced.get(server.name) == server.command):
            problems.append(
                f"{server.hindrance} Run `mempalace-opencode setup` and let it replace that entry."
            )
    yield from (("problem", problem) for problem in problems)
    if not problems:
        yield "ok", "No other plugin or MCP entry is in the way."


def _worker(places: Places) -> Findings:
    if not (installation := installed(places)):
        return
    # With its deadline past, this recall leaves no trace.
    recall = Recall("doctor", os.getcwd(), deadline=0, prompt="What did we decide in this project?")
    _answer(installation, recall)
    _answer(installation, Call("doctor", os.getcwd(), "mempalace_tools"))
    _answer(installation, Call("doctor", os.getcwd(), "mempalace_search", {"query": recall.prompt}))
    yield "ok", f"Process {read_address(installation).pid} recalls, searches and serves MemPalace's tools."
    if waiting := pending.count(installation):
        yield "note", f"It has yet to file {counted(waiting, 'conversation')}."


def _answer(installation: Installation, ask: Ask) -> Answer:
    future: Future[Answer] = Future()
    Thread(target=lambda: future.set_result(Client(installation.record).ask(ask)), daemon=True).start()
    try:
        answer = future.result(ANSWER_SECONDS)
    except TimeoutError:
        raise Failure(f"It hangs. {_restart_advice(installation)}") from None
    if answer.problem:
        raise Failure(answer.problem.replace(RUN_DOCTOR, _restart_advice(installation)))
    return answer


def _restart_advice(installation: Installation) -> str:
    try:
        ending = f"End process {read_address(installation).pid}, and another will start. If that does not help, read"
    except OSError:
        ending = "Read"
    return f"{ending} {installation.log}."


def _timer(places: Places) -> Findings:
    timer = schedule.status(places)
    if not timer.installed:
        yield (
            "note",
            "None, so only what the plugin sees is filed. `mempalace-opencode schedule install` adds one.",
        )
    elif not timer.problems:
        yield "ok", f"{timer.scheduler}" + (f", every {timer.every}" if timer.every else "")
    yield from (("note", note) for note in timer.notes)
    yield from (("problem", problem) for problem in timer.problems)
