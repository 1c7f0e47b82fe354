"""Room on the palace's disk."""

import shutil

from ..errors import Failure

_MB = 1 << 20
# For journals, and for other programs that write meanwhile.
_MARGIN = 4 * _MB


def require_room(palace: str, size: int, purpose: str) -> None:
    free, needed = shutil.disk_usage(palace).free, size + _MARGIN
    if free < needed:
        raise Failure(
            f"The disk is too full to {purpose}: that needs {-(-needed // _MB):,} MB, and {palace} has "
            f"{free // _MB:,} MB free. Make room, and the next sync carries on."
        )
