"""One line in the user's crontab."""

import os
import re
import shlex
import shutil
from pathlib import Path

from ..errors import Failure
from ..files import digest
from ..places import APP
from .scheduler import Scheduler, Timer, ask, demand

# Vixie cron and its heirs read a command into 1,000 bytes, and some cut off the rest without a word.
_LONGEST_COMMAND = 998
_CATCH_UP_MINUTES = 15
# cron ends a command at % or a newline, and the crons disagree on what a backslash escapes.
_ALTERED_BY_CRON = re.compile(r"[%\\\x00-\x1f]")
_SPECIAL_IN_PRINTF = re.compile(r"""[%\\\x00-\x1f'"$`!]|^-""")


class Cron(Scheduler):
    name = "cron"

    def obstacle(self) -> str | None:
        return None if shutil.which("crontab") else "`crontab` is not on the PATH"

    def starts_early(self, minutes: int) -> bool:
        return minutes >= 60

    def render(self, timer: Timer) -> dict[str, str]:
        nice = shutil.which("nice", path="/usr/bin:/bin") or "nice"
        command = f"{_shell_line([nice, '-n', '19', *timer.command])} {_mark()}"
        if len(os.fsencode(command)) > _LONGEST_COMMAND:
            raise Failure(
                f"The command is longer than the {_LONGEST_COMMAND} bytes that cron reads. "
                "Use shorter paths, or choose another scheduler with --scheduler."
            )
        return {"crontab": f"{_times(timer.minutes)} * * * {command}\n"}

    def install(self, timer: Timer) -> None:
        if self.starts_early(timer.minutes):
            timer = Timer(timer.command, _CATCH_UP_MINUTES, timer.state)
        _replace_ours(self.render(timer)["crontab"])

    def installed(self) -> str:
        return "".join(filter(_is_ours, _lines(ask("crontab", "-l").output)))

    def remove(self) -> None:
        _replace_ours("")

    def problem(self) -> str | None:
        if all(line.lstrip().startswith("#") for line in _lines(self.installed())):
            return "The line in your crontab is commented out. Run `mempalace-opencode schedule install`."
        if _daemon_is_absent():
            return "No cron daemon is running. Start it, for example with `sudo service cron start`."
        return None


def _mark() -> str:
    """One account has one crontab, whatever HOME is. A trial in a scratch home must spare the real timer."""
    return f"# {APP}:{digest(os.path.realpath(Path.home()), length=8)}"


def _is_ours(line: str) -> bool:
    return line.rstrip().endswith(_mark())


def _lines(table: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", table)  # `splitlines` also breaks where cron does not.


def _replace_ours(line: str) -> None:
    reply = ask("crontab", "-l")
    # Taking any other failure for an empty table would wipe the user's lines.
    if not reply.ok and not re.search("no crontab for|can't open .*No such file", reply.complaint):
        raise Failure(
            f"Cannot read your crontab: {reply.complaint}. Nothing was changed. "
            "Correct that, or choose another scheduler with --scheduler."
        )
    lines = _lines(reply.output)
    position = next((index for index, old in enumerate(lines) if _is_ours(old)), len(lines))
    others = [old if old.endswith("\n") else old + "\n" for old in lines if not _is_ours(old)]
    table = "".join([*others[:position], line, *others[position:]])
    if table != reply.output:
        demand("crontab", "-", text=table)


def _times(minutes: int) -> str:
    if minutes < 60:
        return f"*/{minutes} *"
    return "0 0" if minutes == 24 * 60 else f"0 */{minutes // 60}"


def _shell_line(command: list[str]) -> str:
    if not any(map(_ALTERED_BY_CRON.search, command)):
        return shlex.join(command)
    # The crontab's SHELL may be one without $(...).
    return f"/bin/sh -c 'exec {' '.join(map(_through_printf, command))}'"


def _through_printf(word: str) -> str:
    """Octal escapes pass through every cron unchanged."""
    if shlex.quote(word) == word and not _ALTERED_BY_CRON.search(word):
        return word
    if word.endswith("\n"):
        raise Failure(f"cron cannot pass on {word!r}, which ends in a newline. Use `schedule install`.")
    escaped = _SPECIAL_IN_PRINTF.sub(lambda found: f"\\{ord(found[0]):03o}", word)
    return f'"$(printf "{escaped}")"'


def _daemon_is_absent() -> bool:
    """Containers and WSL often have `crontab` but no daemon. False where we cannot see all processes."""
    names = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            names[process.name] = (process / "comm").read_bytes()
        except OSError:
            continue
    return "1" in names and not any(name.strip() in (b"cron", b"crond", b"fcron") for name in names.values())
