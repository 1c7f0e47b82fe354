"""How the caller stops a run, watches it, and keeps it apart from its own use of the palace."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import msgspec

Guard = Callable[[], AbstractContextManager[object]]
# The stage's name, the work done and the whole.
Progress = Callable[[str, int, int], None]


class Stopped(Exception):
    """The run was told to stop, or is out of time."""


class StartOver(Exception):
    """The state turned out to be damaged or wrong, and has been discarded."""


class Control(msgspec.Struct, frozen=True):
    # Entered around each use of the palace.
    guard: Guard = nullcontext
    stop: threading.Event = msgspec.field(default_factory=threading.Event)
    progress: Progress = lambda stage, done, total: None
    deadline: float = float("inf")

    @property
    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    def check(self) -> None:
        if self.stop.is_set() or self.time_left < 0:
            raise Stopped

    def pause(self, seconds: float) -> None:
        self.stop.wait(seconds)
        self.check()
