"""What the commands that run the pipeline share: their filters, their signals and their output."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from msgspec.structs import replace

from ..errors import Exit, Failure, UsageFailure
from ..stores.locations import default_stores
from ..support.dates import parse_period
from ..support.locations import Places
from ..support.path_matching import spellings
from ..support.progress import ProgressBar
from ..sync.request import Report, Request, Scope
from ..sync.start import Sync
from ..sync.summary import summary
from .common import json_option, palace_option, say, say_json, warn

F = TypeVar("F", bound=Callable[..., Any])


def combined(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


filter_options = combined(
    click.option(
        "--project", "projects", multiple=True, metavar="PATH", help="Only projects in or under PATH."
    ),
    click.option(
        "--since",
        metavar="DATE",
        help='Only conversations active since DATE (2026-08-14, 7d, "2 weeks ago").',
    ),
    click.option("--until", metavar="DATE", help="Only conversations begun by the end of DATE."),
)
run_options = combined(
    click.argument("path", required=False),
    palace_option,
    filter_options,
    click.option("--session", "sessions", multiple=True, metavar="ID", help="Only this conversation."),
    click.option(
        "--limit", type=click.IntRange(min=1), help="Only the newest N conversations that need work."
    ),
    click.option("--include-subagents", is_flag=True, help="Also conversations that an agent started."),
    click.option("--dry-run", is_flag=True, help="Show what would be done, and write nothing."),
    json_option,
    click.option("--quiet", "-q", is_flag=True, help="Print only errors."),
)
wait_option = click.option(
    "--wait", type=click.FloatRange(min=0), default=10, show_default=True, metavar="SECONDS",
    help="How long to wait for a busy palace.",
)  # fmt: skip


def whole_ids(given: Sequence[str], stores: list[str]) -> list[str]:
    """Each may be the start of an id that the transcripts, the forget list or the stores have."""
    if not given:
        return []
    from ..privacy.forget_list import ForgetList
    from ..search.session_ids import resolve_session, session_id_in
    from ..stores.catalog import headers_in
    from ..transcripts.folder import Folder

    known = {*Folder(Places.of()).ids(), *ForgetList(Places.of()).ids}
    if not known.issuperset(map(session_id_in, given)):
        known.update(header.id for header in headers_in(stores))
    return [resolve_session(text, known) for text in given]


def scope_from(
    path: str | None = None,
    projects: tuple[str, ...] = (),
    sessions: tuple[str, ...] = (),
    since: str | None = None,
    until: str | None = None,
    limit: int | None = None,
    include_subagents: bool = False,
) -> Scope:
    scope = Scope(default_stores())
    if path is not None:
        from ..sync.scope import scope_of_path

        scope = scope_of_path(path)
    if scope.projects and projects:
        raise UsageFailure(f"{path} already names a project. Give either that or --project.")
    if not all(word.strip() for word in (*projects, *sessions)):
        raise UsageFailure("--project and --session cannot be empty.")
    first, last = parse_period(since, until)
    return replace(
        scope,
        projects=scope.projects or [spelling for project in projects for spelling in spellings(project)],
        sessions=whole_ids(sessions, scope.stores),
        since=first,
        until=last,
        limit=limit,
        include_subagents=include_subagents,
    )


class _Interruption:
    """Ends the run at once on SIGINT or SIGTERM, unless it is writing: then as soon as that write ends."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self._writing = False

    @contextmanager
    def handling(self) -> Iterator[None]:
        earlier = {number: signal.signal(number, self._handle) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def _handle(self, *_: object) -> None:
        self.stop.set()
        if not self._writing:
            raise KeyboardInterrupt

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._writing = True
        try:
            yield
        finally:
            self._writing = False


def run(request: Request, *, show_progress: bool = True) -> Report:
    interruption = _Interruption()
    with ProgressBar(wanted=show_progress) as bar:
        sync = Sync(request, guard=interruption.deferred, stop=interruption.stop, progress=bar.show)
        try:
            with interruption.handling():
                sync.run()
        except KeyboardInterrupt:
            sync.report.exit_code = Exit.INTERRUPTED
            sync.report.notes.append("Interrupted. The next sync carries on from here.")
        except (Failure, OSError):
            pass  # It is in the report, beside what was done before.
    return sync.report


def run_and_report(request: Request, *, as_json: bool, quiet: bool) -> None:
    report = run(request, show_progress=not (as_json or quiet))
    if as_json:
        say_json(report)
    elif not quiet and (report.exit_code != Exit.FAILED or report.conversations):
        for line in summary(report, export_only=request.export_only):
            say(line)
        if request.export_only:
            say(f"Transcripts are in {request.places.transcripts}")
    # Under a timer any output becomes mail, and a busy palace is routine.
    finish(report, silent=request.unattended and report.exit_code == Exit.BUSY and not report.overdue)


def finish(report: Report, *, silent: bool = False) -> None:
    for problem in () if silent else report.errors:
        warn(f"mempalace-opencode: {problem}")
    if report.exit_code == Exit.INTERRUPTED:
        # Python would wait for a thread that is still embedding, or still calling an embedding server.
        sys.stdout.flush()
        os._exit(report.exit_code)
    if report.exit_code:
        raise click.exceptions.Exit(report.exit_code)
