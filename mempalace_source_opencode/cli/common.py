"""Options and output that the commands share."""

import json
import sys

import click
import msgspec

from ..errors import UsageFailure
from ..palace.hidden import hidden_palace
from ..palace.identity import revision_file
from ..support.locations import Places
from ..support.text import printable


def _places(context: click.Context, _: click.Parameter, palace: str | None) -> Places:
    places = Places.of(palace)
    # `doctor` has it among its findings.
    if palace is None and context.command.name != "doctor" and (problem := hidden_palace(places.palace)):
        if not revision_file(places.palace).exists():  # Nothing is filed there yet.
            raise UsageFailure(problem)
        warn(problem)
    return places


palace_option = click.option(
    "--palace",
    "places",
    type=click.Path(file_okay=False),
    callback=_places,
    help="The palace to use, in place of MemPalace's own setting.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON only.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def say(text: str = "") -> None:
    click.echo(printable(text))


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def say_json(value: object) -> None:
    # ASCII escapes keep the 8-bit control characters, which JSON allows raw, away from the terminal.
    click.echo(json.dumps(msgspec.to_builtins(value, enc_hook=str), indent=2))


def confirmed(question: str, *, default: bool = False) -> bool:
    try:
        return click.confirm(question, default=default, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        raise UsageFailure(
            "Nobody is there to answer, so nothing was changed. Add --yes to go ahead."
        ) from None
