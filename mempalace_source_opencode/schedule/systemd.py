"""A systemd user timer."""

import os
import re
from pathlib import Path

from ..errors import Exit, Failure
from ..support.atomic import write_private
from ..support.locations import APP
from .scheduler import DESCRIPTION, LONGEST_RUN_HOURS, Scheduler, Timer, ask, demand

SERVICE = f"{APP}.service"
TIMER = f"{APP}.timer"

_SYSTEMCTL = ("systemctl", "--user")
_PLAIN = re.compile(r"[\w/:.,=+~@-]+", re.ASCII)


class Systemd(Scheduler):
    name = "systemd"
    errors_go_to = f"`journalctl --user -u {APP}`"

    def obstacle(self) -> str | None:
        try:
            _folder_in_use()
        except Failure as failure:
            return str(failure)
        return None

    def render(self, timer: Timer) -> dict[str, str]:
        command = timer.command
        if not _PLAIN.fullmatch(command[0]):
            # systemd refuses quotes, backslashes and control characters in a program's path, even escaped.
            command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
        return {
            SERVICE: (
                f"[Unit]\nDescription={DESCRIPTION}\n\n"
                "[Service]\nType=oneshot\n"
                f"ExecStart={' '.join(map(_quote, command))}\n"
                f"SuccessExitStatus={Exit.BUSY} {Exit.INTERRUPTED}\n"
                f"TimeoutStartSec={LONGEST_RUN_HOURS}h\n"
                f"SyslogIdentifier={APP}\n"
                "Nice=19\nIOSchedulingClass=best-effort\nIOSchedulingPriority=7\n"
            ),
            TIMER: (
                f"[Unit]\nDescription={DESCRIPTION} regularly\n\n"
                f"[Timer]\nOnCalendar={_calendar(timer.minutes)}\nPersistent=true\n"
                f"RandomizedDelaySec={min(timer.minutes * 4, 60)}\nAccuracySec=10\n\n"
                "[Install]\nWantedBy=timers.target\n"
            ),
        }

    def install(self, timer: Timer) -> None:
        folder = _folder_in_use()
        for name, text in self.render(timer).items():
            write_private(folder / name, text.encode())
            (folder / name).chmod(0o644)  # systemd warns of a unit that is private; these hold no secret.
        demand(*_SYSTEMCTL, "daemon-reload")
        demand(*_SYSTEMCTL, "enable", TIMER)
        demand(*_SYSTEMCTL, "restart", TIMER)

    def installed(self) -> str:
        units = (folder / name for folder in _folders() for name in (SERVICE, TIMER))
        return "".join(unit.read_text("utf-8", "replace") for unit in units if unit.is_file())

    def remove(self) -> None:
        # The files go even when the manager is out of reach, as it is under `su`.
        reachable = self.obstacle() is None
        if reachable:
            ask(*_SYSTEMCTL, "stop", TIMER, SERVICE)
            ask(*_SYSTEMCTL, "clean", "--what=state", TIMER)
            ask(*_SYSTEMCTL, "reset-failed", SERVICE)
        for folder in _folders():
            for name in (f"timers.target.wants/{TIMER}", TIMER, SERVICE):
                (folder / name).unlink(missing_ok=True)
        if reachable:
            demand(*_SYSTEMCTL, "daemon-reload")

    def problem(self) -> str | None:
        if obstacle := self.obstacle():
            return f"systemd cannot be asked about the timer: {obstacle}. Check from a login session."
        if all(ask(*_SYSTEMCTL, question, TIMER).ok for question in ("is-active", "is-enabled")):
            return None
        return f"The timer is stopped or disabled. Run `systemctl --user enable --now {TIMER}`."

    def note(self) -> str | None:
        import getpass

        if Path("/var/lib/systemd/linger", getpass.getuser()).exists():
            return None
        return "It runs while you are logged in. To keep it running after that: `loginctl enable-linger`."


def _folders() -> list[Path]:
    homes = (os.environ.get("XDG_CONFIG_HOME", ""), Path.home() / ".config")
    return [Path(home, "systemd", "user") for home in homes if os.path.isabs(home)]


def _folder_in_use() -> Path:
    """The manager does not see an XDG_CONFIG_HOME that only the shell sets, so we ask where it looks."""
    reply = ask(*_SYSTEMCTL, "show", "--property=UnitPath", "--value")
    if not reply.ok:
        raise Failure(f"no user manager answers ({reply.complaint})")
    searched = {
        os.path.realpath(_unquote(word)) for word in re.findall(r'"(?:[^"\\]|\\.)*"|\S+', reply.output)
    }
    for folder in _folders():
        if os.path.realpath(folder) in searched:
            return folder
    raise Failure(f"the user manager does not read {_folders()[0]}")


def _calendar(minutes: int) -> str:
    if minutes < 60:
        return f"*:0/{minutes}"
    return "daily" if minutes == 24 * 60 else f"0/{minutes // 60}:00"


def _quote(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\x{byte:02x}"
        for byte in os.fsencode(word)
    )
    return '"' + escaped.replace("%", "%%").replace("$", "$$") + '"'


def _unquote(word: str) -> str:
    if not word.startswith('"'):
        return word
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "t": "\t"}.get(found[1], found[1]), word[1:-1])
