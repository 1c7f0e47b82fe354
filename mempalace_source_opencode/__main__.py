"""Starts `mempalace-opencode`. Importing is nearly all that a sync with nothing to do takes time for."""

import sys
from contextlib import suppress

from .errors import Failure
from .support.process import prepare_streams, spare_the_collector


def main() -> None:
    spare_the_collector()
    if sys.argv[1:] == ["sync"]:  # There is nothing to parse, and Click is a sixth of the imports.
        with suppress(Failure, OSError):  # The command proper explains these.
            if _report_if_idle():
                return
    from . import cli

    cli.main()


def _report_if_idle() -> bool:
    from .settings import load_settings
    from .stores.locations import default_stores
    from .support.locations import Places
    from .sync.health import record_outcome
    from .sync.idle import IdleCheck
    from .sync.request import Report, Request, Scope
    from .sync.summary import summary

    request = Request(Places.of(), load_settings(), Scope(default_stores()))
    if (left_out := IdleCheck(request).last_left_out()) is None:
        return False
    record_outcome(request, report := Report(left_out=left_out))
    prepare_streams()
    print(*summary(report), sep="\n", flush=True)
    return True


if __name__ == "__main__":
    main()
