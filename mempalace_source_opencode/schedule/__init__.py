"""The timer that runs `sync`. A user has one, under one scheduler, for one palace."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from ..errors import Exit, Failure, UsageFailure
from ..support.atomic import write_private
from ..support.environment import carried_environment, own_command, whole_environment
from ..support.locations import Places
from . import interval, macos
from .cron import Cron
from .job import Job, errors_file, job_command, job_named_in, last_run, run_file, sync_arguments
from .launchd import Launchd
from .scheduler import Scheduler, Timer
from .systemd import Systemd
from .windows import TaskScheduler

SCHEDULERS = {scheduler.name: scheduler for scheduler in (Launchd(), Systemd(), TaskScheduler(), Cron())}

_REINSTALL = "Run `mempalace-opencode schedule install` again."


class Status(msgspec.Struct, frozen=True):
    """`problems` keep the timer from working and `notes` do not. Each is a sentence with the way out."""

    installed: bool = False
    scheduler: str | None = None
    every: str | None = None
    palace: str | None = None
    last_run: datetime | None = None
    last_exit_code: int | None = None
    log: str | None = None
    problems: list[str] = []
    notes: list[str] = []


class Preview(msgspec.Struct, frozen=True):
    files: dict[str, str]
    left_out: list[str]


def install(places: Places, every: timedelta = interval.DEFAULT, scheduler: str | None = None) -> Status:
    """Put the timer in place of any earlier one. If that fails, the earlier one keeps its settings."""
    minutes = interval.in_minutes(every)
    earlier = _installed()
    chosen = _choose(scheduler, preferred=list(earlier))
    if obstacle := chosen.obstacle():
        raise Failure(f"Cannot use {chosen.name}: {obstacle}. Leave out --scheduler to use what is here.")
    surroundings = {name: os.environ[name] for name in ("HOME", "PATH", "TZ") if name in os.environ}
    environment = surroundings | whole_environment()
    job_file = _job_file(places)
    with _undone_on_failure(job_file):
        Job(places.palace, minutes, chosen.name, own_command()[0], places.state, environment).save(job_file)
        try:
            chosen.install(Timer(job_command(job_file), minutes, places.state))
            if not chosen.installed():
                raise Failure(
                    f"The scheduler ({chosen.name}) accepted the timer, but does not list it, so it is not "
                    "installed. `mempalace-opencode schedule print` gives one to put in place yourself."
                )
        except (Failure, OSError):
            if chosen not in earlier and chosen.installed():
                chosen.remove()
            raise
    for other, other_file in earlier.items():
        if other is not chosen:
            other.remove()
        if other_file and not (other_file.exists() and other_file.samefile(job_file)):
            _discard(other_file)
    run_file(places.state).unlink(missing_ok=True)
    return status(places)


def remove(places: Places) -> list[str]:
    """Take the timer and its saved settings away. Returns the schedulers that had one."""
    found = _installed()
    for scheduler in found:
        scheduler.remove()
    for job_file in (*filter(None, found.values()), _job_file(places)):
        _discard(job_file)
    return [scheduler.name for scheduler in found]


def status(places: Places) -> Status:
    """What the schedulers themselves say, whichever palace the timer is for."""
    found = _installed()
    if not found:
        return Status()
    scheduler, job_file = next(iter(found.items()))
    problems = list(filter(None, [scheduler.problem()]))
    notes = list(filter(None, [scheduler.note()]))
    if len(found) > 1:
        problems.append(f"There are timers under {' and '.join(s.name for s in found)}. {_REINSTALL}")
    try:
        job = Job.load(job_file) if job_file else None
    except Failure as failure:
        job = None
        problems.append(str(failure))
    if job is None:
        return Status(True, scheduler.name, problems=problems, notes=notes)

    log = Places(job.palace, places.data, job.state).log
    run = last_run(job)
    if not os.path.exists(job.python):
        problems.append(f"The timer runs {job.python}, which is gone. {_REINSTALL}")
    if run and run.exit_code not in (Exit.DONE, Exit.BUSY, Exit.INTERRUPTED):
        where = scheduler.errors_go_to or errors_file(job.state)
        problems.append(f"The last run ended with exit code {run.exit_code}. See {log} and {where}.")
    if sys.platform == "darwin" and not (run and run.exit_code == Exit.DONE):
        notes += filter(None, [macos.access_note(job.python, [job.palace, places.data, __path__[0]])])
    if os.path.realpath(job.palace) != os.path.realpath(places.palace):
        notes.append(f"It does not fill {places.palace}. To switch to that palace, install it again.")
    elif not os.path.isdir(job.palace):
        notes.append("The timer does not create the palace. Run `mempalace-opencode sync` once.")
    return Status(
        installed=True,
        scheduler=scheduler.name,
        every=interval.spell(job.minutes),
        palace=job.palace,
        last_run=run.started if run else None,
        last_exit_code=run.exit_code if run else None,
        log=str(log),
        problems=problems,
        notes=notes,
    )


def preview(places: Places, every: timedelta = interval.DEFAULT, scheduler: str | None = None) -> Preview:
    """A definition to put in place by hand. It needs no job file, and so can carry no credential."""
    minutes = interval.in_minutes(every)
    chosen = _choose(scheduler, preferred=list(_installed()))
    carried = {} if isinstance(chosen, TaskScheduler) else carried_environment()
    command = own_command() + sync_arguments(places.palace)
    if carried:
        # `env` would take a program whose path has an = for one more variable.
        shield = ["nice", "-n", "0"] if "=" in command[0] else []
        command = ["/usr/bin/env", *(f"{name}={value}" for name, value in carried.items()), *shield, *command]
    files = chosen.render(Timer(command, minutes, places.state))
    return Preview(files, [name for name in whole_environment() if name not in carried])


def _job_file(places: Places) -> Path:
    return Path(places.data, "timer.json")


def _installed() -> dict[Scheduler, Path | None]:
    """Each scheduler that has our timer, with its job file. A timer put in by hand has none."""
    return {
        scheduler: job_named_in(text) for scheduler in SCHEDULERS.values() if (text := scheduler.installed())
    }


def _choose(name: str | None, preferred: list[Scheduler]) -> Scheduler:
    if name is not None:
        if name not in SCHEDULERS:
            raise UsageFailure(f"Unknown scheduler {name!r}. Use one of {', '.join(SCHEDULERS)}.")
        return SCHEDULERS[name]
    native = {"darwin": ["launchd", "cron"], "win32": ["windows"]}.get(sys.platform, ["systemd", "cron"])
    obstacles = {}
    for scheduler in (*preferred, *(SCHEDULERS[name] for name in native)):
        obstacles[scheduler.name] = scheduler.obstacle()
        if obstacles[scheduler.name] is None:
            return scheduler
    reasons = "; ".join(f"{name}: {obstacle}" for name, obstacle in obstacles.items())
    raise Failure(
        f"This machine has no scheduler that works ({reasons}). Install cron, or have your own "
        "scheduler run `mempalace-opencode sync --unattended --quiet`."
    )


@contextmanager
def _undone_on_failure(file: Path) -> Iterator[None]:
    before = file.read_bytes() if file.exists() else None
    try:
        yield
    except BaseException:
        if before is None:
            file.unlink(missing_ok=True)
        else:
            write_private(file, before)
        raise


def _discard(job_file: Path) -> None:
    with suppress(Failure):
        state = Job.load(job_file).state
        run_file(state).unlink(missing_ok=True)
        errors_file(state).unlink(missing_ok=True)
    job_file.unlink(missing_ok=True)
