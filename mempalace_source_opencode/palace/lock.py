"""MemPalace's writer lock, and the one way to wait for it."""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from ..errors import Busy
from .private.imports import import_back_ends

_POLL_SECONDS = 0.1
_LONGEST_BUSY_SECONDS = 0.5


@contextmanager
def palace_lock(
    palace: str,
    wait: float = 0,
    pause: Callable[[float], object] = time.sleep,
    guard: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Iterator[None]:
    """Raises `Busy` after `wait` seconds. `pause` may raise to end the wait.

    `guard` is held together with the lock, and given back between tries.
    """
    give_up = time.monotonic() + wait
    while True:
        with ExitStack() as held:
            try:
                held.enter_context(guard())
                _take(palace, held)
            except Busy:
                if time.monotonic() >= give_up:
                    raise
            else:
                yield
                return
        pause(_POLL_SECONDS)


class Pacing:
    """Leaves gaps between holds that would follow each other so closely that no waiting writer got in."""

    def __init__(self, pause: Callable[[float], object]) -> None:
        self._pause = pause
        self._last_gap = self._released = -math.inf

    @contextmanager
    def hold(self) -> Iterator[None]:
        now = time.monotonic()
        rest_of_gap = self._released + 1.2 * _POLL_SECONDS - now
        if rest_of_gap <= 0 or now - self._last_gap > _LONGEST_BUSY_SECONDS:
            self._pause(max(rest_of_gap, 0))
            self._last_gap = time.monotonic()
        yield
        self._released = time.monotonic()


def _take(palace: str, held: ExitStack) -> None:
    import_back_ends()
    from mempalace.palace import MineAlreadyRunning, mine_palace_lock

    try:
        held.enter_context(mine_palace_lock(palace))
    except MineAlreadyRunning as error:
        holder = re.search(r"is held by (.*); wait", str(error), re.DOTALL)
        raise Busy(holder[1] if holder else "another writer") from error
