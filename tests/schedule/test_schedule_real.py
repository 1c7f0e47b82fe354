"""The real systemd and cron, with every path as awkward as we can make it."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from .test_schedule import AWKWARD, render, write_script

SYSTEMD = "/lib/systemd/systemd"

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


@pytest.fixture
def python(tmp_path):
    """This environment's Python, by an awkward path."""
    (tmp_path / AWKWARD).symlink_to(sys.prefix)
    return tmp_path / AWKWARD / Path(sys.executable).relative_to(sys.prefix)


@needs_systemd
@pytest.mark.parametrize("minutes", [1, 15, 60, 720, 1440])
def test_systemd_accepts_the_units(tmp_path, python, minutes):
    program = str(python) if minutes == 15 else sys.executable
    units = render("systemd", [program, "--palace", AWKWARD, ";"], minutes)
    for name, text in units.items():
        (tmp_path / name).write_text(text)
    done = subprocess.run(
        ["systemd-analyze", "--user", "verify", *(tmp_path / name for name in units)],
        env={"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def wait_for(condition, what):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.2)


@contextmanager
def private_machine(home, preparation):
    """Yields `home.run` for namespaces whose mounts nobody else sees and whose processes end with them."""
    if os.name != "posix" or os.geteuid() or not shutil.which("unshare"):
        pytest.skip("Needs root on Linux, for private mounts")
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if home.run(*unshare, "true", code=None).returncode:
        pytest.skip("This machine allows no mount and PID namespaces")
    # Its input closes when we end, however we end.
    script = f"mount -t tmpfs -o mode=755 none /run\n{preparation}\necho ready\nread never"
    with home.start(*unshare, "sh", "-ec", script, stdin=subprocess.PIPE, stderr=None) as keeper:
        assert keeper.stdout.readline() == "ready\n"
        [first] = psutil.Process(keeper.pid).children()
        yield lambda *command, **options: home.run(
            "nsenter", "--target", first.pid, "--mount", "--pid", *command, **options
        )


def prepare_backlog(home):
    """A palace and unfiled conversations, which only the returned settings lead to."""
    root = home.path / AWKWARD
    settings = {
        "MEMPALACE_PALACE_PATH": str(root / "palace"),
        "XDG_DATA_HOME": str(root / "data"),
        "XDG_STATE_HOME": str(root / "state"),
    }
    # A timer creates no palace, and the namespace may have no name server for the model's download.
    home.cli("sync", home.unpack("v0.5.29-json", home.path / "earlier"), env=settings)
    home.unpack("v1.19.5", root / "data/opencode")
    return root, settings


def check_timer_files_the_backlog(home, inside, python, scheduler):
    root, settings = prepare_backlog(home)
    masked, *expected = json.loads((root / "data/opencode/expected.json").read_text())["present"]
    settings["MEMPALACE_SOURCE_OPENCODE_REDACT_PATTERNS"] = masked
    schedule = [python, "-m", "mempalace_source_opencode", "schedule"]
    inside(*schedule, "install", "--every=1m", env=settings)
    wait_for((root / "state/mempalace-opencode/timer-run.json").exists, "the timer's first run")

    status = json.loads(inside(*schedule, "status", "--json", code=None).stdout)
    assert (status["scheduler"], status["last_exit_code"], status["problems"]) == (scheduler, 0, [])
    assert Path(status["log"]).read_text()
    assert inside(*schedule, "remove").stdout == f"Removed the timer from {scheduler}.\n"
    assert not (root / "data/mempalace-opencode/timer.json").exists()

    filed = "\n".join(drawer["text"] for drawer in home.drawers(root / "palace"))
    assert masked not in filed
    assert expected and [marker for marker in expected if marker not in filed] == []


@pytest.mark.skipif(
    not (shutil.which("cron", path="/usr/sbin") and os.path.isdir("/var/spool/cron/crontabs")),
    reason="Debian's cron is not installed",
)
def test_cron_runs_a_sync(home, python):
    # Whatever a job prints, cron hands to sendmail.
    write_script(home.path / "sendmail", f"cat >> {home.path}/mail")
    preparation = """
        mount -t tmpfs -o mode=1730,gid=$(stat -c %g /var/spool/cron/crontabs) none /var/spool/cron/crontabs
        mount -t tmpfs -o mode=755 none /etc/cron.d
        : > /run/no-jobs && mount --bind /run/no-jobs /etc/crontab
        [ ! -e /usr/sbin/sendmail ] || mount --bind "$HOME/sendmail" /usr/sbin/sendmail
        /usr/sbin/cron"""
    with private_machine(home, preparation) as inside:
        others = "# my own  \n\n0 0 30 2 * date +\\%s\n"
        inside("crontab", "-", input=others)
        check_timer_files_the_backlog(home, inside, python, "cron")
        assert inside("crontab", "-l").stdout == others
    assert not (home.path / "mail").exists()


@pytest.fixture
def control_group():
    """A user manager takes charge of every process in its group, so it gets an empty one."""
    mounts = [mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "cgroup2"]
    try:
        own = Path("/proc/self/cgroup").read_text().split("0::")[1].strip()
        group = Path(mounts[0] + own, f"mempalace-opencode-test-{os.getpid()}")
        group.mkdir()
    except (OSError, IndexError):
        pytest.skip("Needs a control group of its own")
    yield group
    for folder, _, _ in os.walk(group, topdown=False):
        os.rmdir(folder)


@needs_systemd
def test_systemd_runs_a_sync(home, python, control_group):
    home.env["XDG_RUNTIME_DIR"] = "/run/user/0"
    home.env.pop("DBUS_SESSION_BUS_ADDRESS", None)
    preparation = f"""
        mkdir -p /run/systemd/system && mkdir -p -m 700 $XDG_RUNTIME_DIR
        echo 0 > {control_group}/cgroup.procs
        unshare --cgroup sh -ec '
            umount --recursive --lazy /sys/fs/cgroup
            mount -t cgroup2 none /sys/fs/cgroup
            exec {SYSTEMD} --user --unit=timers.target' >&2 &"""
    with private_machine(home, preparation) as inside:
        ask = ["systemctl", "--user", "is-active", "timers.target"]
        wait_for(lambda: inside(*ask, code=None).returncode == 0, "the user manager")
        check_timer_files_the_backlog(home, inside, python, "systemd")
        assert "mempalace" not in inside("systemctl", "--user", "list-units", "--all").stdout
    assert not list((home.path / ".config/systemd").rglob("mempalace*"))
