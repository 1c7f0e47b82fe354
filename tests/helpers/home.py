"""A scratch home in which the real commands run. The benchmarks use it too."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from contextlib import chdir, contextmanager
from pathlib import Path
from subprocess import CompletedProcess
from unittest import mock

import platformdirs

ROOT = Path(__file__).parents[2]
BIN = Path(sysconfig.get_path("scripts"))
# One download of the model serves every scratch home.
MODEL_CACHE = ROOT / ".tools" / "cache"
USERS_OWN = ("MEMPAL", "OPENCODE", "XDG_", "WIN_PD_")
IN_PROCESS = {"sync", "export", "status", "verify", "forget", "restore", "sessions", "show", "search"}
WINDOWS = sys.platform == "win32"
DATA, STATE = {
    "win32": ("AppData/Local/mempalace-opencode", "AppData/Local/mempalace-opencode-state"),
    "darwin": (
        "Library/Application Support/mempalace-opencode",
        "Library/Application Support/mempalace-opencode-state",
    ),
}.get(sys.platform, (".local/share/mempalace-opencode", ".local/state/mempalace-opencode"))


def not_on_windows(reason):
    import pytest  # The benchmarks do without it.

    return pytest.mark.skipif(WINDOWS, reason=reason)


READ_PALACE = """
import json, sys
from mempalace.palace import get_collection
found = get_collection(sys.argv[1], create=False, read_only=True).get(include=["documents", "metadatas"])
print(json.dumps([{**m, "id": i, "text": d} for i, d, m in zip(found.ids, found.documents, found.metadatas)]))
"""


def _share_files(source, target):
    for file in source.rglob("*"):
        copy = target / file.relative_to(source)
        if file.is_file() and file.suffix != ".lock" and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(file, copy)
            except OSError:  # Another drive.
                shutil.copy(file, copy)


def _read_palace(palace):
    from mempalace.palace import get_collection

    found = get_collection(str(palace), create=False, read_only=True).get(include=["documents", "metadatas"])
    return [
        {**m, "id": i, "text": d} for i, d, m in zip(found.ids, found.documents, found.metadatas, strict=True)
    ]


@contextmanager
def _newly_opened(palace):
    """Closes it before and after, as a process of its own would find and leave it."""
    from mempalace.backends import get_backend

    def close():
        for name in ("chroma", "sqlite_exact"):
            get_backend(name).close_palace(str(palace))

    close()
    try:
        yield
    finally:
        close()


class Home:
    """With `is_current`, this process has the home's environment, and spares commands a process of their own."""

    def __init__(self, path, is_current=False):
        self.path = Path(path)
        self.is_current = is_current
        self.store = self.path / ".local/share/opencode"
        self.palace = self.path / ".config/mempalace/palace"
        self.data = self.path / DATA
        self.state = self.path / STATE
        self.transcripts = self.data / "transcripts"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(USERS_OWN)}
        self.env.update(
            HOME=str(self.path), ORT_DISABLE_TELEMETRY="1", PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}"
        )
        if WINDOWS:
            self.env.update(USERPROFILE=str(self.path), APPDATA=str(self.path / "AppData/Roaming"))
            self.env["LOGNAME"] = "scratch"  # Names the scheduled task, so the developer's own is spared.
            # platformdirs asks the system, not the environment, unless it is overridden.
            for name in ("LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
                self.env[name] = str(self.data.parent)
        MODEL_CACHE.mkdir(parents=True, exist_ok=True)
        (self.path / ".cache").mkdir(parents=True, exist_ok=True)
        if WINDOWS:  # A symbolic link needs a privilege there.
            _share_files(MODEL_CACHE, self.path / ".cache/chroma")
        elif not (self.path / ".cache/chroma").exists():
            (self.path / ".cache/chroma").symlink_to(MODEL_CACHE)

    def files_with(self, word):
        """Ours and the palace's that have these bytes anywhere."""
        files = (file for folder in (self.data, self.state, self.palace) for file in folder.rglob("*"))
        return [file for file in files if file.is_file() and word.encode() in file.read_bytes()]

    def keep_models(self):
        """Spare later homes what this one has downloaded or converted."""
        if WINDOWS:
            _share_files(self.path / ".cache/chroma", MODEL_CACHE)

    def check_isolation(self):
        """Fails if this process, with its present environment, would use anything outside the home."""
        from mempalace_source_opencode.stores.locations import default_stores
        from mempalace_source_opencode.support.environment import xdg_config_home
        from mempalace_source_opencode.support.host_config import config_file
        from mempalace_source_opencode.support.locations import APP, Places

        def check(*paths):
            outside = [path for path in paths if not Path(path).resolve().is_relative_to(self.path.resolve())]
            assert not outside, f"The tests would use {outside}, outside the scratch home {self.path}"

        # The data folder first, because `Places` tidies one that 0.1.0 left.
        check(Path.home(), xdg_config_home(), platformdirs.user_data_dir(APP), *default_stores())
        places = Places.of()
        check(config_file(), places.palace, places.data, places.state)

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
            encoding="utf-8",
            timeout=timeout,
        )
        return self._checked(done, code)

    def _run_here(self, arguments, code=0, input=""):
        from click.testing import CliRunner

        from mempalace_source_opencode.cli import main

        with chdir(self.path), mock.patch.dict(os.environ, self.env, clear=True), _newly_opened(self.palace):
            result = CliRunner().invoke(
                main, [str(word) for word in arguments], input, catch_exceptions=False
            )
        return self._checked(
            CompletedProcess(arguments, result.exit_code, result.stdout, result.stderr), code
        )

    def _checked(self, done, code):
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, (
            f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        return done

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        command = [str(word) for word in command]
        return subprocess.Popen(command, env={**self.env, **(env or {})}, cwd=self.path, **options)

    def cli(self, *arguments, process=False, **options):
        if (
            self.is_current
            and arguments[0] in IN_PROCESS
            and not (process or options.keys() - {"code", "input"})
        ):
            return self._run_here(arguments, **options)
        return self.run("mempalace-opencode", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def drawers(self, palace=None):
        """Every drawer, as its metadata plus `id` and `text`, as MemPalace reads it from a palace newly opened."""
        if self.is_current:
            with mock.patch.dict(os.environ, self.env, clear=True), _newly_opened(palace or self.palace):
                return _read_palace(palace or self.palace)
        return json.loads(self.run(sys.executable, "-c", READ_PALACE, palace or self.palace).stdout)
