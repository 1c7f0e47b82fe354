from collections.abc import Iterator

import click

from ..errors import Exit, UsageFailure
from ..palace.identity import palace_exists
from ..privacy import forget
from ..privacy.forget import Preview, Target
from ..privacy.forget_list import ForgetList
from ..privacy.preview import preview
from ..settings import load_settings
from ..stores.locations import default_stores
from ..support import dates
from ..support.locations import Places
from ..support.path_matching import spellings
from ..support.text import counted, shorten
from ..sync.erasure import other_palaces
from ..sync.request import Request, Scope
from ..sync.state import State
from ..transcripts.filters import masker
from .common import confirmed, json_option, palace_option, say, say_json, warn, yes_option
from .running import finish, run, wait_option, whole_ids

_MOST_LINES = 30


@click.command("forget")
@click.argument("sessions", nargs=-1, metavar="[SESSION]...")
@click.option("--project", metavar="PATH", help="Every conversation in or under PATH, later ones too.")
@click.option("--before", metavar="DATE", help="Everything said before DATE.")
@click.option("--undo", is_flag=True, help="Take it back. The next sync files what OpenCode still has.")
@click.option("--list", "listing", is_flag=True, help="Show what is forgotten.")
@yes_option
@palace_option
@wait_option
@json_option
def command(
    sessions: tuple[str, ...],
    project: str | None,
    before: str | None,
    undo: bool,
    listing: bool,
    yes: bool,
    places: Places,
    wait: float,
    as_json: bool,
) -> None:
    """Remove conversations from the palace and the transcripts, and keep them out."""
    if sum(map(bool, (sessions, project, before, listing))) != 1:
        raise UsageFailure("Give exactly one of: session ids, --project PATH, --before DATE, --list.")
    target = Target(
        whole_ids(sessions, default_stores()),
        spellings(project) if project else [],
        dates.parse_date(before) if before else None,
    )
    if undo:
        forget.take_back(places, target)
        warn("Taken back. `mempalace-opencode sync` files what OpenCode still has.")
    if undo or listing:
        _list(places, as_json)
        return
    if target.before is not None and target.before > dates.now():
        raise UsageFailure(
            f"{before} is in the future, so turns still to come would be lost. Use `--before now`."
        )
    settings = load_settings()
    with State(places, read_only=True) as state:
        plan = preview(places, target, default_stores(), state.with_drawers())
    if project and not plan.losses:
        raise UsageFailure(f"No conversation is in or under {target.projects[0]}. Check the path.")
    for loss in plan.losses:
        loss.title, loss.directory = map(masker(settings).mask, (loss.title, loss.directory))
    for record in plan.records:
        record.text, record.topic = map(masker(settings).mask, (record.text, record.topic))
    _show(plan)
    if not (yes or confirmed("Forget this?")):
        warn("Nothing was forgotten.")
        raise click.exceptions.Exit(Exit.FAILED)
    forget.record(places, plan)
    # A note may be all that a conversation loses to a date.
    with State(places) as state:
        state.add_erasures({record.session_id for record in plan.records}, ["palace"])
    report = run(Request(places, settings, Scope(), wait=wait), show_progress=not as_json)
    if as_json:
        say_json({"forgotten": plan.losses, "notes_and_facts": plan.records, "report": report})
    elif report.exit_code == Exit.DONE:
        say("\n".join([f"Forgotten. Removed {counted(report.drawers_removed, 'drawer')}.", *report.notes]))
    else:
        say("Recorded. The next sync finishes the removal.")
    for palace in _other_holders(places, plan):
        warn(
            f"The palace {palace} has it too, until you run `mempalace-opencode sync --palace` with that path."
        )
    finish(report)


def _other_holders(places: Places, plan: Preview) -> Iterator[str]:
    """Palaces that lose these conversations only at their own next sync."""
    for other in other_palaces(places):
        with State(other, read_only=True) as state:
            if palace_exists(other.palace) and state.with_drawers([loss.session_id for loss in plan.losses]):
                yield other.palace


def _show(plan: Preview) -> None:
    for loss in plan.losses[:_MOST_LINES]:
        extent = "all" if loss.whole and not loss.inherited else counted(loss.exchanges, "exchange")
        warn(
            f"  {loss.session_id}  {dates.shown(loss.updated)}  {shorten(loss.title, 50)} ({extent})  {loss.directory}"
        )
        if loss.inherited:
            kept = counted(loss.inherited, "inherited exchange")
            warn(
                f"    It is a fork. The original keeps {kept}: forget {' '.join(loss.kept_in)} too to remove those."
            )
    exchanges = counted(sum(loss.exchanges for loss in plan.losses), "exchange")
    warn(
        f"This removes {exchanges} of {counted(len(plan.losses), 'conversation')}. OpenCode keeps its own copy."
    )
    if plan.records:
        warn(f"It also removes {plan.recorded} that the agent recorded, which `--undo` cannot bring back:")
    for record in plan.records[:_MOST_LINES]:
        words = f"{record.topic.replace('_', ' ') or record.kind}: {record.text}"
        warn(f"  {record.session_id}  {dates.shown(record.time)}  {shorten(words, 70)}")
    if plan.target.before is not None:
        warn(f"That is everything said before {dates.shown(plan.target.before)}.")
    if plan.out_of_reach:
        warn(
            f"These have no transcript, so they stay whole unless you forget them by id: {' '.join(plan.out_of_reach)}"
        )
    if plan.target.projects:
        warn("Later conversations in that folder stay out too.")


def _list(places: Places, as_json: bool) -> None:
    forgotten = ForgetList(places).value
    entries = {
        "sessions": sorted(forgotten.sessions),
        "deleted_in_opencode": forgotten.deleted,
        "projects": sorted(forgotten.projects),
        "before": [dates.shown(date) for date in forgotten.dates],
        "off_the_record": sorted(forgotten.pauses),
    }
    if as_json:
        say_json(entries)
    else:
        say(
            "\n".join(f"{kind}: {item}" for kind, items in entries.items() for item in items)
            or "Nothing is forgotten."
        )
