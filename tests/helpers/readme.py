"""Follows the README as a new user would."""

import re

from ..schedule.test_schedule import STAND_INS, write_script
from .home import ROOT
from .processes import end_processes_of


def shell_commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    return [line.partition(" #")[0].strip() for block in blocks for line in block.splitlines()]


def follow_readme(home, programs):
    """Runs its `mempalace…` commands with only the folder `programs` and a stand-in for cron on the PATH."""
    home.unpack("v1.19.5")
    (schedulers := home.path / "schedulers").mkdir()
    write_script(schedulers / "crontab", STAND_INS["crontab"])
    path = {"PATH": f"{schedulers}:{programs}"}
    printed = {
        command: home.run("/bin/sh", "-c", command, env=path, input="y\n").stdout
        for command in shell_commands("README.md")
        if command.startswith("mempalace")
    }
    (hits,) = (text for command, text in printed.items() if command.startswith("mempalace-opencode search"))
    assert "amberfox" in hits
    assert "Installed the timer" in printed["mempalace-opencode setup"]
    try:
        findings = home.json("doctor", env=path, code=None)
    finally:
        end_processes_of(home)
    # No daemon stands behind the stand-in for cron.
    assert [f for f in findings if f["verdict"] == "problem" and f["link"] != "timer"] == []
    assert "worker" in [finding["link"] for finding in findings]
