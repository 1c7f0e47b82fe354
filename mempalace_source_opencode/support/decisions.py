"""JSON files that hold the user's decisions. Unlike the state they cannot be rebuilt."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, Literal, TypeVar

import msgspec

from ..errors import Failure
from .atomic import lock, read_bytes, stamp, write_json


class Versioned(msgspec.Struct):
    version: Literal[1] = 1


T = TypeVar("T", bound=msgspec.Struct)


class DecisionFile(Generic[T]):
    def __init__(self, path: Path, kind: type[T], *, dry_run: bool = False) -> None:
        self._path = path
        self._kind = kind
        self._dry_run = dry_run
        self._stamp = ""
        self._value = kind()

    @property
    def value(self) -> T:
        """As it now stands, since another process may change it during a run."""
        # An emptied file has no stamp, but is damaged and not missing.
        if (now := stamp(self._path) or "empty" * self._path.exists()) != self._stamp:
            try:
                content = json.loads(read_bytes(self._path)) if now else {}
                self._value = msgspec.convert(content, self._kind)
            except (ValueError, msgspec.ValidationError) as error:
                cause = "it is empty" if now == "empty" else error
                raise Failure(
                    f"Cannot read {self._path}: {cause}. It records your decisions, so nothing is synced "
                    "without it. Correct or restore it, or upgrade if a later release wrote it. Deleting it takes "
                    "those decisions back."
                ) from error
            self._stamp = now
        return self._value

    @contextmanager
    def edit(self) -> Iterator[T]:
        if self._dry_run:
            yield self.value
            return
        with lock(self._path.with_suffix(".lock")):
            value = self.value
            before = msgspec.json.encode(value)
            yield value
            if msgspec.json.encode(value) != before:
                write_json(self._path, value)
