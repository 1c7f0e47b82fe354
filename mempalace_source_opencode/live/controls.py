"""The commands by which the user steers memory from inside OpenCode. No model and no worker takes part."""

import re

from ..errors import Failure, UsageFailure
from ..model import Header
from ..palace.private import WRITING_TOOLS
from ..privacy import forget
from ..privacy.policy import Policy
from ..support.text import counted, shorten
from .ipc import pending
from .ipc.installation import Installation
from .ipc.messages import Answer, Begin, Call, Capture, Control, Permit, Window
from .memory_free import VARIABLE, is_memory_free

UNRECORDED = "Nothing was written: this conversation is off the record, or excluded from memory."
_SESSION = re.compile(r"ses_[\w-]{1,124}")


def begin(installation: Installation, ask: Begin) -> Answer:
    if not is_memory_free(ask.directory, ask.program, lambda: _in_store(ask)):
        return Answer()
    try:
        forget.pause(installation.places, ask.session, ask.since)
    except (Failure, OSError) as error:
        return Answer(problem=str(error), memory_free=True)
    notice = f"{VARIABLE} is set. Nothing is recalled, and this conversation is off the record."
    return Answer(notice=notice, memory_free=True)


def permit(installation: Installation, ask: Permit) -> Answer:
    """An MCP server is not told which conversation calls it, so the plugin asks first."""
    is_refused = ask.tool.endswith(WRITING_TOOLS) and is_unrecorded(installation, ask)
    return Answer(problem=UNRECORDED * is_refused)


def is_unrecorded(installation: Installation, ask: Call | Permit) -> bool:
    policy = Policy(installation.places, installation.settings(ask.window))
    if (
        policy.is_off_record(ask.session)
        or policy.hides(ask.session)
        or policy.excludes_folder(ask.directory)
    ):
        return True
    # Only the store has its present title, and the first checkout of a worktree.
    header = _in_store(ask) if policy.exclusions or policy.forgotten.value.projects else None
    return bool(header and policy.barred(header))


def _in_store(ask: Begin | Call | Permit) -> Header | None:
    from ..stores.catalog import Catalog

    with Catalog(ask.window.stores) as catalog:
        listed = catalog.scan([ask.session]).conversations.get(ask.session)
    return listed.header if listed else None


def carry_out(installation: Installation, ask: Control) -> str:
    """Returns what to tell the user."""
    places = installation.places
    unsent = " The words after the command were not sent." if ask.argument.strip() else ""
    match ask.name:
        case "mempalace-off":
            forget.pause(places, ask.session)
            return (
                "Off the record. Nothing said here is saved until you type /mempalace-on. "
                f"Earlier turns stay in memory; /mempalace-forget removes them too.{unsent}"
            )
        case "mempalace-on":
            forget.resume(places, ask.session)
            if Policy(places, installation.settings(ask.window)).hides(ask.session):
                return (
                    "This conversation is still not saved, since it is forgotten or your settings exclude it. "
                    f"`mempalace-opencode forget --undo {ask.session}` takes back a forget."
                )
            return f"Back on the record. What was said meanwhile stays out of memory.{unsent}"
        case "mempalace-forget":
            return _forget(installation, ask)
        case "mempalace-recalled":
            from .recall.history import shown

            return shown(places, ask.session) or "Memory has told this conversation nothing."
    raise UsageFailure("There is no such command. Restart OpenCode to load the present ones.")


def _forget(installation: Installation, ask: Control) -> str:
    # `opencode run` puts quotes around its arguments.
    sessions = ask.argument.replace('"', " ").split() or [ask.session]
    if not all(map(_SESSION.fullmatch, sessions)):
        raise UsageFailure(
            "Give a conversation's id (ses_…), or nothing for this one. /mempalace-search finds the id."
        )
    chosen, extent = preview(installation, ask.window, sessions)
    forget.record(installation.places, chosen)
    pending.add(installation, Capture(sessions[0], window=Window((), ask.window.setting_variables)))
    return (
        f"Forgotten: {extent}. Later turns there are not saved either. OpenCode keeps its own copy, and "
        f"`mempalace-opencode forget --undo {' '.join(sessions)}` files that again."
    )


def preview(installation: Installation, window: Window, sessions: list[str]) -> tuple[forget.Preview, str]:
    """What forgetting them would remove, and that in words."""
    from ..privacy.preview import preview
    from ..transcripts.filters import masker

    chosen = preview(installation.places, forget.Target(sessions), window.stores)
    mask = masker(installation.settings(window)).mask
    titles = [f'"{shorten(mask(loss.title), 60)}"' for loss in chosen.losses if loss.session_id in sessions]
    others = len(chosen.losses) - len(titles)
    exchanges = counted(sum(loss.exchanges for loss in chosen.losses), "exchange")
    related = f" and {counted(others, 'related conversation')}" if others else ""
    recorded = chosen.recorded and f", and for good {chosen.recorded} that the agent recorded"
    return chosen, f"{', '.join(titles)}{related} ({exchanges}{recorded})"
