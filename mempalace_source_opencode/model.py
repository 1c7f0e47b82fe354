"""Plain data that passes between the stages. Times are epoch milliseconds."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

import msgspec

Role = Literal["user", "assistant"]


class Header(msgspec.Struct, omit_defaults=True):
    """What is known of a conversation without reading its messages."""

    id: str
    created: int
    updated: int
    title: str = ""
    directory: str = ""
    # The repository's first checkout and its id in OpenCode. Empty outside git.
    root: str = ""
    project_id: str = ""
    # Set when an agent started the conversation.
    parent_id: str = ""
    # The store's own record of the conversation is damaged, so its title is not known.
    title_is_lost: bool = False

    @property
    def project_folder(self) -> str:
        return self.root or self.directory


class Block(msgspec.Struct):
    role: Role
    text: str


class Message(msgspec.Struct):
    time: int
    role: Role
    # An assistant's message holds a user's block when the person answered the question tool.
    blocks: list[Block] = []
    files: list[str] = []
    commands: list[str] = []
    model: str = ""
    undone: bool = False
    # A pending undo takes its later parts.
    partly_undone: bool = False
    # OpenCode's migration to 2.x drops such a message, so its absence there is no deletion.
    lost_in_migration: bool = False
    origin: str = ""
    # For each call that failed: its command or tool on one line, then a few lines of the error.
    errors: list[str] = []
    id: str = ""
    # Taken from an older layer, because the import into the newer one seems to have missed it.
    salvaged: bool = False


class Checkpoint(msgspec.Struct, omit_defaults=True):
    """How far a layer had got when it was read. A later reading tells an undo from a loss by it."""

    # The time of the conversation's latest message.
    time: int = 0
    # OpenCode's count of its writes to the conversation.
    sequence: int | None = None
    # When the store's most recently used other conversations were created and updated.
    others: list[tuple[int, int]] = []


class Copy(msgspec.Struct):
    """A conversation as one layer holds it."""

    header: Header
    messages: list[Message]
    # When it was copied here from an older layer, if it was and the layer can tell.
    copied_at: int | None = None
    left_out: Counter[str] = msgspec.field(default_factory=Counter)
    # The times of messages that have no parts at all, as after pruning, or have a damaged one.
    hollow: set[int] = set()
    # Files or tables that were passed over.
    damaged: list[str] = []
    checkpoint: Checkpoint = msgspec.field(default_factory=Checkpoint)


class Removals(msgspec.Struct):
    """What a layer can tell about the messages that it no longer has."""

    # Those that OpenCode was asked to remove, whole or in part.
    ids: set[str] = set()
    times: set[int] = set()
    # Those of the times that were removed since the checkpoint.
    recent: set[int] = set()
    # The times of messages that it wrote and was never asked to remove, but which are gone.
    pruned: set[int] = set()
    # A message that is gone and was later than this time may have been undone.
    doubtful_after: int | None = None
    # Anything else went by accident.
    complete: bool = False


class Listing(msgspec.Struct):
    header: Header
    # Any text that changes whenever the conversation does.
    fingerprint: str


class Layer(Protocol):
    """One layout of conversations in one place. A store may hold several."""

    # The file or folder read: the store itself, or an entry of the store's folder.
    path: Path
    name: str
    # Of two layers with the same conversation, the higher generation wins.
    generation: int

    def listings(self, only: Collection[str], left_out: Counter[str]) -> Iterable[Listing]:
        """Every conversation, or at least those in `only` when that is not empty."""

    def read(self, session_id: str) -> Copy: ...

    def watched(self) -> list[Path] | None:
        """Files or folders of which one changes with any change, or None if there is no such short list."""

    def close(self) -> None: ...


@runtime_checkable
class KeepsHistory(Protocol):
    """A layer with a record of its own writes."""

    def removals(self, session_id: str, since: Checkpoint) -> Removals: ...


def origin_of(layer: Layer) -> str:
    return f"{layer.path}#{layer.name}"


def origin_store(origin: str) -> str:
    """The path as it was written, perhaps by another system."""
    return origin.rpartition("#")[0]


def origin_path(origin: str) -> Path:
    return Path(origin_store(origin))


class Exchange(msgspec.Struct):
    """A prompt and everything up to the next one."""

    # The same in every fork and copy of the conversation.
    key: str
    time: int
    # The time of the latest message that the exchange has ever had.
    reach: int
    origin: str
    model: str = ""
    blocks: list[Block] = []
    files: list[str] = []
    commands: list[str] = []
    # For each call that failed: its command or tool on one line, then a few lines of the error.
    errors: list[str] = []
    # Its origin has lost all or part of it by accident, so the transcript has the only full copy.
    lost: bool = False
    partly_lost: bool = False


class Transcript(msgspec.Struct):
    header: Header
    # Every layer that has held the conversation. The first gave the header.
    origins: list[str]
    exchanges: list[Exchange] = []
    # Keys of exchanges that were undone, deleted or forgotten. They tell a stale drawer from one that
    # another machine filed.
    retired: list[str] = []
    # It went with all or most of its store, which is not a deletion.
    orphaned: bool = False
    # Gone from OpenCode, perhaps undone and perhaps lost. They are kept, but out of search.
    set_aside: list[Exchange] = []
    # By origin.
    checkpoints: dict[str, Checkpoint] = {}
    # Keys of exchanges that a fork has from an excluded conversation. Any that are here are out of search.
    excluded: list[str] = []
