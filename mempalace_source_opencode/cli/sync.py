from typing import Any

import click

from ..settings import Settings, checked_wing, load_settings
from ..support.locations import Places
from ..sync.request import Report, Request, Scope
from ..sync.start import record_failure
from .running import run_and_report, run_options, scope_from, wait_option


@click.command("sync")
@run_options
@click.option("--wing", help="File the conversations of this run in this wing, from now on. '' undoes that.")
@wait_option
@click.option(
    "--time-limit",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Stop after this long.",
)
@click.option(
    "--unattended", is_flag=True, help="For timers: never create a palace, and keep quiet while it is busy."
)
def command(
    places: Places,
    wing: str | None,
    dry_run: bool,
    wait: float,
    time_limit: float | None,
    unattended: bool,
    as_json: bool,
    quiet: bool,
    **filters: Any,
) -> None:
    """File what is new in OpenCode.

    PATH is an OpenCode data folder, database or export, or a folder of projects. Without it, or with `~`,
    all history in the default store is meant.
    """
    try:
        settings, scope = load_settings(), scope_from(**filters)
    except Exception as error:
        if unattended:
            record_failure(Request(places, Settings(), Scope(), dry_run=dry_run), Report(), error)
        raise
    request = Request(
        places,
        settings,
        scope,
        wing=checked_wing(wing),
        dry_run=dry_run,
        unattended=unattended,
        wait=wait,
        time_limit=time_limit,
    )
    run_and_report(request, as_json=as_json, quiet=quiet)
