"""OpenCode's messages and parts, of both generations, as our `Message`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec

from ..model import Block, Message
from ..support.text import storable
from .decoding import Json, decode

# The year 2920. Every platform can show a time up to here.
LATEST = 3e13
Time = Annotated[float, msgspec.Meta(ge=0, le=LATEST)]

_NOT_SAID = {"idle", "system", "skill", "agent-switched", "model-switched", "location-switched"}
_BOOKKEEPING = {"step-start", "step-finish", "snapshot", "agent", "retry", "compaction"}
_LEFT_OUT = {"reasoning": "reasoning", "file": "attached files"}
_SHELLS = {"bash", "shell"}
_EDITORS = {"edit", "write", "multiedit", "patch", "apply_patch"}
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
_MIGRATION_NOTICE = re.compile(r"(?:\A|\n\n)\[Attachment unavailable after migration: [^\n]{0,500}\]$", re.M)


class Times(msgspec.Struct):
    created: Time = 0
    updated: Time = 0
    completed: float | None = None
    end: float | None = None


class Revert(msgspec.Struct, rename={"message_id": "messageID", "part_id": "partID"}):
    message_id: str
    part_id: str | None = None


class _ToolInput(msgspec.Struct, rename="camel"):
    command: Any = None
    file_path: Any = None
    path: Any = None
    patch_text: Any = None
    questions: Any = None


class _ToolMetadata(msgspec.Struct):
    answers: Any = None


class _ToolState(msgspec.Struct):
    status: str = ""
    # Text while the model is still writing the call.
    input: _ToolInput | str | list[Any] | None = None
    metadata: _ToolMetadata | None = None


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
    state: _ToolState | None = None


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


class _BodyV2(msgspec.Struct):
    time: Times = msgspec.field(default_factory=Times)
    text: str = ""
    command: str = ""
    files: list[msgspec.Raw] | None = None
    content: list[msgspec.Raw] = []
    model: _Model | None = None


def decode_part(raw: Json) -> Part:
    try:
        return decode(raw, Part)
    except msgspec.ValidationError:
        # A type that we do not use may give the same field names other meanings.
        kind = decode(raw, _Typed).type
        if kind in ("text", "subtask"):
            raise
        return Part(f"{kind} of another shape" if kind in ("tool", "patch") else kind)


class MessageList:
    """Collects a conversation's messages, given in order."""

    def __init__(self, revert: Revert | None) -> None:
        self.messages: list[Message] = []
        self.left_out: Counter[str] = Counter()
        self.hollow: set[int] = set()
        self._revert = revert
        self._undone = False
        self._streaming: tuple[Message, Block] | None = None

    def add_v1(self, message_id: str, time: float, info: InfoV1, parts: Sequence[Part]) -> None:
        if not parts:
            self.hollow.add(int(time))
        parts = self._before_revert(message_id, parts)
        if len(info.summary) == 4 and bytes(info.summary) == b"true":
            self.left_out["compaction summaries"] += 1
        elif info.role == "user":
            self._add(Message(int(time), "user"), parts)
        elif info.role == "assistant":
            message = Message(int(time), "assistant", model=_model_name(info.provider_id, info.model_id))
            self._add(message, parts, finished=info.time.completed is not None)
        else:
            self.left_out[f"unknown role {info.role}"] += 1
        self._undone |= self._revert is not None and self._revert.message_id == message_id

    def add_v2(self, message_id: str, time: float, kind: str, raw: Json, stored: Sequence[Part] = ()) -> None:
        """`stored` are the message's rows of `session_part`, which replace its own content."""
        if kind not in ("user", "assistant", "shell"):
            self._undone |= self._revert is not None and self._revert.message_id == message_id
            if kind not in _NOT_SAID:
                known = {"synthetic": "synthetic text", "compaction": "compaction summaries"}
                self.left_out[known.get(kind, f"unknown message type {kind}")] += 1
            return
        body = decode(raw, _BodyV2)
        message = Message(int(time or body.time.created), "user" if kind == "user" else "assistant")
        if kind == "user":
            text = _MIGRATION_NOTICE.sub("", body.text)
            parts = [Part("text", text=text), *(Part("file") for _ in body.files or ())]
        elif kind == "shell":
            message.commands, parts = [storable(body.command)], []
        else:
            message.model = _model_name(body.model.provider_id, body.model.id) if body.model else ""
            parts = list(stored or map(decode_part, body.content))
        finished = kind != "assistant" or body.time.completed is not None
        self._add(message, self._before_revert(message_id, parts), finished=finished)
        self._undone |= self._revert is not None and self._revert.message_id == message_id

    def finish(self) -> list[Message]:
        """Only the last message can still be streaming: one before it that never finished never will."""
        if self._streaming:
            message, block = self._streaming
            message.blocks = [other for other in message.blocks if other is not block]
            self.left_out["replies still streaming"] += 1
        return self.messages

    def _before_revert(self, message_id: str, parts: Sequence[Part]) -> Sequence[Part]:
        if self._revert and self._revert.message_id == message_id and not self._undone:
            ids = [part.id for part in parts]
            if self._revert.part_id in ids[1:]:
                return parts[: ids.index(self._revert.part_id)]
            self._undone = True
        return parts

    def _add(self, message: Message, parts: Sequence[Part], *, finished: bool = True) -> None:
        message.undone = self._undone
        self._streaming = None
        for part in parts:
            if part.type == "text":
                if part.synthetic or part.ignored:
                    self.left_out["synthetic text"] += 1
                elif part.text and not part.text.isspace():
                    message.blocks.append(Block(message.role, storable(part.text)))
                    if not finished and part is parts[-1] and not (part.time and part.time.end):
                        self._streaming = message, message.blocks[-1]
            elif part.type == "tool":
                self.left_out["tool output"] += 1
                _record_tool(message, part)
            elif part.type == "patch":
                message.files += map(storable, part.files or ())
            elif part.type == "subtask":
                message.blocks.append(Block(message.role, storable(part.prompt or "")))
                message.lost_in_migration = True
            elif part.type not in _BOOKKEEPING:
                self.left_out[_LEFT_OUT.get(part.type) or f"unknown part type {part.type}"] += 1
        # A user's message without words was written by OpenCode, and starts no exchange.
        if message.blocks or message.role == "assistant":
            self.messages.append(message)


def _record_tool(message: Message, part: Part) -> None:
    name, state = part.tool or part.name, part.state
    if state is None or not isinstance(given := state.input, _ToolInput):
        return
    if name in _SHELLS and state.status == "completed":
        message.commands += _texts([given.command])
    elif name in _EDITORS and state.status == "completed":
        message.files += _texts([given.file_path or given.path])
        message.files += [
            path for patch in _texts([given.patch_text]) for path in _PATCHED_FILE.findall(patch)
        ]
    elif name == "question" and state.metadata and isinstance(state.metadata.answers, list):
        questions = given.questions if isinstance(given.questions, list) else []
        for index, chosen in enumerate(state.metadata.answers):
            asked = [q.get("question") for q in questions[index : index + 1] if isinstance(q, dict)]
            message.blocks += [Block("assistant", question) for question in _texts(asked)]
            if answers := _texts(chosen if isinstance(chosen, list) else [chosen]):
                message.blocks.append(Block("user", ", ".join(answers)))


def _texts(values: Iterable[Any]) -> list[str]:
    return [storable(value) for value in values if isinstance(value, str) and value.strip()]


def _model_name(provider: str, model: str) -> str:
    return storable("/".join(filter(None, (provider, model))))
