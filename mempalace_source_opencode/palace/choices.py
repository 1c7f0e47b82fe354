"""What the user decided about one palace."""

from ..support.decisions import Durable, Versioned
from ..support.locations import Places


class Choices(Versioned):
    # The wing that `sync --wing` gave each conversation.
    wings: dict[str, str] = {}
    # Ids of drawers that the user deleted with MemPalace.
    deleted_drawers: list[str] = []


def choices_for(places: Places, *, dry_run: bool = False) -> Durable[Choices]:
    return Durable(places.choices, Choices, dry_run=dry_run)
