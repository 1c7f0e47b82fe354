"""The project that a prompt was typed in."""

from pathlib import Path, PurePath

from ...index.reader import IndexReader
from ...model import Header
from ...palace.choices import choices_for
from ...palace.drawers import Deletions
from ...palace.wings import Wings
from ...privacy.policy import Policy
from ...search.filters import same_name
from ...settings import Settings
from ...support.atomic import digest
from ...support.locations import Places
from ..ipc.messages import Recall
from .reading import PalaceReader


class Project:
    def __init__(self, ask: Recall, places: Places, settings: Settings, index: IndexReader) -> None:
        self.places, self.index, self.policy = places, index, Policy(places, settings)
        self.deleted = Deletions(choices_for(places).value.deleted_drawers)
        self.wing = Wings(places, settings, lambda: _headers(ask)).for_folder(ask.directory, ask.project)
        known = sorted(index.conversations(), key=lambda conversation: -conversation.header.updated)
        others = [conversation for conversation in known if conversation.header.id != ask.session]
        # Latest first, and without the present one.
        self.conversations = [c.header for c in others if c.wing == self.wing]
        self.conversations_anywhere = [c.header for c in others]

        folders = (Path(ask.directory), *Path(ask.directory).parents)
        checkout = next((str(folder) for folder in folders if (folder / ".git").exists()), "")
        # A worktree belongs to the first checkout.
        root = next(
            (c.header.root for c in known if checkout and c.header.project_id == ask.project), checkout
        )
        is_excluded = any(self.policy.excludes_folder(ask.directory, top) for top in {root, checkout})
        self.is_saved = not (
            is_excluded or self.policy.hides(ask.session) or self.policy.is_off_record(ask.session)
        )

        # Of two projects called `api`, facts about that name belong to the one whose wing it is.
        name, other_wings = PurePath(root or ask.directory).name, {c.wing for c in known} - {self.wing}
        self.names = {self.wing} if any(same_name(wing, name) for wing in other_wings) else {self.wing, name}

    def standing_drawers(self, session_id: str, keys: list[str], palace: PalaceReader) -> dict[str, str]:
        """The texts of these exchanges' drawers, by id, but for those that the user has deleted or edited."""
        drawers = self.index.drawers_in(session_id, keys)
        changed = palace.changed_among({i: digest(text) for i, text in drawers.items()})
        return {i: text for i, text in drawers.items() if i not in changed and i not in self.deleted}


def _headers(ask: Recall) -> list[Header]:
    from ...stores.catalog import headers_in  # Seldom needed, and slow to import.

    return list(headers_in(ask.window.stores))
