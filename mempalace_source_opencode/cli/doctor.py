"""`mempalace-opencode doctor`."""

import logging

import click

from ..errors import Exit
from ..live.install.checks import examine
from ..support.locations import Places
from .common import json_option, palace_option, say, say_json


@click.command("doctor")
@palace_option
@json_option
def command(places: Places, as_json: bool) -> None:
    """Check each link from OpenCode to the palace and back. Exits 1 if one is broken."""
    # MemPalace logs a traceback for each fault that the findings put in one line.
    logging.disable()
    findings = []
    for finding in examine(places):
        findings.append(finding)
        if not as_json:
            say(f"{finding.verdict:<8} {finding.link:<11} {finding.detail}")
    if as_json:
        say_json(findings)
    if any(finding.verdict == "problem" for finding in findings):
        raise click.exceptions.Exit(Exit.FAILED)
