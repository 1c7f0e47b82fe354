"""What the scheduler starts: one sync, with the settings that were in force at install."""

import os
import sys
from contextlib import suppress
from datetime import datetime

from ..errors import Exit, Failure
from ..support.atomic import make_private_folder, write_json
from ..support.environment import is_setting
from ..support.process import spare_the_collector
from . import SCHEDULERS
from .job import Job, Run, errors_file, job_named_in, last_run, run_file, sync_arguments


def run(job: Job) -> int:
    started = datetime.now().astimezone()
    scheduler = SCHEDULERS[job.scheduler]
    if scheduler.starts_early(job.minutes) and not is_due(job, started):
        return Exit.DONE
    for name in list(filter(is_setting, os.environ)):
        del os.environ[name]
    os.environ.update(job.environment)
    if scheduler.errors_go_to is None:
        errors = errors_file(job.state)
        make_private_folder(errors.parent)
        # Never closed, so that the traceback of a crash lands there too.
        sys.stdout = sys.stderr = errors.open("w", 1, "utf-8", "backslashreplace")
    exit_code: int = Exit.FAILED
    try:
        exit_code = _sync(job.palace)
    finally:
        with suppress(OSError):  # A full disk must not hide what the sync had to say about it.
            write_json(run_file(job.state), Run(started, int(exit_code)))
    return exit_code


def is_due(job: Job, now: datetime) -> bool:
    """Whether the present interval, counted from midnight, still lacks its run."""
    last = last_run(job)
    if last is None or last.exit_code in (Exit.BUSY, Exit.INTERRUPTED):
        return True
    before, present = (
        (time.date(), (time.hour * 60 + time.minute) // job.minutes) for time in (last.started, now)
    )
    return before != present


def _sync(palace: str) -> int:
    from ..cli import main  # Only now, because libraries read the environment as they are imported.

    try:
        main(sync_arguments(palace), "mempalace-opencode")
    except SystemExit as end:
        if isinstance(end.code, str):
            raise
        return end.code or Exit.DONE
    return Exit.DONE


if __name__ == "__main__":
    spare_the_collector()
    job_file = job_named_in(" ".join(sys.argv[1:]))
    if job_file is None:
        sys.exit("This is the timer's entry point. Use `mempalace-opencode schedule`.")
    try:
        sys.exit(run(Job.load(job_file)))
    except Failure as failure:
        sys.exit(f"mempalace-opencode: {failure}")
