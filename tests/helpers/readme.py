"""Follows the manual as a new user would."""

import re
from contextlib import closing
from datetime import datetime

from ..schedule.test_schedule import STAND_INS, write_script
from .home import ROOT
from .processes import end_processes_of
from .store import Store, tool


def _blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def shell_commands(page):
    return [line.partition(" #")[0].strip() for block in _blocks(page, "sh") for line in block.splitlines()]


def examples(page):
    """Each `$ command` of the page's `console` blocks, with the output that the page shows."""
    shown = [part for block in _blocks(page, "console") for part in re.split(r"(?m)^\$ ", block)[1:]]
    return [(command, output.strip()) for command, _, output in (part.partition("\n") for part in shown)]


def write_example_history(home):
    """The conversations that the manual's examples are about. Their times are local, like the output's."""

    def begin(store, session, title, project, when):
        store.clock = int(datetime.fromisoformat(when).timestamp() * 1000)
        return store.session(title, f"/home/you/{project}", id=session)

    with closing(Store(home.store)) as store:
        cents = begin(store, "ses_4f2a9c71", "Invoice totals are a cent out", "shop-api", "2026-03-09 10:12")
        store.turn(
            cents,
            "Some invoices are one cent off. Why?",
            "Prices were floats, and 0.10 has no exact binary form. I changed them to integer cents.",
        )
        store.turn(
            cents,
            "Round the tax per line or per invoice?",
            tool("edit", filePath="/home/you/shop-api/src/tax.py"),
            "Once per invoice, half up, as the accountant does.",
        )
        pool = begin(store, "ses_83be05d6", "Checkout hangs under load", "shop-api", "2026-04-21 13:40")
        store.turn(
            pool,
            "Checkout hangs at lunchtime. Staging has DB_PASSWORD=made-up-for-the-manual.",
            tool("bash", "OperationalError: too many clients already", exit=1, command="pytest tests/load"),
            "Each request opened its own database connection. I gave them a pool of 20.",
        )
        blog = begin(store, "ses_c17d62e0", "Choose a site generator", "blog", "2026-05-02 19:05")
        store.turn(
            blog, "I want no JavaScript on the blog. What should I use?", "Zola: one binary, and quick."
        )


def follow_readme(home, programs):
    """Runs its `mempalace…` commands with only the folder `programs` and a stand-in for cron on the PATH."""
    write_example_history(home)
    (schedulers := home.path / "schedulers").mkdir()
    write_script(schedulers / "crontab", STAND_INS["crontab"])
    path = {"PATH": f"{schedulers}:{programs}"}

    def printed(command):
        return home.run("/bin/sh", "-c", command, env=path, input="y\n").stdout.strip()

    backfill, setup = (command for command in shell_commands("README.md") if command.startswith("mempalace"))
    ((search, hits),) = examples("README.md")
    assert "Filed 3 conversations" in printed(backfill)
    assert printed(search) == hits
    assert "Installed the timer" in printed(setup)
    try:
        findings = home.json("doctor", env=path, code=None)
    finally:
        end_processes_of(home)
    # No daemon stands behind the stand-in for cron.
    assert [f for f in findings if f["verdict"] == "problem" and f["link"] != "timer"] == []
    assert "worker" in [finding["link"] for finding in findings]
