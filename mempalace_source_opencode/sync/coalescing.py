"""Two whole syncs of one store take turns. An unattended one leaves its work to the one that runs."""

from collections.abc import Generator

from ..support.atomic import digest, lock, remove
from .control import Control
from .request import Report, Request


def turns(request: Request, report: Report, control: Control) -> Generator[None, None, None]:
    """Yields each time that this run is to go through the stores."""
    name = request.places.palace_state / f"run-{digest(request.scope, length=8)}"
    running, again = lock(name.with_suffix(".lock")), name.with_suffix(".again")
    again.touch(0o600)
    must_run = not request.unattended
    while must_run or again.exists():
        try:
            running.acquire(timeout=0.2 if must_run else 0)
        except TimeoutError:
            if not must_run:
                report.route = "coalesced"
                return
            control.progress("Waiting for another sync", 0, 1)
            control.check()
            continue
        try:
            must_run = False
            remove(again)
            yield
        finally:
            running.release()
