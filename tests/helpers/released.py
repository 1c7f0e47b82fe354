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


@cache
def _source():
    folder = tempfile.TemporaryDirectory(prefix="released-")
    command = ["git", "-C", ROOT, "archive", COMMIT, "mempalace_source_opencode"]
    prepared = os.environ.get("TEST_RELEASE_ARCHIVE")  # For a system without git.
    content = Path(prepared).read_bytes() if prepared else subprocess.check_output(command)
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def released(home, *arguments, env=None, **options):
    """Runs its `mempalace-opencode`."""
    env = {**(env or {}), "PYTHONPATH": _source().name}
    return home.run(sys.executable, "-P", "-m", "mempalace_source_opencode", *arguments, env=env, **options)
