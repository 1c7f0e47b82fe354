"""Installing, replacing and removing the timer, with stand-ins for the schedulers' own tools."""

import json
import os
import plistlib
import shutil
import stat
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode import schedule
from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.schedule.__main__ import is_due
from mempalace_source_opencode.schedule.job import Job, Run, job_command, job_named_in, run_file
from mempalace_source_opencode.schedule.scheduler import Timer
from mempalace_source_opencode.schedule.windows import NAMESPACE
from mempalace_source_opencode.support.atomic import write_json
from mempalace_source_opencode.support.locations import Places

from ..helpers.released import released

pytestmark = pytest.mark.skipif(os.name != "posix", reason="The stand-ins are shell scripts")

AWKWARD = """a b 'c' "d" 100% %h \\% $HOME ${X} `e` f\\n\\ g\nh; é=ü &<#!"""
ALL = list(schedule.SCHEDULERS)

# Each keeps what the real tool would remember in $0.kept, and fails to register while $0.broken exists.
STAND_INS = {
    "crontab": """
        case $1 in
        -l) [ -e "$0.kept" ] || { echo "no crontab for you" >&2; exit 1; }; cat "$0.kept" ;;
        -) [ ! -e "$0.broken" ] && cat > "$0.kept" ;;
        esac""",
    "systemctl": """
        case $2 in
        show) echo "/etc/systemd/user $HOME/.config/systemd/user" ;;
        restart) [ ! -e "$0.broken" ] && echo active > "$0.kept" ;;
        stop) rm -f "$0.kept" ;;
        is-active) [ -e "$0.kept" ] ;;
        esac""",
    "launchctl": """
        case "$1 $2" in
        "print gui/"*/*) [ -e "$0.kept" ] ;;
        bootstrap*) [ ! -e "$0.broken" ] && [ ! -e "$0.kept" ] && cp "$3" "$0.kept" ;;
        bootout*) rm "$0.kept" ;;
        esac""",
    "schtasks": """
        case $1 in
        /Create) [ ! -e "$0.broken" ] && cp "$5" "$0.kept" ;;
        /Query) cat "$0.kept" ;;
        /Delete) rm "$0.kept" ;;
        esac""",
}
TOOL_OF = {"cron": "crontab", "systemd": "systemctl", "launchd": "launchctl", "windows": "schtasks"}


def write_script(path, body):
    if os.name != "posix":
        pytest.skip("The stand-ins are shell scripts")
    path.write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def tools(home, tmp_path, monkeypatch):
    """The only folder on the PATH, so that no test can reach a real scheduler."""
    folder = tmp_path / "tools"
    folder.mkdir()
    for name, body in STAND_INS.items():
        write_script(folder / name, body)
    (folder / "mempalace-opencode").symlink_to(shutil.which("mempalace-opencode"))
    home.env["PATH"] = str(folder)
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def places(tools):
    return Places.of()


def registered(tools):
    return [name for name, tool in TOOL_OF.items() if contents(tools / f"{tool}.kept")]


def contents(path):
    return path.read_bytes() if path.exists() else b""


