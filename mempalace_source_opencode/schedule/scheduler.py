"""What the four schedulers have in common."""

import os
import re
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod

import msgspec

from ..errors import Failure

DESCRIPTION = "File OpenCode conversations into MemPalace"
# Ends a run that hangs, which would hold up all later ones. The next run resumes a backfill cut short.
LONGEST_RUN_HOURS = 6


class Timer(msgspec.Struct, frozen=True):
    command: list[str]
    minutes: int
    state: str


class Scheduler(ABC):
    name: str
    #: Where the user finds a job's stderr. None if the scheduler keeps it nowhere.
    errors_go_to: str | None = None

    @abstractmethod
    def obstacle(self) -> str | None:
        """Why this machine cannot run a timer this way, if it cannot."""

    @abstractmethod
    def render(self, timer: Timer) -> dict[str, str]:
        """The definition, as the text of each file by its name."""

    @abstractmethod
    def install(self, timer: Timer) -> None:
        """Put the timer in place, over any earlier one."""

    @abstractmethod
    def installed(self) -> str:
        """The text that holds our timer's command. Empty if there is no timer, or no such scheduler."""

    @abstractmethod
    def remove(self) -> None:
        """Take away a timer that is installed."""

    @abstractmethod
    def problem(self) -> str | None:
        """What keeps the installed timer from running, and the way out."""

    def note(self) -> str | None:
        """A limit of this machine's set-up that the user should know of."""
        return None

    def starts_early(self, minutes: int) -> bool:
        """Whether the job is started more often than it is due, to make up for missed runs."""
        return False


class Reply(msgspec.Struct, frozen=True):
    ok: bool
    output: str
    complaint: str


def ask(*command: str, text: str = "") -> Reply:
    """Run a scheduler's own tool. Its input and output keep every byte, line ends included."""
    program = shutil.which(command[0])
    if program is None:
        return Reply(False, "", f"`{command[0]}` is not on the PATH")
    try:
        done = subprocess.run(
            [program, *command[1:]],
            input=os.fsencode(text),
            capture_output=True,
            env={**os.environ, "LC_ALL": "C"},
            timeout=120,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Reply(False, "", str(error))
    complaint = " ".join(done.stderr.decode(errors="replace").split()).rstrip(".")
    output = done.stdout.decode(sys.getfilesystemencoding(), "surrogateescape")
    return Reply(done.returncode == 0, output, complaint or f"exit code {done.returncode}")


def demand(*command: str, text: str = "") -> None:
    reply = ask(*command, text=text)
    if not reply.ok:
        raise Failure(
            f"`{' '.join(command)}` failed: {reply.complaint}. "
            "Correct that and try again, or choose another scheduler with --scheduler."
        )


def refuse_control_characters(scheduler: str, words: list[str]) -> None:
    """For the definitions that are XML, which has no way to write most of them."""
    for word in words:
        if re.search("[\x00-\x08\x0b-\x1f\ud800-\udfff]", word):
            raise Failure(f"{scheduler} cannot take the control character in {word!r}. Use another path.")
