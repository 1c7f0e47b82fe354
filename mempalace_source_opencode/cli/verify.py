from collections import Counter

import click

from ..audit.comparison import MISSING, Findings
from ..audit.verify import (
    NO_VECTOR,
    compare,
    mend_vectors,
    prepare_repair,
    take_back_deletions,
)
from ..errors import Exit
from ..settings import load_settings
from ..support.locations import Places
from ..support.progress import ProgressBar
from ..support.text import counted
from ..sync.request import Request
from .common import confirmed, json_option, palace_option, say, say_json, warn, yes_option
from .running import finish, run, scope_from, wait_option

_MOST_LINES = 30


@click.command("verify")
@click.argument("path", required=False)
@palace_option
@click.option("--repair", is_flag=True, help="Mend the differences. Asks before restoring missing drawers.")
@click.option("--restore-deleted", is_flag=True, help="Repair, and bring back the drawers that you deleted.")
@yes_option
@wait_option
@json_option
def command(
    path: str | None,
    places: Places,
    repair: bool,
    restore_deleted: bool,
    yes: bool,
    wait: float,
    as_json: bool,
) -> None:
    """Check that the stores, the transcripts and the palace agree. PATH is as for `sync`."""
    request = Request(places, load_settings(), scope_from(path), wait=wait)
    if restore_deleted:
        take_back_deletions(places)
    findings = _compare(request, as_json)
    if (repair or restore_deleted) and findings.differences:
        missing = [difference for difference in findings.differences if difference.kind == MISSING]
        for difference in missing:
            warn(f"  missing from {difference.session_id}: {difference.excerpt}")
        question = f"Restore {counted(len(missing), 'missing drawer')}? If not, they count as deleted by you"
        if any(difference.kind == NO_VECTOR for difference in findings.differences):
            with ProgressBar(wanted=not as_json) as bar:
                mend_vectors(request, bar.show)
        prepare_repair(request, findings, restore=not missing or yes or confirmed(question))
        report = run(request, show_progress=not as_json)
        if report.exit_code not in (Exit.DONE, Exit.PARTLY_DONE):
            finish(report)
        before, findings = len(findings.differences), _compare(request, as_json)
        warn(f"Mended {counted(before - len(findings.differences), 'difference')}.")
    if as_json:
        say_json(findings)
    else:
        _show(findings)
    if findings.differences or findings.errors:
        raise click.exceptions.Exit(Exit.FAILED)


def _compare(request: Request, as_json: bool) -> Findings:
    with ProgressBar(wanted=not as_json) as bar:
        return compare(request, bar.show)


def _show(findings: Findings) -> None:
    for difference in findings.differences[:_MOST_LINES]:
        say(f"{difference.kind}: {difference.session_id}  {difference.excerpt or ''}".rstrip())
    for problem in findings.errors:
        warn(f"mempalace-opencode: {problem}")
    say(
        f"Checked {counted(findings.conversations, 'conversation')} and {counted(findings.drawers, 'drawer')}."
    )
    for number, noun, what in (
        (findings.deleted_by_user, "drawer", "deleted by you"),
        (findings.edited_by_user, "drawer", "edited by you"),
        (findings.from_elsewhere, "conversation", "in the palace without a transcript here"),
    ):
        if number:
            say(f"Left as they are: {counted(number, noun)} {what}.")
    for entry in findings.not_filed[:_MOST_LINES]:
        say(f"Not filed: {entry}")
    if kinds := Counter(difference.kind for difference in findings.differences):
        listed = ", ".join(f"{kind} ({number:,})" for kind, number in kinds.most_common())
        say(f"Differences: {listed}. `mempalace-opencode verify --repair` mends them.")
    elif not findings.errors:
        say(f"{'Otherwise stores' if findings.not_filed else 'Stores'}, transcripts and palace agree.")
