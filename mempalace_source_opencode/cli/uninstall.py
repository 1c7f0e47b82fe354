"""`mempalace-opencode uninstall`."""

import click

from .. import schedule
from ..live.install.steps import installed, uninstall
from ..support.locations import Places
from .common import say


@click.command("uninstall")
def command() -> None:
    """Remove the plugin and the timer. The palace and the transcripts stay."""
    places = Places.of()
    places = earlier.places if (earlier := installed(places)) else places
    files = uninstall(places)
    for file in files:
        say(f"Removed {file}")
    if schedulers := schedule.remove(places):
        say(f"Removed the timer from {' and '.join(schedulers)}.")
    if files:
        say("Restart OpenCode to unload the plugin.")
    elif not schedulers:
        say("Neither the plugin nor the timer is installed.")
    say(f"Kept the palace at {places.palace} and the transcripts in {places.transcripts}")
