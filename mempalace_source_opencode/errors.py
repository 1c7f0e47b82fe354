"""Failures that a user can act on, and the exit codes."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    PARTLY_DONE = 3
    BUSY = 75
    INTERRUPTED = 130


class Failure(Exception):
    """Shown as one line without a traceback, so the message names the cause and the way out."""

    exit_code = Exit.FAILED


class UsageFailure(Failure):
    exit_code = Exit.USAGE


class NoSource(Failure):
    """The path names nothing that we can read."""


class Unreadable(Failure):
    """A store, conversation or transcript cannot be read. A run reports it and carries on."""


class Busy(Failure):
    """Another process holds the palace."""

    exit_code = Exit.BUSY

    def __init__(self, holder: str) -> None:
        super().__init__(
            f"The palace is held by {holder}. Nothing is lost: run `mempalace-opencode sync` once that "
            "process has ended. If it is an agent's `mempalace-mcp`, close that agent, and start "
            "`mempalace serve` before you reopen it so that both can write."
        )
        self.holder = holder


class VectorsDamaged(Failure):
    """The palace cannot be searched by meaning. Its texts are whole, so it can be searched by words."""

    def __init__(self, lost: int) -> None:
        super().__init__(
            f"The palace's vector index is damaged: search by meaning cannot find {lost:,} of its drawers. "
            "Their text is safe. Run `mempalace-opencode verify --repair`."
        )
        self.lost = lost
