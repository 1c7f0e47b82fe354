"""The conversations that fit some filters."""

from collections.abc import Callable, Iterable
from datetime import datetime

import msgspec

from ..model import Transcript
from ..palace.wings import Wings
from ..privacy.policy import Policy
from ..settings import Settings
from ..support import dates
from ..support.locations import Places
from ..support.text import counted
from ..transcripts.folder import Folder
from .filters import Filters


class Conversation(msgspec.Struct):
    """`sessions --json` prints this. Fields may be added, never renamed."""

    id: str
    title: str
    directory: str
    created: datetime
    updated: datetime
    exchanges: int
    files_changed: list[str]
    wing: str = ""


_Known = tuple[Transcript, str]


def described(transcript: Transcript, wing: str = "") -> Conversation:
    header = transcript.header
    return Conversation(
        id=header.id,
        title=header.title,
        directory=header.directory,
        created=dates.local(header.created).astimezone(),
        updated=dates.local(header.updated).astimezone(),
        exchanges=len(transcript.exchanges),
        files_changed=sorted({file for exchange in transcript.exchanges for file in exchange.files}),
        wing=wing,
    )


def conversations(
    filters: Filters,
    *,
    places: Places,
    settings: Settings,
    with_excluded: bool = False,
    report: Callable[[str], None] = lambda problem: None,
) -> list[Conversation]:
    """Newest first. An excluded conversation keeps its transcript, which only its owner may see."""
    tests = _tests(filters).values()
    known = _known(places, settings, with_excluded, report)
    found = [described(*one) for one in known if all(test(*one) for test in tests)]
    return sorted(found, key=lambda conversation: conversation.updated, reverse=True)


def why_empty(filters: Filters, *, places: Places, settings: Settings, with_excluded: bool = False) -> str:
    """Names the filter that leaves no conversation. Empty if some are left."""
    left = known = _known(places, settings, with_excluded, lambda problem: None)
    if not known:
        return "There are no conversations yet. `mempalace-opencode sync` takes them in."
    tests = _tests(filters)
    for name, test in tests.items():
        if not any(test(*one) for one in known):
            return f"Of {counted(len(known), 'conversation')}, none fits {name}."
    applied: list[str] = []
    for name, test in tests.items():
        if not (fewer := [one for one in left if test(*one)]):
            return f"Of {counted(len(left), 'conversation')} with {' '.join(applied)}, none fits {name}."
        left = fewer
        applied.append(name)
    return ""


def _known(
    places: Places, settings: Settings, with_excluded: bool, report: Callable[[str], None]
) -> list[_Known]:
    policy = Policy(places, settings)
    kept = map(policy.kept if with_excluded else policy.shown, Folder(places).load_all(report))
    transcripts = [t for t in kept if t and t.exchanges and (with_excluded or not policy.barred(t.header))]
    headers = [transcript.header for transcript in transcripts]
    wings = Wings(places, settings, lambda: headers, dry_run=True)
    wings.assign(headers)
    return [(transcript, wings.of(transcript.header)) for transcript in transcripts]


def _tests(filters: Filters) -> dict[str, Callable[[Transcript, str], bool]]:
    """One for each filter that is given, by its name on the command line."""
    since, until = filters.since, filters.until
    tests: Iterable[tuple[object, str, Callable[[Transcript, str], bool]]] = (
        (
            next(iter(filters.projects), None),
            "--project",
            lambda t, wing: filters.fits_project(t.header, wing),
        ),
        (filters.wing, "--wing", lambda _, wing: filters.fits_wing(wing)),
        (
            next(iter(filters.sessions), filters.not_session),
            "--session",
            lambda t, _: filters.fits_session(t.header.id),
        ),
        (since and dates.shown(since), "--since", lambda t, _: t.header.updated >= (since or 0)),
        (until and dates.shown(until), "--until", lambda t, _: t.header.created < (until or 0)),
        (filters.title, "--title", lambda t, _: filters.fits_title(t.header.title)),
        (filters.file, "--file", lambda t, _: _changed(t, filters)),
    )
    return {f"{option} {given}": test for given, option, test in tests if given is not None}


def _changed(transcript: Transcript, filters: Filters) -> bool:
    files = {file for exchange in transcript.exchanges for file in exchange.files}
    return any(filters.fits_file(file, transcript.header.directory) for file in files)
