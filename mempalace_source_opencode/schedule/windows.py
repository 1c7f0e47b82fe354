"""A task in Windows Task Scheduler."""

import getpass
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..errors import Failure
from ..support.environment import without_console
from ..support.locations import APP
from .scheduler import (
    DESCRIPTION,
    LONGEST_RUN_HOURS,
    Scheduler,
    Timer,
    ask,
    demand,
    refuse_control_characters,
)

NAMESPACE = "http://schemas.microsoft.com/windows/2004/02/mit/task"


class TaskScheduler(Scheduler):
    name = "windows"

    def obstacle(self) -> str | None:
        return None if shutil.which("schtasks") else "`schtasks` is not on the PATH"

    def render(self, timer: Timer) -> dict[str, str]:
        refuse_control_characters("Task Scheduler", timer.command)
        _refuse_variables(timer.command)
        task = ElementTree.Element("Task", version="1.2", xmlns=NAMESPACE)
        _fill(
            task,
            RegistrationInfo={"Description": DESCRIPTION},
            Triggers={
                # With no Duration, the repetition never ends.
                "TimeTrigger": {
                    "Repetition": {"Interval": f"PT{timer.minutes}M"},
                    "StartBoundary": "2020-01-01T00:00:00",
                }
            },
            # Runs as the user who registers it, while they are logged on, so no password is stored.
            Principals={"Principal": {"LogonType": "InteractiveToken", "RunLevel": "LeastPrivilege"}},
            Settings={
                "MultipleInstancesPolicy": "IgnoreNew",
                "DisallowStartIfOnBatteries": "false",
                "StopIfGoingOnBatteries": "false",
                "StartWhenAvailable": "true",
                "ExecutionTimeLimit": f"PT{LONGEST_RUN_HOURS}H",
                "Priority": "8",
            },
            Actions={
                "Exec": {
                    "Command": f'"{without_console(timer.command[0])}"',
                    "Arguments": subprocess.list2cmdline(timer.command[1:]),
                }
            },
        )
        for path, attribute in (("Principals/Principal", "id"), ("Actions", "Context")):
            task.findall(path)[0].set(attribute, "User")  # The schema joins the two by this key.
        ElementTree.indent(task)
        return {f"{APP}.xml": ElementTree.tostring(task, encoding="unicode") + "\n"}

    def install(self, timer: Timer) -> None:
        [(name, text)] = self.render(timer).items()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, name)
            file.write_text(f'<?xml version="1.0" encoding="UTF-16"?>\n{text}', "utf-16")
            demand("schtasks", "/Create", "/TN", _task_name(), "/XML", str(file), "/F")

    def installed(self) -> str:
        # The encoding varies with the console. What we look for is ASCII in all of them but UTF-16.
        return ask("schtasks", "/Query", "/TN", _task_name(), "/XML").output.replace("\0", "")

    def remove(self) -> None:
        ask("schtasks", "/End", "/TN", _task_name())
        demand("schtasks", "/Delete", "/TN", _task_name(), "/F")

    def problem(self) -> str | None:
        if "<Enabled>false</Enabled>" in self.installed():
            return "The task is disabled. Run `mempalace-opencode schedule install` again."
        return None


def _task_name() -> str:
    """All of a machine's users share one list of tasks."""
    try:
        return f"{APP}-{getpass.getuser()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return APP


def _fill(parent: ElementTree.Element, **children: Any) -> None:
    for name, content in children.items():
        child = ElementTree.SubElement(parent, name)
        if isinstance(content, dict):
            _fill(child, **content)
        else:
            child.text = content


def _refuse_variables(command: list[str]) -> None:
    """Task Scheduler expands %NAME%, and has no escape for it."""
    known = {name.upper() for name in os.environ}
    for word in command:
        for name in re.findall(r"%(?=([^%]+)%)", word):
            if name.upper() in known:
                raise Failure(f"Task Scheduler would replace %{name}% in {word}. Use another path.")
