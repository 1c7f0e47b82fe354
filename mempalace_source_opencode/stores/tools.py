"""What is kept of a tool call: its command, the files that it changed, its error, a question's answers."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from ..model import Block, Message
from ..support.text import storable
from ..transcripts.exchanges import first_line
from .decoding import decode
from .error_lines import in_message, in_output

_SHELLS = {"bash", "shell"}
_EDITORS = {"edit", "write", "multiedit", "patch", "apply_patch"}
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.MULTILINE)
# The migration to 2.x puts this in place of pruned output, which is still in the call's metadata.
_PRUNED = "[Old tool result content cleared]"
_NOTHING = msgspec.Raw()


class _Input(msgspec.Struct, rename="camel"):
    command: Any = None
    file_path: Any = None
    path: Any = None
    patch_text: Any = None
    questions: Any = None


class _Metadata(msgspec.Struct):
    answers: Any = None
    exit: Any = None
    output: msgspec.Raw = _NOTHING


class ToolState(msgspec.Struct):
    status: str = ""
    # Text while the model is still writing the call.
    input: _Input | str | list[Any] | None = None
    metadata: _Metadata | None = None
    # 1.x has `output`, and 2.x `content`. They are decoded only for a command.
    output: msgspec.Raw = _NOTHING
    content: msgspec.Raw = _NOTHING
    error: Any = None


def reduce_output(name: str, state: ToolState) -> None:
    """Leaves only `error`, as a list of entries. The output is a view that would keep its row in memory."""
    given = state.input if isinstance(state.input, _Input) else _Input()
    command = given.command if name in _SHELLS and isinstance(given.command, str) else ""
    metadata = state.metadata or _Metadata()
    if state.status == "error":
        source = command or " ".join([name, *_texts([given.file_path or given.path])])
        state.error = _entries(source, in_message(_text_of(state.error)))
    elif command and state.status == "completed":
        output = _text_in(state.output or state.content)
        output = _text_in(metadata.output) if output == _PRUNED else output
        state.error = errors_of_command(command, output, metadata.exit)
    else:
        state.error = []
    state.output = state.content = metadata.output = _NOTHING


def errors_of_command(command: str, output: Any, status: Any) -> list[str]:
    failed = isinstance(status, int) and status != 0
    return _entries(command, in_output(_text_of(output), command, failed=failed))


def _entries(source: str, lines: list[str]) -> list[str]:
    return [storable("\n".join([first_line(source), *lines]))] if lines else []


def _text_in(raw: msgspec.Raw) -> str:
    return _text_of(decode(raw, object)) if raw else ""


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text_of, value))
    if isinstance(value, dict):
        value = value.get("text") or value.get("message") or value.get("output")
    return value if isinstance(value, str) else ""


def record_call(message: Message, name: str, state: ToolState | None) -> None:
    """`state` has been through `reduce_output`."""
    if state is None:
        return
    message.errors += state.error
    if not isinstance(given := state.input, _Input):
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
