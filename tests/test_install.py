"""Each row of docs/install.md, outside the checkout. Run them with `make test ARGS="-m installs"`."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from .helpers.home import BIN, ROOT
from .helpers.readme import follow_readme, shell_commands

ROWS = re.findall(
    r"^\| (.*MemPalace.*) \| `(.*)` \|$", (ROOT / "docs/install.md").read_text("utf-8"), re.MULTILINE
)
INSTALLERS = {"uv": "uv tool install", "pipx": "pipx install", "pip": "pip install"}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "mempalace_source_opencode", clone / "mempalace_source_opencode")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ([*git, "init"], [*git, "add", "."], [*git, "commit", "-m", "All"], [BIN / "uv", "build"]):
        subprocess.run(command, cwd=clone, check=True, capture_output=True)
    return {"wheel": next(clone.glob("dist/*.whl")), "git": f"git+{clone.as_uri()}"}


def test_the_readme_installs_in_a_tested_way():
    assert len(ROWS) == 6
    assert shell_commands("README.md")[0] in [command for _, command in ROWS]


@pytest.mark.installs
@pytest.mark.parametrize("kind", ["wheel", "git"])
@pytest.mark.parametrize(("situation", "command"), ROWS)
def test_the_readme_works_after(home, sources, situation, command, kind):
    programs = home.path / ".local/bin"
    if command.startswith("pip "):
        home.run(sys.executable, "-m", "venv", home.path / "venv")
        programs = home.path / "venv/bin"
    caches = {f"{tool}_CACHE_DIR": str(ROOT / ".tools" / tool.lower()) for tool in ("UV", "PIP")}
    env = {"PATH": f"{programs}{os.pathsep}{home.env['PATH']}", "UV_PYTHON": sys.executable, **caches}
    if not situation.startswith("No MemPalace"):
        home.run(*INSTALLERS[command.split()[0]].split(), "mempalace<3.12", env=env, timeout=1200)
    home.run(
        *(sources[kind] if word == "." else word for word in shlex.split(command)), env=env, timeout=1200
    )
    follow_readme(home, programs)
    assert "integer cents" in home.cli("demo", env={"PATH": str(programs)}).stdout
    shutil.rmtree(home.path)  # Half a gigabyte.
