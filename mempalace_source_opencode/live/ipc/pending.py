"""Conversations that wait to be filed, as one small file for each signal, so that a kill loses none."""

import uuid
from collections import defaultdict
from pathlib import Path

import msgspec

from ...support.atomic import write_private
from .installation import Installation
from .messages import Capture, Window

Notes = dict[str, Path]


def add(installation: Installation, capture: Capture) -> None:
    note = _folder(installation) / f"{capture.session}.{uuid.uuid4().hex}.json"
    write_private(note, msgspec.json.encode(capture), flush=False)


def collect(installation: Installation) -> dict[Window, Notes]:
    """For each window, a note for each session. Removing it leaves the signals that came in since."""
    found: dict[Window, Notes] = defaultdict(dict)
    for note in _folder(installation).glob("*.json"):
        try:
            capture = msgspec.json.decode(note.read_bytes(), type=Capture)
        except msgspec.DecodeError:
            note.unlink()
            continue
        if found[capture.window].setdefault(capture.session, note) != note:
            note.unlink()
    return found


def count(installation: Installation) -> int:
    return len({note.name.partition(".")[0] for note in _folder(installation).glob("*.json")})


def _folder(installation: Installation) -> Path:
    return installation.folder / "pending"
