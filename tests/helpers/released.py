"""Release 0.1.0, taken from the repository's history, so that migrations meet files that it really wrote."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from .home import ROOT

COMMIT = "56e900d"
PATCHED = """
from mempalace_source_opencode.cli import main
from mempalace_source_opencode.sync.state import State
{}
main()
"""


@cache
def _source():
    folder = tempfile.TemporaryDirectory(prefix="released-")
    command = ["git", "-C", ROOT, "archive", COMMIT, "mempalace_source_opencode"]
    prepared = os.environ.get("TEST_RELEASE_ARCHIVE")  # For a system without git.
    content = Path(prepared).read_bytes() if prepared else subprocess.check_output(command)
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def released(home, *arguments, env=None, patch="", **options):
    """Runs its `mempalace-opencode`, after the statement `patch`, if that is to stand for a kill."""
    env = {**(env or {}), "PYTHONPATH": _source().name}
    start = ["-c", PATCHED.format(patch)] if patch else ["-m", "mempalace_source_opencode"]
    return home.run(sys.executable, "-P", *start, *arguments, env=env, **options)