def files_in(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def render(scheduler, command, minutes=15):
    return schedule.SCHEDULERS[scheduler].render(Timer(command, minutes, "/state"))


@pytest.mark.parametrize("scheduler", ALL)
def test_install_is_repeatable_and_remove_leaves_nothing(home, tools, places, scheduler):
    schedule.install(places, timedelta(hours=2), scheduler)
    once = files_in(home.path, tools)
    found = schedule.install(places, timedelta(hours=2), scheduler)
    assert files_in(home.path, tools) == once
    assert (found.scheduler, found.every, found.palace) == (scheduler, "2h", str(home.palace))

    assert schedule.remove(places) == [scheduler]
    assert (registered(tools), files_in(home.path)) == ([], {})
    assert schedule.remove(places) == []
    assert not schedule.status(places).installed


def test_switching_scheduler_leaves_one_timer(tools, places):
    for scheduler in [*ALL, ALL[0]]:
        schedule.install(places, scheduler=scheduler)
        assert registered(tools) == [scheduler]


def test_installing_again_keeps_the_scheduler_that_was_chosen(places):
    schedule.install(places, scheduler="cron")
    assert schedule.install(places, timedelta(minutes=5)).scheduler == "cron"


@pytest.mark.parametrize(("earlier", "broken"), list(zip(ALL, [*ALL[1:], ALL[0]], strict=True)))
def test_a_failed_switch_leaves_the_earlier_timer(home, tools, places, earlier, broken):
    (tools / f"{TOOL_OF[broken]}.broken").touch()
    schedule.install(places, scheduler=earlier)
    before = files_in(home.path, tools)
    with pytest.raises(Failure, match=TOOL_OF[broken]):
        schedule.install(places, timedelta(hours=1), broken)
    assert files_in(home.path, tools) == before


@pytest.mark.skipif(sys.platform != "linux", reason="The choice on Linux")
def test_it_picks_what_works(tools, places):
    assert schedule.install(places).scheduler == "systemd"
    schedule.remove(places)

    write_script(tools / "systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    assert schedule.install(places).scheduler == "cron"
    with pytest.raises(Failure, match=r"Cannot use systemd.*Failed to connect to bus"):
        schedule.install(places, scheduler="systemd")

    (tools / "crontab").unlink()
    with pytest.raises(Failure, match=r"no scheduler that works.*Failed to connect.*crontab"):
        schedule.install(places)


def test_units_go_where_the_manager_looks_not_where_the_shell_points(home, places, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home.path / "only-in-the-shell"))
    schedule.install(places, scheduler="systemd")
    assert (home.path / ".config/systemd/user/mempalace-opencode.timer").exists()


@pytest.mark.parametrize("scheduler", ALL)
def test_credentials_are_in_one_private_file(home, tools, places, monkeypatch, scheduler):
    monkeypatch.setenv("MEMPALACE_PGVECTOR_DSN", "postgresql://me:hunter2@db.example/palace")
    schedule.install(places, scheduler=scheduler)
    [file] = [
        path for path, text in files_in(home.path, tools).items() if b"hunter2" in text.replace(b"\0", b"")
    ]
    assert (file, stat.S_IMODE(file.stat().st_mode)) == (home.data / "timer.json", 0o600)


@pytest.mark.parametrize("scheduler", ALL)
def test_the_timer_is_found_from_a_shell_with_other_folders(home, places, monkeypatch, scheduler):
    monkeypatch.setenv("XDG_DATA_HOME", str(home.path / AWKWARD))
    schedule.install(Places.of(home.path / "other"), scheduler=scheduler)
    monkeypatch.delenv("XDG_DATA_HOME")
    found = schedule.status(places)
    assert found.palace == str(home.path / "other")
    assert f"does not fill {home.palace}" in found.notes[-1]
    schedule.remove(places)
    assert files_in(home.path) == {}


def test_other_cron_lines_keep_their_bytes_and_their_order(tools, places):
    table = tools / "crontab.kept"
    above = b"MAILTO=me\n\n\n# caf\xe9 \x0c\r\n0 3 * * * mempalace-opencode sync  \n"
    below = b"SHELL=/bin/csh\n@reboot date +\\%s # mempalace-opencode\n\n"
    table.write_bytes(above)
    schedule.install(places, scheduler="cron")
    table.write_bytes(table.read_bytes() + below)
    schedule.install(places, timedelta(minutes=5), "cron")
    ours = table.read_bytes().removeprefix(above).removesuffix(below)
    assert ours.startswith(b"*/5 * * * * ") and ours.count(b"\n") == 1
    schedule.remove(places)
    assert table.read_bytes() == above + below


def test_a_crontab_that_cannot_be_read_is_not_replaced(tools, places):
    write_script(tools / "crontab", '[ $1 = - ] && cat > "$0.kept"; echo "Permission denied" >&2; exit 1')
    with pytest.raises(Failure, match="Cannot read your crontab: Permission denied"):
        schedule.install(places, scheduler="cron")
    assert registered(tools) == []


def test_a_scratch_home_spares_the_real_homes_cron_line(tools, places, tmp_path, monkeypatch):
    schedule.install(places, scheduler="cron")
    monkeypatch.setenv("HOME", str(tmp_path / "scratch"))
    assert schedule.remove(Places.of()) == []
    assert registered(tools) == ["cron"]


def test_a_long_palace_path_fits_cron_and_a_long_command_is_refused(home, places):
    deep = home.path.joinpath(*["x" * 100] * 10)
    assert schedule.install(Places.of(deep), scheduler="cron").palace == str(deep)
    with pytest.raises(Failure, match="longer than the 998 bytes"):
        render("cron", [str(deep)])


@given(st.text(st.sampled_from(AWKWARD + "\t\r-01"), max_size=100))
def test_any_word_survives_the_cron_line(word):
    line = render("cron", ["printf", "[%s]", word + "x", "", "-%"])["crontab"]
    command = line.removesuffix("\n").split(" ", 5)[5]
    assert not any(altered_by_cron in command for altered_by_cron in ("%", "\n", "\\\\"))
    shown = subprocess.run(["/bin/sh", "-c", command], capture_output=True).stdout
    assert shown.decode() == f"[{word}x][][-%]"


@given(st.binary(min_size=1).map(os.fsdecode))
def test_any_job_path_can_be_read_back(name):
    path = Path("/data/x" + name)
    assert job_named_in(f"<string>{job_command(path)[-1]}</string>") == path


def test_cron_makes_up_for_a_run_missed_in_sleep(home, tools, places):
    schedule.install(places, timedelta(hours=6), "cron")
    assert contents(tools / "crontab.kept").startswith(b"*/15 * * * * ")
    job = Job.load(home.data / "timer.json")
    ran = datetime.fromisoformat("2026-03-01T06:15+01:00")
    assert is_due(job, ran)
    write_json(run_file(job.state), Run(ran, 0))
    assert not any(is_due(job, ran + timedelta(hours=hours)) for hours in (0.25, 5.5))
    assert all(is_due(job, ran + timedelta(hours=hours)) for hours in (5.75, 9, 24))
    write_json(run_file(job.state), Run(ran, 75))
    assert is_due(job, ran + timedelta(minutes=15))


def test_the_launchd_agent_goes_by_the_calendar():
    def agent(minutes):
        [text] = render("launchd", ["/" + AWKWARD, "sync"], minutes).values()
        return plistlib.loads(text.encode())

    assert agent(20)["ProgramArguments"] == ["/" + AWKWARD, "sync"]
    assert agent(20)["StartCalendarInterval"] == [{"Minute": 0}, {"Minute": 20}, {"Minute": 40}]
    assert agent(720)["StartCalendarInterval"] == [{"Hour": 0, "Minute": 0}, {"Hour": 12, "Minute": 0}]


def test_macos_is_asked_for_a_guarded_folder_until_a_run_has_worked(home, tools, monkeypatch):
    def asks_for_access():
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            return [note for note in schedule.status(places).notes if "Full Disk Access" in note]

    schedule.install(places := Places.of(home.path / "Documents-old/palace"), scheduler="launchd")
    assert asks_for_access() == []
    schedule.install(places := Places.of(home.path / "documents/palace"), scheduler="launchd")
    [note] = asks_for_access()
    assert places.palace in note and os.path.realpath(sys.executable) in note
    write_json(run_file(places.state), Run(datetime.now(), 0))
    assert asks_for_access() == []


def test_the_windows_task_has_no_console_and_catches_up(tmp_path):
    folder = tmp_path / "R&D 100%"
    folder.mkdir()
    (folder / "pythonw.exe").touch()
    [text] = render("windows", [str(folder / "python.exe"), "--palace", "C:\\my palace\\"], 120).values()
    task = {node.tag.removeprefix(f"{{{NAMESPACE}}}"): node for node in ElementTree.fromstring(text).iter()}
    assert task["Command"].text == f'"{folder / "pythonw.exe"}"'
    assert task["Arguments"].text == '--palace "C:\\my palace\\\\"'
    assert (task["Interval"].text, task["StartWhenAvailable"].text) == ("PT120M", "true")
    assert task["Actions"].attrib["Context"] == task["Principal"].attrib["id"]


@pytest.mark.parametrize(
    ("scheduler", "word"), [("windows", "C:\\5%\\%path%"), ("launchd", "/a\rb"), ("cron", "/a\n")]
)
def test_a_path_that_the_scheduler_would_alter_is_refused(scheduler, word):
    with pytest.raises(Failure, match=r"Task Scheduler would|cannot"):
        render(scheduler, [word])


@pytest.mark.parametrize("every", ["45m", "90m", "5h", "2d", "0m", "30s", "15", "-5m", "soon"])
def test_an_interval_that_a_clock_cannot_keep_is_refused(home, tools, every):
    assert "Use one of 1m, 2m" in home.cli("schedule", "install", "--every", every, code=2).stderr
    assert registered(tools) == []


def test_a_wrong_setting_is_reported_at_install(home, tools):
    home.configure(exclude_project=["x"])
    assert "exclude_projects" in home.cli("schedule", "install", code=2).stderr
    assert registered(tools) == []


def test_the_commands(home, tools):
    assert "systemd, every 1h" in home.cli("schedule", "install", "--scheduler=systemd", "--every=60m").stdout
    assert home.json("schedule", "status")["log"] == str(home.state / "sync.log")
    (tools / "systemctl.kept").unlink()
    assert "stopped or disabled" in home.cli("schedule", "status", code=1).stderr
    assert home.cli("schedule", "remove").stdout == "Removed the timer from systemd.\n"
    assert home.json("schedule", "status")["installed"] is False


def test_status_names_what_broke(home, tools, places):
    schedule.install(places, scheduler="cron")
    table, job_file = tools / "crontab.kept", home.data / "timer.json"
    table.write_bytes(b"#" + table.read_bytes())
    job_file.write_text(json.dumps({**json.loads(job_file.read_text()), "python": "/gone/python"}))
    commented, gone = schedule.status(places).problems
    assert "commented out" in commented and "/gone/python" in gone

    job_file.unlink()
    assert "Cannot read the timer's settings" in schedule.status(places).problems[-1]
    assert "schedule install" in home.run(*job_command(job_file), code=1).stderr


def test_a_failed_run_shows_in_status_and_keeps_only_its_own_errors(home, places):
    schedule.install(places, scheduler="launchd")
    home.configure(on_delete="perhaps")
    for _ in range(2):
        assert home.run(*job_command(home.data / "timer.json"), code=2).stderr == ""
    assert (home.state / "timer-errors.log").read_text().count("Wrong value for") == 1
    [problem] = schedule.status(places).problems
    assert "exit code 2" in problem and "timer-errors.log" in problem


def test_a_timer_of_the_first_release_shares_the_state_of_the_commands(home, tools, monkeypatch):
    one_folder = {"XDG_STATE_HOME": str(home.data.parent)}
    with monkeypatch.context() as patch:
        patch.setenv("PATH", os.defpath)  # For git, which holds the release.
        released(home, "schedule", "install", "--scheduler=launchd", env=one_folder)
    assert json.loads((home.data / "timer.json").read_text())["state"] == str(home.data)
    home.run(*plistlib.loads(contents(tools / "launchctl.kept"))["ProgramArguments"], code=None)
    found = home.json("schedule", "status", env=one_folder, code=None)
    assert found["last_run"] and found["log"] == f"{home.data}-state/sync.log"
    assert {path.name for path in home.data.iterdir()}.isdisjoint({"timer-run.json", "sync.log", "palaces"})


def test_an_install_that_the_scheduler_does_not_confirm_fails(home, tools, places):
    write_script(tools / "schtasks", "exit 0")
    with pytest.raises(Failure, match="accepted the timer, but does not list it"):
        schedule.install(places, scheduler="windows")
    assert files_in(home.path) == {}


def test_print_changes_nothing_and_names_what_it_leaves_out(home, tools, places):
    settings = {"MEMPALACE_BACKEND": "qdrant", "MEMPALACE_QDRANT_API_KEY": "hunter2"}
    printed = home.cli("schedule", "print", "--scheduler=cron", "--every=6h", env=settings)
    assert printed.stdout.startswith("0 */6 * * * ") and " MEMPALACE_BACKEND=qdrant " in printed.stdout
    assert f" sync --unattended --quiet --palace {home.palace} --wait 60 " in printed.stdout
    assert "MEMPALACE_QDRANT_API_KEY" in printed.stderr and "hunter2" not in printed.stdout + printed.stderr
    assert (registered(tools), files_in(home.path)) == ([], {})

    (tools / "crontab.kept").write_text(printed.stdout)
    assert schedule.status(places).scheduler == "cron"
    schedule.install(places)
    assert contents(tools / "crontab.kept").count(b"\n") == 1
