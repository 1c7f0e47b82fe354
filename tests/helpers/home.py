"""A scratch home in which the real commands run. The benchmarks use it too."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
# One download of the model serves every scratch home.
MODEL_CACHE = ROOT / ".tools" / "cache"
USERS_OWN = ("MEMPAL", "OPENCODE", "XDG_")

READ_PALACE = """
import json, sys
from mempalace.palace import get_collection
found = get_collection(sys.argv[1], create=False, read_only=True).get(include=["documents", "metadatas"])
print(json.dumps([{**m, "id": i, "text": d} for i, d, m in zip(found.ids, found.documents, found.metadatas)]))
"""


class Home:
    def __init__(self, path):
        self.path = Path(path)
        self.store = self.path / ".local/share/opencode"
        self.palace = self.path / ".config/mempalace/palace"
        self.data = self.path / ".local/share/mempalace-opencode"
        self.state = self.path / ".local/state/mempalace-opencode"
        self.transcripts = self.data / "transcripts"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(USERS_OWN)}
        self.env.update(
            HOME=str(self.path), ORT_DISABLE_TELEMETRY="1", PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}"
        )
        MODEL_CACHE.mkdir(parents=True, exist_ok=True)
        (self.path / ".cache").mkdir(parents=True, exist_ok=True)
        if not (self.path / ".cache/chroma").exists():
            (self.path / ".cache/chroma").symlink_to(MODEL_CACHE)

    def unpack(self, name, to=None):
        """Put one of fixtures/stores in place, by default as this home's OpenCode data folder."""
        with tarfile.open(ROOT / "fixtures/stores" / f"{name}.tar.gz") as archive:
            archive.extractall(self.path, filter="data")
        to = Path(to or self.store)
        to.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(self.path / name, to))

    def configure(self, host=None, **settings):
        """Write MemPalace's config.json with our settings, and MemPalace's own from `host`."""
        self.palace.parent.mkdir(parents=True, exist_ok=True)
        config = {**(host or {}), "sources": {"opencode": settings}}
        (self.palace.parent / "config.json").write_text(json.dumps(config))

    def run(self, *command, code=0, env=None, input="", timeout=300):
        done = subprocess.run(
            [str(word) for word in command],
            env={**self.env, **(env or {})},
            cwd=self.path,
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, (
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [str(word) for word in command]
        return subprocess.Popen(command, env={**self.env, **(env or {})}, cwd=self.path, **options)

    def cli(self, *arguments, **options):
        return self.run("mempalace-opencode", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def drawers(self, palace=None):
        """Every drawer, as its metadata plus `id` and `text`, read by a process of its own."""
        return json.loads(self.run(sys.executable, "-c", READ_PALACE, palace or self.palace).stdout)
