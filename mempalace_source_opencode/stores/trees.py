"""The JSON trees: one for each project in 0.5, and one for all of them up to 1.1."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import msgspec

from ..hookspecs import hookimpl
from ..model import Copy, Header, Layer, Listing
from ..support.atomic import digest, stamp
from .decoding import LARGE_ROW, decode, without_bulk
from .messages import InfoV1, MessageList, decode_part
from .sessions import NO_PROJECT, Session


class _Project(msgspec.Struct):
    worktree: str = ""


def _content(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= LARGE_ROW:
            return file.read()
        return without_bulk(iter(partial(file.read, 1 << 20), b""))


def _json_files(folder: str) -> list[str]:
    # Plain strings, because a large tree has too many files for pathlib's pace.
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in sorted(names) if name.endswith(".json")]


def _id(file: str) -> str:
    return os.path.basename(file).removesuffix(".json")


class _Tree:
    name = "json"
    generation = 1
    session_glob = "session/*/*.json"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._session_files = {file.stem: file for file in path.glob(self.session_glob)}

    def _message_folder(self, session_file: Path) -> str:
        return os.path.join(self.path, "message", session_file.stem)

    def _part_folder(self, session_file: Path, message_id: str) -> str:
        return os.path.join(self.path, "part", message_id)

    def _header(self, session: Session, session_file: Path) -> Header:
        project = self.path / "project" / f"{session_file.parent.name}.json"
        session.project_id = session.project_id or session_file.parent.name
        worktree = decode(_content(project), _Project).worktree if project.exists() else ""
        return session.header(worktree, self._infos(session_file))

    def _infos(self, session_file: Path) -> Iterator[InfoV1]:
        for file in _json_files(self._message_folder(session_file)):
            yield msgspec.structs.replace(decode(_content(file), InfoV1), id=_id(file))

    def listings(self, only: Collection[str], left_out: Counter[str]) -> Iterator[Listing]:
        for session_id, session_file in self._session_files.items():
            if only and session_id not in only:
                continue
            # A shell command, an edit or a compaction leaves the session's own file untouched.
            messages = _json_files(self._message_folder(session_file))
            parts = [p for m in messages for p in _json_files(self._part_folder(session_file, _id(m)))]
            fingerprint = digest(stamp(session_file), *map(stamp, messages + parts))
            try:
                header = self._header(decode(_content(session_file), Session), session_file)
            except (OSError, ValueError, RecursionError):
                header = Header(session_id, 0, 0)  # Reading it fails in turn, and is reported then.
            yield Listing(header, fingerprint)

    def read(self, session_id: str) -> Copy:
        session_file = self._session_files[session_id]
        session = decode(_content(session_file), Session)
        messages = MessageList(session.revert)
        for info in sorted(self._infos(session_file), key=lambda info: (info.time.created, info.id)):
            parts = [decode_part(_content(p)) for p in _json_files(self._part_folder(session_file, info.id))]
            messages.add_v1(info.id, info.time.created, info, parts)
        header = self._header(session, session_file)
        return Copy(header, messages.finish(), left_out=messages.left_out, hollow=messages.hollow)

    def watched(self) -> None:
        return None

    def close(self) -> None:
        pass


class _ProjectTrees(_Tree):
    generation = 0
    session_glob = "*/storage/session/info/*.json"

    def _message_folder(self, session_file: Path) -> str:
        return os.path.join(session_file.parent.parent, "message", session_file.stem)

    def _part_folder(self, session_file: Path, message_id: str) -> str:
        return os.path.join(session_file.parent.parent, "part", session_file.stem, message_id)

    def _header(self, session: Session, session_file: Path) -> Header:
        session.project_id = NO_PROJECT if session_file.parents[3].name == NO_PROJECT else None
        return session.header(messages=self._infos(session_file))


@hookimpl
def find_layers(path: Path) -> list[Layer]:
    trees = (_Tree(path / "storage"), _ProjectTrees(path / "project"))
    # Other programs have a `storage/session` too, but not with OpenCode's ids.
    return [tree for tree in trees if any(name.startswith("ses_") for name in tree._session_files)]
