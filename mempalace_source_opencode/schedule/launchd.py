"""A launchd agent, on macOS."""

import os
import plistlib
import sys
import time
from pathlib import Path

from ..errors import Failure
from ..support.atomic import make_private_folder, write_private
from ..support.locations import APP
from .job import errors_file
from .scheduler import Scheduler, Timer, ask, demand, refuse_control_characters

LABEL = f"local.{APP}"


class Launchd(Scheduler):
    name = "launchd"

    def obstacle(self) -> str | None:
        reply = ask("launchctl", "print", _domain())
        return None if reply.ok else f"no desktop session answers ({reply.complaint})"

    def render(self, timer: Timer) -> dict[str, str]:
        errors = str(errors_file(timer.state))
        refuse_control_characters(self.name, [*timer.command, errors])
        agent = {
            "Label": LABEL,
            "ProgramArguments": timer.command,
            # A calendar time that is missed in sleep runs on waking, which StartInterval does not.
            "StartCalendarInterval": _calendar(timer.minutes),
            "RunAtLoad": True,  # For the times missed while the machine was off.
            "ProcessType": "Background",
            "LowPriorityIO": True,
            "Nice": 19,
            "StandardErrorPath": errors,
        }
        return {_plist().name: plistlib.dumps(agent).decode()}

    def install(self, timer: Timer) -> None:
        text = self.render(timer)[_plist().name]
        make_private_folder(Path(timer.state))
        if text == self.installed() and self.problem() is None:
            return  # Loading it again would end a sync that is under way.
        _unload()
        write_private(_plist(), text.encode())
        demand("launchctl", "enable", _service())
        demand("launchctl", "bootstrap", _domain(), str(_plist()))

    def installed(self) -> str:
        return _plist().read_text("utf-8", "replace") if _plist().is_file() else ""

    def remove(self) -> None:
        _unload()
        _plist().unlink()

    def problem(self) -> str | None:
        if _is_loaded():
            return None
        return (
            "launchd has not loaded the timer. Allow it under Login Items in System Settings, "
            "and run `mempalace-opencode schedule install` again."
        )


def _plist() -> Path:
    return Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"


def _domain() -> str:
    return "gui" if sys.platform == "win32" else f"gui/{os.getuid()}"


def _service() -> str:
    return f"{_domain()}/{LABEL}"


def _is_loaded() -> bool:
    return ask("launchctl", "print", _service()).ok


def _unload() -> None:
    """`bootout` may return while the job is still ending, and `bootstrap` fails until it has."""
    ask("launchctl", "bootout", _service())
    for _ in range(120):  # launchd kills a job 20 seconds after asking it to end.
        if not _is_loaded():
            return
        time.sleep(0.25)
    raise Failure(f"launchd did not unload the timer. Run `launchctl bootout {_service()}` and try again.")


def _calendar(minutes: int) -> list[dict[str, int]]:
    if minutes < 60:
        return [{"Minute": minute} for minute in range(0, 60, minutes)]
    return [{"Hour": hour, "Minute": 0} for hour in range(0, 24, minutes // 60)]
