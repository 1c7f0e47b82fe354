"""Which conversations a window without memory takes off the record, where windows share a service."""

import subprocess
import sys

import psutil
import pytest

from mempalace_source_opencode.live.memory_free import is_memory_free
from mempalace_source_opencode.model import Header
from mempalace_source_opencode.support import dates

WINDOW = "import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"


@pytest.mark.parametrize(
    ("words", "reaches_older"),
    [("run hello", False), ("run -c hello", True), ("run --session=ses_1 hello", True), ("window", True)],
)
def test_a_plain_run_spares_the_conversations_that_began_before_it(home, words, reaches_older):
    (home.path / words.split()[0]).write_text(WINDOW, "utf-8")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, *words.split()], cwd=home.path, env=home.env | {"NO_MEMPALACE": "1"}, **pipes
    ) as window:
        process = psutil.Process(int(window.stdout.readline()))
        known = [Header("ses_1", dates.now() - dates.DAY, 0), Header("ses_2", dates.now(), 0), None]
        found = [is_memory_free(process.cwd(), process.exe(), lambda one=one: one) for one in known]
    assert found == [reaches_older, True, True]
