"""What differs between systems at the command line. `make test-windows` runs these under Wine."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ..helpers.home import WINDOWS
from ..helpers.pipeline import sync


def test_a_pipe_gets_every_character(home, store):
    session = store.talk("价格用整数吗?", "Oui, en centimes. 💶")
    home.cli("export")
    shown = home.cli("show", session, process=True).stdout
    assert "价格用整数吗?" in shown and "💶" in shown
    assert "价格" in home.cli("sync", "价格", code=1, process=True).stderr


def test_a_pattern_is_not_expanded_against_the_current_folder(home, store):
    session = store.talk("one", "two", title="Overtime pay")
    (home.path / "Overview.txt").touch()
    home.cli("export")
    assert [found["id"] for found in home.json("sessions", "--title", "Over*", process=True)] == [session]


@pytest.mark.parametrize("folder", ["/home/me/shop", "C:/Users/me/shop"])
def test_a_project_and_a_file_of_either_system_can_be_chosen(home, store, folder):
    edit = {"type": "tool", "tool": "edit", "state": {"status": "completed"}}
    edit["state"]["input"] = {"filePath": f"{folder}/src/cart.py"}
    store.turn(session := store.session(directory=folder), "Mend the cart", edit, "Done.")
    store.talk("one", "two", directory=f"{folder}-old")
    home.cli("export")
    for choice in (["--project", folder], ["--file", f"{folder}/src/cart.py"]):
        assert [found["id"] for found in home.json("sessions", *choice)] == [session]


def test_the_demo_finds_its_answer_and_leaves_nothing(home, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    shown = home.cli("demo", env={"TMPDIR": str(scratch), "MEMPALACE_BACKEND": "no-such-thing"}).stdout
    assert "cents" in shown and "gone again" in shown
    assert list(scratch.glob("mempalace*")) == []
    assert not any(path.exists() for path in (home.data, home.state, home.palace))


def test_the_task_for_windows_runs_without_a_console(home, store):
    store.talk("one", "two")
    home.cli("sync")
    store.talk("Which queue?", "We chose amberfox.")
    task = ElementTree.fromstring(home.cli("schedule", "print", "--scheduler=windows").stdout)
    program, arguments = (task.findtext(f".//{{*}}{name}") for name in ("Command", "Arguments"))
    if WINDOWS:
        assert Path(program.strip('"')).name == "pythonw.exe"
        subprocess.run(f"{program} {arguments}", creationflags=subprocess.DETACHED_PROCESS, check=True)
    else:
        subprocess.run(f"{program} {arguments} <&- >&- 2>&-", shell=True, check=True)
    assert any("amberfox" in drawer["text"] for drawer in home.drawers())


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="Needs bash 4.4 or later")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sch", "schedule"), ("sync --dr", "--dry-run"), ("schedule install --scheduler sy", "systemd")],
)
def test_bash_completes_as_the_manual_says(home, typed, offered):
    script = f"""
        eval "$(_MEMPALACE_OPENCODE_COMPLETE=bash_source mempalace-opencode)"
        COMP_WORDS=(mempalace-opencode {typed}) COMP_CWORD={len(typed.split())}
        _mempalace_opencode_completion mempalace-opencode
        echo "${{COMPREPLY[@]}}"
    """
    assert home.run("bash", "-c", script).stdout.split() == [offered]


def test_a_project_that_macos_keeps_the_timer_out_of_is_filed_in_its_wing(home, store, monkeypatch):
    def refused(path, read=Path.read_bytes):
        if path.parent == project:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return read(path)

    (project := home.path / "Documents/shop").mkdir(parents=True)
    (project / "mempalace.yaml").write_bytes(b"wing: till")
    store.talk("one", "two", directory=project)
    sync()
    monkeypatch.setattr(Path, "read_bytes", refused)
    store.talk("three", "four", directory=project)
    assert list(sync().wings) == ["till"]
