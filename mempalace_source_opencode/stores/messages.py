"""OpenCode's messages and parts, of both generations, as our `Message`."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from ..model import Block, Copy, Header, Message
from ..support.text import storable
from ..transcripts.injected import is_own_command
from .decoding import JUNK, Json, decode
from .tools import ToolState, errors_of_command, record_call, reduce_output

# The year 2920. Every platform can show a time up to here.
LATEST = 3e13
Time = Annotated[float, msgspec.Meta(ge=0, le=LATEST)]

_NOT_SAID = {"idle", "system", "skill", "agent-switched", "model-switched", "location-switched"}
_BOOKKEEPING = {"step-start", "step-finish", "snapshot", "agent", "retry", "compaction"}
_LEFT_OUT = {"reasoning": "reasoning", "file": "attached files"}
_WHOLE_PATH = re.compile(r"/|[A-Za-z]:[/\\]")
_CLOCK = re.compile("msg_([0-9a-f]{9})")
_MIGRATION_NOTICE = re.compile(r"(?:\A|\n\n)\[Attachment unavailable after migration: [^\n]{0,500}\]$", re.M)


class Times(msgspec.Struct):
    created: Time = 0
    updated: Time = 0
    completed: float | None = None
    end: float | None = None


class Revert(msgspec.Struct, rename={"message_id": "messageID", "part_id": "partID"}):
    message_id: str
    part_id: str | None = None


class _Typed(msgspec.Struct):
    type: str


class Part(_Typed):
    id: str = ""
    text: str | None = None
    synthetic: bool | None = None
    ignored: bool | None = None
    time: Times | None = None
    prompt: str | None = None
    files: list[str] | None = None
    tool: str = ""
    name: str = ""
    state: ToolState | None = None


DAMAGED_PART = Part("damaged")


class _Paths(msgspec.Struct):
    cwd: str = ""
    root: str = ""


class InfoV1(msgspec.Struct, rename={"model_id": "modelID", "provider_id": "providerID"}):
    role: str
    id: str = ""
    time: Times = msgspec.field(default_factory=Times)
    # `true` on a compaction summary. On a user's message it is an object, and can be huge.
    summary: msgspec.Raw = msgspec.Raw()
    model_id: str = ""
    provider_id: str = ""
    path: _Paths | None = None


class _Model(msgspec.Struct, rename={"provider_id": "providerID"}):
    id: str = ""
    provider_id: str = ""


class _Snapshot(msgspec.Struct):
    files: Any = None


class _BodyV2(msgspec.Struct):
    time: Times = msgspec.field(default_factory=Times)
    text: str = ""
    command: str = ""
    exit: Any = None
    output: Any = None
    files: list[msgspec.Raw] | None = None
    content: list[msgspec.Raw] = []
    model: _Model | None = None
    snapshot: _Snapshot | str | None = None


class MessageV2(msgspec.Struct):
    """Without its bulk, so that a whole conversation can be held."""

    kind: str
    # None for a kind that neither the person nor the assistant wrote.
    message: Message | None = None
    parts: Sequence[Part] = ()
    finished: bool = True


def decode_info(raw: Json) -> InfoV1:
    info = decode(raw, InfoV1)
    if info.summary:  # A view, which would keep the whole row in memory.
        info.summary = info.summary.copy() if len(info.summary) == len("true") else msgspec.Raw()
    return info


def decode_part(raw: Json) -> Part:
    try:
        part = decode(raw, Part)
    except msgspec.ValidationError:
        # A type that we do not use may give the same field names other meanings.
        kind = decode(raw, _Typed).type
        if kind in ("text", "subtask"):
            raise
        return Part(f"{kind} of another shape" if kind in ("tool", "patch") else kind)
    if part.state:
        reduce_output(part.tool or part.name, part.state)
    return part


def part_or_damage(raw: Json) -> Part:
    try:
        return decode_part(raw)
    except JUNK:
        return replace(DAMAGED_PART)


def time_in_id(message_id: str, near: float) -> float:
    """An id begins with the low 36 bits of its time."""
    clock = _CLOCK.match(message_id)
    return max(near + (int(clock[1], 16) - near + 2**35) % 2**36 - 2**35, 0) if clock else near


def guessed_info(message_id: str, parts: Sequence[Part], near: float) -> InfoV1:
    """For a message whose own record is damaged."""
    time = time_in_id(message_id, near)
    is_reply = any(part.type in ("step-start", "step-finish", "tool", "reasoning") for part in parts)
    return InfoV1("assistant" if is_reply else "user", message_id, Times(time, completed=time))


def decode_v2(kind: str, raw: Json, time: int = 0) -> MessageV2:
    if kind not in ("user", "assistant", "shell"):
        return MessageV2(kind)
    body = decode(raw, _BodyV2)
    message = Message(time or int(body.time.created), "user" if kind == "user" else "assistant")
    if kind == "user":
        text = _MIGRATION_NOTICE.sub("", body.text)
        return MessageV2(kind, message, [Part("text", text=text), *(Part("file") for _ in body.files or ())])
    if kind == "shell":
        message.commands = [storable(body.command)]
        message.errors = errors_of_command(body.command, body.output, body.exit)
        return MessageV2(kind, message)
    message.model = _model_name(body.model.provider_id, body.model.id) if body.model else ""
    parts = [*map(part_or_damage, body.content)]
    # What the migration kept of 1.x's `patch` parts. Only those have whole paths.
    files = body.snapshot.files if isinstance(body.snapshot, _Snapshot) else None
    if isinstance(files, list) and (patched := [file for file in files if _WHOLE_PATH.match(str(file))]):
        parts.append(Part("patch", files=patched))
    return MessageV2(kind, message, parts, finished=body.time.completed is not None)


class MessageList:
    """Collects a conversation's messages, given in order."""

    def __init__(self, revert: Revert | None) -> None:
        self._messages: list[Message] = []
        self._left_out: Counter[str] = Counter()
        self._hollow: set[int] = set()
        self._damaged: dict[str, None] = {}
        self._revert = revert
        self._undone = False
        self._streaming: tuple[Message, Block] | None = None

    def add_v1(self, message_id: str, time: float, info: InfoV1, parts: Sequence[Part]) -> None:
        if len(info.summary) == 4 and bytes(info.summary) == b"true":
            self._left_out["compaction summaries"] += 1
        elif info.role == "user":
            self._add(Message(int(time), "user", id=message_id), parts)
        elif info.role == "assistant":
            model = _model_name(info.provider_id, info.model_id)
            message = Message(int(time), "assistant", model=model, id=message_id)
            self._add(message, parts, finished=info.time.completed is not None)
        else:
            self._left_out[f"unknown role {info.role}"] += 1
        self._undone |= self._revert is not None and self._revert.message_id == message_id

    def add_v2(self, message_id: str, found: MessageV2, stored: Sequence[Part] = ()) -> None:
        """`stored` are the message's rows of `session_part`, which replace an assistant's own content."""
        if found.message:
            found.message.id = message_id
            parts = stored if stored and found.kind == "assistant" else found.parts
            self._add(found.message, parts, finished=found.finished)
        elif found.kind not in _NOT_SAID:
            known = {"synthetic": "synthetic text", "compaction": "compaction summaries"}
            self._left_out[known.get(found.kind, f"unknown message type {found.kind}")] += 1
        self._undone |= self._revert is not None and self._revert.message_id == message_id

    def as_copy(self, header: Header, path: Path) -> Copy:
        # Only the last message can still be streaming: one before it that never finished never will.
        if self._streaming:
            message, block = self._streaming
            message.blocks = [other for other in message.blocks if other is not block]
            self._left_out["replies still streaming"] += 1
        damaged = [f"message {message_id[:60]!r} of {header.id} in {path}" for message_id in self._damaged]
        return Copy(header, self._messages, left_out=self._left_out, hollow=self._hollow, damaged=damaged)

    def _before_revert(self, message_id: str, parts: Sequence[Part]) -> Sequence[Part]:
        if self._revert and self._revert.message_id == message_id and not self._undone:
            ids = [part.id for part in parts]
            if self._revert.part_id in ids[1:]:
                return parts[: ids.index(self._revert.part_id)]
            self._undone = True
        return parts

    def _add(self, message: Message, parts: Sequence[Part], *, finished: bool = True) -> None:
        is_hollow = not (parts or message.commands)
        count, parts = len(parts), self._before_revert(message.id, parts)
        message.undone, message.partly_undone = self._undone, len(parts) < count
        self._streaming = None
        for part in parts:
            if part.type == "text":
                if part.synthetic or part.ignored:
                    self._left_out["synthetic text"] += 1
                elif part.text and not part.text.isspace():
                    message.blocks.append(Block(message.role, storable(part.text)))
                    if not finished and part is parts[-1] and not (part.time and part.time.end):
                        self._streaming = message, message.blocks[-1]
            elif part.type == "tool":
                self._left_out["tool output"] += 1
                record_call(message, part.tool or part.name, part.state)
            elif part.type == "patch":
                message.files += map(storable, part.files or ())
            elif part.type == "subtask":
                message.blocks.append(Block(message.role, storable(part.prompt or "")))
                message.lost_in_migration = True
            elif part.type == DAMAGED_PART.type:
                is_hollow, self._damaged[message.id] = True, None
            elif part.type not in _BOOKKEEPING:
                self._left_out[_LEFT_OUT.get(part.type) or f"unknown part type {part.type}"] += 1
        if is_hollow and not message.undone:
            self._hollow.add(message.time)
        # A user's message that has parts but no words was written by OpenCode, and starts no exchange.
        if message.blocks or message.role == "assistant" or is_hollow or self._ends_own_command(parts):
            self._messages.append(message)

    def _ends_own_command(self, parts: Sequence[Part]) -> bool:
        """The turn of a command of ours is not kept, so the reply to a bare attachment must not join it."""
        prompts = (message.blocks for message in reversed(self._messages) if message.role == "user")
        is_attachment = any(part.type == "file" for part in parts)
        return is_attachment and any(is_own_command(block.text) for block in next(prompts, ()))


@lru_cache(maxsize=64)
def _model_name(provider: str, model: str) -> str:
    return storable("/".join(filter(None, (provider, model))))
