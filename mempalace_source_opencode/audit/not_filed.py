"""Transcripts that a plain sync leaves out of the palace, because they come from another store."""

import os
from collections import Counter
from collections.abc import Container

import msgspec

from ..model import origin_store
from ..support.locations import Places
from ..support.text import command_line, counted
from ..sync.survey import Survey


class NotFiled(msgspec.Struct):
    store: str
    conversations: int
    command: str

    def __str__(self) -> str:
        return f"{counted(self.conversations, 'transcript')} from another store. To file: {self.command}"


def not_filed(found: Survey, with_drawers: Container[str], palace: str) -> list[NotFiled]:
    entries = (entry for key, entry in found.elsewhere.items() if key not in with_drawers)
    stores = Counter(_store(entry.origins[0]) for entry in entries if entry.exchanges)
    option = [] if palace == Places.of().palace else ["--palace", palace]
    return [
        NotFiled(store, count, command_line(["mempalace-opencode", "sync", store, *option]))
        for store, count in stores.most_common()
    ]


def _store(origin: str) -> str:
    path = origin_store(origin)
    # A JSON tree is found through its data folder.
    return os.path.dirname(path) if os.path.isdir(path) else path
