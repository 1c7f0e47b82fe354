"""The private file that says what the timer runs, and the record of its last run.

A scheduler is given only the file's path. That keeps credentials out of files that others can read, keeps
cron's line short, and brings settings to Task Scheduler, which cannot set environment variables.
"""

import json
import os
import re
from datetime import datetime
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec

from ..errors import Failure
from ..support.atomic import write_private
from ..support.environment import own_command
from ..support.locations import Places

_OPTION = "--job="


class Job(msgspec.Struct, frozen=True):
    palace: str
    minutes: int
    scheduler: str
    python: str
    state: str
    environment: dict[str, str]

    def save(self, path: Path) -> None:
        # Unlike msgspec, json can write a value that is not UTF-8.
        write_private(path, json.dumps(msgspec.structs.asdict(self), indent=2).encode())

    @classmethod
    def load(cls, path: Path) -> "Job":
        try:
            job = msgspec.convert(json.loads(path.read_bytes()), cls)
        except (OSError, ValueError, msgspec.ValidationError) as error:
            raise Failure(
                f"Cannot read the timer's settings in {path}: {error}. "
                "Run `mempalace-opencode schedule install` again, or `schedule remove`."
            ) from error
        # 0.1.0 may have recorded the data folder, which holds this file, as the state folder.
        return msgspec.structs.replace(job, state=Places(job.palace, str(path.parent), job.state).state)


class Run(msgspec.Struct, frozen=True):
    started: datetime
    exit_code: int


def run_file(state: str) -> Path:
    return Path(state, "timer-run.json")


def errors_file(state: str) -> Path:
    """The last run's stderr, under a scheduler that has no journal or mail for it."""
    return Path(state, "timer-errors.log")


def last_run(job: Job) -> Run | None:
    try:
        return msgspec.json.decode(run_file(job.state).read_bytes(), type=Run)
    except (OSError, msgspec.DecodeError):
        return None


def sync_arguments(palace: str) -> list[str]:
    return ["sync", "--unattended", "--quiet", "--palace", palace, "--wait", "60"]


def job_command(path: Path) -> list[str]:
    """The path is URL-encoded with + for %, so no scheduler alters it and `job_named_in` can find it."""
    encoded = quote(os.fsencode(path.absolute().as_posix()), safe="/:").replace("%", "+")
    return [*own_command()[:-1], __package__, _OPTION + encoded]


def job_named_in(definition: str) -> Path | None:
    found = re.search(rf"{_OPTION}([\w/:.~+-]+)", definition)
    return Path(os.fsdecode(unquote_to_bytes(found[1].replace("+", "%")))) if found else None
