"""`mempalace-opencode schedule`."""

import os
from datetime import timedelta

import click

from .. import schedule
from ..errors import Exit
from ..schedule import interval
from ..settings import load_settings
from ..support.locations import Places
from .common import json_option, palace_option, say, say_json, warn

every_option = click.option(
    "--every",
    default=interval.spell(interval.in_minutes(interval.DEFAULT)),
    show_default=True,
    metavar="INTERVAL",
    callback=lambda _context, _option, text: interval.parse(text),
    help="How often to sync, such as 5m, 2h or 1d.",
)
scheduler_option = click.option(
    "--scheduler",
    type=click.Choice(list(schedule.SCHEDULERS)),
    help="The scheduler to use, in place of the one that this machine has.",
)


@click.group("schedule")
def command() -> None:
    """Sync on a timer: systemd, cron, launchd or Task Scheduler."""


@command.command()
@every_option
@scheduler_option
@palace_option
def install(every: timedelta, scheduler: str | None, places: Places) -> None:
    """Install the timer, or replace it, with the settings now in force."""
    load_settings()  # A wrong setting is reported now, while someone is watching.
    _describe(schedule.install(places, every, scheduler))


@command.command()
def remove() -> None:
    """Remove the timer and the settings saved for it."""
    removed = schedule.remove(Places.of())
    say(f"Removed the timer from {' and '.join(removed)}." if removed else "No timer is installed.")


@command.command()
@json_option
@palace_option
def status(as_json: bool, places: Places) -> None:
    """Show the timer and its last run. Exits 1 if something keeps it from working."""
    found = schedule.status(places)
    if as_json:
        say_json(found)
    else:
        _describe(found)
    if found.problems:
        click.get_current_context().exit(Exit.FAILED)


@command.command("print")
@every_option
@scheduler_option
@palace_option
def print_(every: timedelta, scheduler: str | None, places: Places) -> None:
    """Print a timer to put in place yourself. Changes nothing."""
    preview = schedule.preview(places, every, scheduler)
    texts = [f"# {name}\n{text}" if len(preview.files) > 1 else text for name, text in preview.files.items()]
    click.echo(os.fsencode("\n".join(texts)), nl=False)  # Bytes, since the paths must arrive unchanged.
    if preview.left_out:
        warn(
            f"This timer will run without {', '.join(preview.left_out)}. "
            "`mempalace-opencode schedule install` carries them in a private file."
        )


def _describe(timer: schedule.Status) -> None:
    if not timer.installed:
        say("No timer is installed. Add one with `mempalace-opencode schedule install`.")
        return
    say(f"Timer:    {timer.scheduler}" + (f", every {timer.every}" if timer.every else ""))
    if timer.palace:
        ran = timer.last_run and f"{timer.last_run:%Y-%m-%d %H:%M}, exit code {timer.last_exit_code}"
        say(f"Palace:   {timer.palace}\nLast run: {ran or 'none yet'}\nLog:      {timer.log}")
    for note in timer.notes:
        say(note)
    for problem in timer.problems:
        warn(problem)
