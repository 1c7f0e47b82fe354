"""What a drawer carries besides its text."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from .. import __version__
from ..model import Header, Transcript
from ..support import dates
from .drawers import ID_PREFIX, Drawer, is_text_of, spoken

ADAPTER = "opencode"
PRIVACY_CLASS = "pii_potential"
# A hub takes no metadata of ours, so `added_by` marks its drawers and names their exchange.
STAND_IN = "opencode-hub:"
# The `added_by` of a note that an agent kept through our tools, and how its source begins.
AGENT = "opencode-agent"
NOTE_SOURCE = "opencode-note://"

Metadata = dict[str, Any]

# Type and meaning of each field beyond those that RFC 002 gives every drawer.
SCHEMA = {
    "session_id": ("string", "The conversation's id in OpenCode"),
    "title": ("string", "The conversation's title"),
    "directory": ("string", "The folder that the conversation ran in"),
    "model": ("string", "The provider and model that answered"),
    "files_changed": ("delimiter_joined_string", "Files that the exchange changed"),
    "authored_at": ("string", "When the exchange began, in local time; `filed_at` is the same"),
    "imported_at": ("string", "When the drawer was written, in local time"),
    "exchange_reach": ("int", "The time of the exchange's latest message, in epoch milliseconds"),
    "holders": ("delimiter_joined_string", "`since:session:exchange` for each conversation with this text"),
    "filed_in": ("string", "The `wing/room` that we chose; a drawer that is elsewhere was moved by the user"),
}
_MOST_FILES = 50
_HOLDER = re.compile(r"(\d+):([\w-]+):(\w+)")


class Holder(NamedTuple):
    """A conversation that has a drawer's text. The earliest gives the drawer its metadata."""

    since: int
    session_id: str
    exchange: str


class Row(NamedTuple):
    """A drawer as the palace has it."""

    id: str
    text: str
    metadata: Metadata

    @property
    def is_exact(self) -> bool:
        return self.id.startswith(ID_PREFIX) and self.metadata.get("adapter_name") == ADAPTER

    @property
    def is_edited(self) -> bool:
        """By the user: MemPalace's own tools date an edit."""
        is_dated = self.metadata.get("last_modified") != self.metadata.get("filed_at")
        is_whole = self.is_exact and "parent_drawer_id" not in self.metadata
        return is_dated and is_whole and not is_text_of(self.id, self.text)

    @property
    def stands_in_for(self) -> str:
        """The exchange, if we filed this drawer through a hub."""
        added_by = str(self.metadata.get("added_by"))
        return added_by.removeprefix(STAND_IN) if added_by.startswith(STAND_IN) else ""

    @property
    def holders(self) -> list[Holder]:
        entries = _HOLDER.findall(str(self.metadata.get("holders")))
        return [Holder(int(since), session_id, exchange) for since, session_id, exchange in entries]

    def position_in(self, session_id: str) -> int:
        """Among that conversation's drawers. It is known only for the one that gave the metadata, else 0."""
        index = self.metadata.get("chunk_index")
        is_own = self.is_exact and self.metadata.get("session_id") == session_id
        return index if is_own and isinstance(index, int) else 0

    @property
    def moved_to(self) -> Metadata:
        """The wing or room that the user gave it."""
        place = {"wing": self.metadata.get("wing"), "room": self.metadata.get("room")}
        if self.stands_in_for:
            return {} if self.id.startswith(f"drawer_{place['wing']}_{place['room']}_") else place
        chosen = self.metadata.get("filed_in", "").split("/")
        return {
            name: value for (name, value), ours in zip(place.items(), chosen, strict=False) if value != ours
        }


def source_of(session_id: str) -> str:
    return f"opencode://{session_id}"


def joined(holders: list[Holder]) -> str:
    return ";".join(f"{since}:{session_id}:{exchange}" for since, session_id, exchange in sorted(holders))


def room_of(transcript: Transcript) -> str:
    from mempalace.convo_miner import detect_convo_room

    return str(detect_convo_room(opening_of(transcript)))


def opening_of(transcript: Transcript) -> str:
    """All that MemPalace's miner reads to choose a room."""
    opening = ""
    for exchange in transcript.exchanges:
        opening += f"{spoken(exchange)}\n\n"
        if len(opening) >= 3000:
            break
    return opening


def _local_time(milliseconds: int) -> str:
    return dates.local(milliseconds).isoformat(timespec="milliseconds")


def of_text(text: str) -> Metadata:
    """The fields that are set once, when the drawer is written."""
    from mempalace.entities import entities_metadata
    from mempalace.miner import detect_hall

    return {
        "hall": detect_hall(text),
        "entities": entities_metadata(text),
        "added_by": ADAPTER,
        "adapter_name": ADAPTER,
        "adapter_version": __version__,
        "privacy_class": PRIVACY_CLASS,
        "ingest_mode": "chunked_content",
        "imported_at": _local_time(dates.now()),
    }


def of_conversation(drawer: Drawer, header: Header, wing: str, room: str) -> Metadata:
    """The fields that follow the conversation."""
    exchange = drawer.exchange
    return {
        "wing": wing,
        "room": room,
        "filed_in": f"{wing}/{room}",
        "source_file": source_of(header.id),
        "chunk_index": drawer.index,
        "session_id": header.id,
        "title": header.title[:300],
        "directory": header.directory,
        "model": exchange.model,
        "files_changed": ";".join(file.replace(";", " ") for file in exchange.files[:_MOST_FILES]),
        # Date filters and wake-up read `filed_at`.
        "filed_at": _local_time(exchange.time),
        "authored_at": _local_time(exchange.time),
        "exchange_reach": exchange.reach,
    }


def times_to_keep(old: Metadata, new: Metadata) -> Metadata:
    """Times that differ only by a time zone: travelling must not date a drawer anew."""
    kept = {}
    for name in ("filed_at", "authored_at"):
        with suppress(KeyError, TypeError, ValueError):
            shift = abs(datetime.fromisoformat(old[name]) - datetime.fromisoformat(new[name]))
            if shift <= timedelta(hours=26) and not shift % timedelta(minutes=15):
                kept[name] = old[name]
    return kept


def of_new_owner(owner: Holder) -> Metadata:
    """Takes the last owner's details off a drawer, until the new one's are written."""
    return {
        **dict.fromkeys(("title", "directory", "model", "files_changed"), ""),
        **dict.fromkeys(("filed_at", "authored_at"), _local_time(owner.since)),
        "source_file": source_of(owner.session_id),
        "session_id": owner.session_id,
    }
