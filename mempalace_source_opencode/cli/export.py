from typing import Any

import click

from ..settings import load_settings
from ..support.locations import Places
from ..sync.request import Request
from .running import run_and_report, run_options, scope_from


@click.command("export")
@run_options
def command(places: Places, dry_run: bool, as_json: bool, quiet: bool, **filters: Any) -> None:
    """Write the transcripts, and leave the palace alone. PATH is as for `sync`."""
    request = Request(places, load_settings(), scope_from(**filters), dry_run=dry_run, export_only=True)
    run_and_report(request, as_json=as_json, quiet=quiet)
