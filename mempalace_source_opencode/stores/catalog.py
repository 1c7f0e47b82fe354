"""Every conversation in a set of stores, whichever layers hold it."""

import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ..errors import Unreadable
from ..model import Checkpoint, Copy, Header, KeepsHistory, Layer, Listing, Removals, origin_of
from ..plugins import hooks
from ..support.atomic import digest, stamp
from .merge import merge

# An id becomes a file name and part of a command line.
SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")


class Reading(msgspec.Struct):
    """A conversation from all the layers that could be read."""

    copy: Copy
    # Here and in `checkpoints`, which is by origin, the layer that wins is first.
    layers: list[Layer]
    checkpoints: dict[str, Checkpoint]
    # Of layers that may be readable next time. Lasting damage is in the copy.
    failures: list[str]

    def removals(self, earlier: dict[str, Checkpoint]) -> Removals:
        """Any layer's log can show a removal, but only the one in use can rule one out."""
        found = [
            layer.removals(self.copy.header.id, earlier.get(origin_of(layer), Checkpoint()))
            if isinstance(layer, KeepsHistory)
            else Removals()
            for layer in self.layers
        ]
        for other in found[1:]:
            found[0].times |= other.times
            found[0].recent |= other.recent
            found[0].pruned |= other.pruned
        return found[0]


class Conversation(msgspec.Struct):
    # The layer that wins is first.
    copies: list[tuple[Layer, Listing]]
    # As the last reading found it.
    is_damaged: bool = False

    @property
    def header(self) -> Header:
        header = self.copies[0][1].header
        if len(self.copies) == 1:
            return header
        return msgspec.structs.replace(
            header, updated=max(listing.header.updated for _, listing in self.copies)
        )

    @property
    def fingerprints(self) -> dict[str, str]:
        return {origin_of(layer): listing.fingerprint for layer, listing in self.copies}

    @property
    def file_stamps(self) -> str:
        """A row that is mended by hand changes its database's files, though not the fingerprint."""
        layers = (layer for layer, _ in self.copies if layer.path.is_file())
        return digest([stamp(file) for layer in layers for file in layer.watched() or ()])

    def read(self) -> Copy:
        return self.reading().copy

    def reading(self) -> Reading:
        """Raises only if no layer can be read."""
        read: list[tuple[Layer, Copy]] = []
        failed: list[tuple[Layer, Listing, Unreadable]] = []
        for layer, listing in self.copies:
            try:
                read.append((layer, _copy_in(layer, listing.header.id)))
            except Unreadable as problem:
                failed.append((layer, listing, problem))
        if not read:
            raise failed[0][2]
        checkpoints = {origin_of(layer): copy.checkpoint for layer, copy in read}
        reading = Reading(merge(read), [layer for layer, _ in read], checkpoints, [])
        for layer, listing, failure in failed:
            if _may_pass(failure):
                listing.fingerprint = ""  # So that it does not count as read.
                reading.failures.append(str(failure))
            else:
                reading.copy.damaged.append(f"{listing.header.id} in {layer.path} ({failure.__cause__})")
        self.is_damaged = bool(reading.copy.damaged)
        return reading


def _copy_in(layer: Layer, session_id: str) -> Copy:
    with _reading(f"{session_id} in {layer.path}"):
        copy = layer.read(session_id)
    origin = origin_of(layer)
    for message in copy.messages:
        message.origin = origin
    return copy


def _may_pass(problem: BaseException | None) -> bool:
    """A lock, a permission or a failing disk, and not the content itself."""
    return problem is not None and (
        isinstance(problem, OSError | sqlite3.OperationalError) or _may_pass(problem.__cause__)
    )


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # SQLite allows any type in any column, and a reader may be a plugin's.
        raise Unreadable(f"Cannot read {what}: {error}. The next sync tries again.") from error


def find_layers(stores: Iterable[str]) -> list[Layer]:
    found: dict[str, Layer] = {}
    for store in stores:
        for layers in hooks().find_layers(path=Path(store)):
            for layer in layers:
                if found.setdefault(origin_of(layer), layer) is not layer:
                    layer.close()
    return list(found.values())


class Catalog:
    def __init__(self, stores: Iterable[str]) -> None:
        self.layers = find_layers(stores)
        self.conversations: dict[str, Conversation] = {}
        # The ids in each layer that could be listed.
        self.listed: dict[str, set[str]] = {}
        self.left_out: Counter[str] = Counter()
        self.errors: list[str] = []

    def scan(self, only: Collection[str] = ()) -> "Catalog":
        for layer in self.layers:
            try:
                with _reading(str(layer.path)):
                    listings = list(layer.listings(only, self.left_out))
            except Unreadable as error:
                self.errors.append(str(error))
                continue
            self.listed[origin_of(layer)] = {listing.header.id for listing in listings}
            for listing in listings:
                self._add(layer, listing)
        return self

    def _add(self, layer: Layer, listing: Listing) -> None:
        session_id = listing.header.id
        if not SESSION_ID.fullmatch(session_id):
            self.left_out[f"conversation with the damaged id {session_id[:60]!r}"] += 1
            return
        copies = self.conversations.setdefault(session_id, Conversation([])).copies
        copies.append((layer, listing))
        copies.sort(key=lambda copy: (copy[0].generation, copy[1].header.updated), reverse=True)

    def __enter__(self) -> "Catalog":
        return self

    def __exit__(self, *_: object) -> None:
        for layer in self.layers:
            layer.close()


def headers_in(stores: Iterable[str]) -> list[Header]:
    with Catalog(stores) as catalog:
        return [conversation.header for conversation in catalog.scan().conversations.values()]
