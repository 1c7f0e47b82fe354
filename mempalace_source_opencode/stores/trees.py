"""The JSON trees: one for each project in 0.5, and one for all of them up to 1.1."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..hookspecs import hookimpl
from ..model import Copy, Header, Layer, Listing
from ..support.atomic import digest, stamp
from .decoding import JUNK, LARGE_ROW, decode, without_bulk
from .messages import DAMAGED_PART, InfoV1, MessageList, Times, decode_info, decode_part, guessed_info
from .sessions import NO_PROJECT, Session

T = TypeVar("T")

_MOST_WATCHED = 1000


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


def _decoded(file: str | Path, parse: Callable[[bytes], T], damaged: list[str]) -> T | None:
    """A crash can leave a file empty or full of NULs. If it is ever mended, its stamp changes."""
    try:
        return parse(_content(file))
    except JUNK:
        damaged.append(str(file))
        return None


class _Tree:
    name = "json"
    generation = 1
    session_glob = "session/*/*.json"
    # A new project, conversation or message adds an entry to one of these folders.
    folder_globs: tuple[str, ...] = ("session", "session/*", "project", "project/*.json", "message", "part")

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _session_files(self) -> dict[str, Path]:
        return {file.stem: file for file in self.path.glob(self.session_glob)}

    def _message_folder(self, session_file: Path) -> str:
        return os.path.join(self.path, "message", session_file.stem)

    def _part_folder(self, session_file: Path, message_id: str) -> str:
        return os.path.join(self.path, "part", message_id)

    def _session(self, session_file: Path, damaged: list[str]) -> Session:
        if session := _decoded(session_file, partial(decode, kind=Session), damaged):
            return session
        infos = sorted(self._infos(session_file), key=lambda info: info.time.created)
        times = [info.time.created for info in infos] or [0]
        parent = self._caller(session_file, infos[0]) if infos else None
        return Session(session_file.stem, Times(min(times), max(times)), parent_id=parent, title_is_lost=True)

    def _caller(self, session_file: Path, first: InfoV1) -> str | None:
        """The conversation whose `task` call was running with this one's first prompt."""
        began, prompts = (
            first.time.created,
            [part.get("text") for part in self._raw_parts(session_file, first)],
        )
        for other in session_file.parent.glob("*.json"):
            session = _decoded(other, partial(decode, kind=Session), [])
            if not (session and session.time.created <= began <= session.time.updated):
                continue
            running = (
                i for i in self._infos(other) if i.time.created <= began <= (i.time.completed or began)
            )
            for part in (part for info in running for part in self._raw_parts(other, info)):
                match part:
                    case {"tool": "task", "state": {"input": {"prompt": str(prompt)}}} if prompt in prompts:
                        return other.stem
        return None

    def _raw_parts(self, session_file: Path, info: InfoV1) -> Iterator[dict[str, Any]]:
        files = _json_files(self._part_folder(session_file, info.id))
        return filter(None, (_decoded(file, partial(decode, kind=dict[str, Any]), []) for file in files))

    def _header(self, session: Session, session_file: Path, damaged: list[str]) -> Header:
        file = self.path / "project" / f"{session_file.parent.name}.json"
        session.project_id = session.project_id or session_file.parent.name
        project = _decoded(file, partial(decode, kind=_Project), damaged) if file.exists() else None
        return session.header(project.worktree if project else "", self._infos(session_file))

    def _infos(self, session_file: Path) -> Iterator[InfoV1]:
        files = _json_files(self._message_folder(session_file))
        return filter(None, (_decoded(file, decode_info, []) for file in files))

    def listings(self, only: Collection[str], left_out: Counter[str]) -> Iterator[Listing]:
        for session_id, session_file in self._session_files.items():
            if only and session_id not in only:
                continue
            # A shell command, an edit or a compaction leaves the session's own file untouched.
            messages = _json_files(self._message_folder(session_file))
            parts = [p for m in messages for p in _json_files(self._part_folder(session_file, _id(m)))]
            fingerprint = digest(stamp(session_file), *map(stamp, messages + parts))
            try:
                header = self._header(self._session(session_file, []), session_file, [])
            except OSError:
                header = Header(session_id, 0, 0)  # Reading it fails in turn, and is reported then.
            yield Listing(header, fingerprint)

    def read(self, session_id: str) -> Copy:
        session_file = self._session_files[session_id]
        damaged: list[str] = []
        session = self._session(session_file, damaged)
        found = []
        for file in _json_files(self._message_folder(session_file)):
            part_files = _json_files(self._part_folder(session_file, _id(file)))
            parts = [_decoded(part, decode_part, damaged) or DAMAGED_PART for part in part_files]
            info = _decoded(file, decode_info, damaged) or guessed_info(
                _id(file), parts, session.time.created
            )
            found.append((info.time.created, _id(file), info, parts))
        messages = MessageList(session.revert)
        for time, message_id, info, parts in sorted(found, key=itemgetter(0, 1)):
            messages.add_v1(message_id, time, info, parts)
        copy = messages.as_copy(self._header(session, session_file, damaged), self.path)
        copy.damaged = damaged
        return copy

    def watched(self) -> list[Path]:
        """Every file of a small tree. In a large one, every sign of a new message, an undo or a new title.

        OpenCode rewrites a file in place while its turn runs, so the latest files are watched too. That
        leaves out only an edit of an old part, which is found when anything else changes.
        """
        sessions = list(self.path.glob(self.session_glob))
        folders = [path for pattern in self.folder_globs for path in self.path.glob(pattern)]
        latest = sorted(sessions, key=lambda file: stamp(self._message_folder(file)), reverse=True)
        content = (path for session_file in latest for path in self._content_paths(session_file))
        return [self.path, *folders, *sessions, *map(Path, islice(content, _MOST_WATCHED))]

    def _content_paths(self, session_file: Path) -> Iterator[str]:
        """The latest message first."""
        yield (folder := self._message_folder(session_file))
        for file in sorted(_json_files(folder), key=stamp, reverse=True):
            parts = self._part_folder(session_file, _id(file))
            yield from (file, parts, *_json_files(parts))

    def close(self) -> None:
        pass


class _ProjectTrees(_Tree):
    generation = 0
    session_glob = "*/storage/session/info/*.json"
    folder_globs = ("*", "*/storage", "*/storage/session", "*/storage/session/*", "*/storage/session/part/*")

    def _message_folder(self, session_file: Path) -> str:
        return os.path.join(session_file.parent.parent, "message", session_file.stem)

    def _part_folder(self, session_file: Path, message_id: str) -> str:
        return os.path.join(session_file.parent.parent, "part", session_file.stem, message_id)

    def _header(self, session: Session, session_file: Path, damaged: list[str]) -> Header:
        session.project_id = NO_PROJECT if session_file.parents[3].name == NO_PROJECT else None
        return session.header(messages=self._infos(session_file))


@hookimpl
def find_layers(path: Path) -> list[Layer]:
    trees = (_Tree(path / "storage"), _ProjectTrees(path / "project"))
    # Other programs have a `storage/session` too, but not with OpenCode's ids.
    return [
        tree
        for tree in trees
        if any(file.name.startswith("ses_") for file in tree.path.glob(tree.session_glob))
    ]
