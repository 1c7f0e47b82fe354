"""What a run is asked to do, and what it reports."""

import msgspec

from ..errors import Exit
from ..settings import Settings
from ..support.locations import Places


class Scope(msgspec.Struct, frozen=True):
    """Which conversations a run takes up. Times are epoch milliseconds."""

    # Data folders, databases, export files or folders of them. None: only what is already filed.
    stores: list[str] = []
    projects: list[str] = []
    sessions: list[str] = []
    since: int | None = None
    until: int | None = None
    limit: int | None = None
    include_subagents: bool = False

    @property
    def is_filtered(self) -> bool:
        return bool(self.projects or self.sessions) or (self.since, self.until, self.limit) != (None,) * 3


class Request(msgspec.Struct, frozen=True):
    places: Places
    settings: Settings
    scope: Scope
    wing: str | None = None
    dry_run: bool = False
    export_only: bool = False
    # Started by the timer or the plugin, which do nothing unless the palace exists.
    unattended: bool = False
    # Seconds to wait for a busy palace, and for the whole run.
    wait: float = 0
    time_limit: float | None = None

    @property
    def is_live_turn(self) -> bool:
        """Somebody may be waiting for it, so it leaves upkeep to other runs."""
        return self.unattended and bool(self.scope.sessions)


class WingCount(msgspec.Struct):
    conversations: int = 0
    drawers: int = 0


class Report(msgspec.Struct):
    """`sync --json` prints this. Fields may be added, never renamed."""

    exit_code: Exit = Exit.DONE
    dry_run: bool = False
    route: str = "direct"
    conversations: int = 0
    transcripts_written: int = 0
    drawers_written: int = 0
    drawers_updated: int = 0
    drawers_removed: int = 0
    embedded: int = 0
    pending: int = 0
    # The palace has been busy for more than a day.
    overdue: bool = False
    wings: dict[str, WingCount] = {}
    left_out: dict[str, int] = {}
    parts_left_out: dict[str, int] = {}
    masked: dict[str, int] = {}
    notes: list[str] = []
    errors: list[str] = []

    def error(self, *problems: object) -> None:
        self.errors[:] = dict.fromkeys([*self.errors, *map(str, problems)])


def tally(counts: dict[str, int], more: dict[str, int]) -> None:
    for name, number in more.items():
        if number > 0:
            counts[name] = counts.get(name, 0) + number
