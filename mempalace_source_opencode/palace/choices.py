"""What the user decided about one palace."""

from ..support.decisions import DecisionFile, Versioned
from ..support.locations import Places


class Choices(Versioned):
    # The wing that `sync --wing` gave each conversation.
    wings: dict[str, str] = {}
    # Ids of drawers that the user deleted with MemPalace.
    deleted_drawers: list[str] = []
    # Those whose text has changed since, as by a new masking rule. What they became is listed above.
    changed_deletions: list[str] = []
    # Conversations that were filed from export files, which a rebuilt palace gets back.
    imported: list[str] = []
    # The keys of the palaces in former homes whose choices are among these.
    inherited_from: list[str] = []


def choices_for(places: Places, *, dry_run: bool = False) -> DecisionFile[Choices]:
    return DecisionFile(places.choices, Choices, dry_run=dry_run)
