"""What the plugin asks of its relay, and a relay of the worker."""

from typing import Annotated, Any

import msgspec

# It becomes a file name.
SessionId = Annotated[str, msgspec.Meta(pattern=r"\A[\w-]{1,128}\Z")]


class Window(msgspec.Struct, frozen=True):
    """What can differ between two running OpenCodes."""

    stores: tuple[str, ...] = ()
    setting_variables: tuple[tuple[str, str], ...] = ()


class Ask(msgspec.Struct, tag_field="ask", tag=str.lower, kw_only=True):
    window: Window = Window()


class Attach(Ask):
    """The worker stays for as long as this connection does."""


class Status(Ask):
    pass


class Capture(Ask):
    session: SessionId
    # The first message that an undo has taken back.
    undone: str | None = None
    # A compaction has dropped the earlier messages, and the passages that went with them.
    compacted: bool = False
    # Answer with the outcome, not at once.
    wait: bool = False


class Recall(Ask):
    session: SessionId
    directory: str
    # When the plugin stops waiting, in epoch milliseconds.
    deadline: float
    project: str | None = None
    message: str = ""
    prompt: str = ""
    # The user has made MemPalace's tools read-only.
    read_only: bool = False


class Call(Ask):
    """One of our own tools."""

    session: SessionId
    directory: str
    tool: str
    arguments: dict[str, Any] = {}
    project: str | None = None
    read_only: bool = False


class Search(Ask):
    """The `search` command, which the worker's loaded models make quick."""

    query: str
    filters: dict[str, Any]
    limit: int


class Tool(Ask):
    """A message for MemPalace's MCP server."""

    request: dict[str, Any]
    read_only: bool = False


class Start(Ask):
    """OpenCode has loaded the plugin."""


class Begin(Ask):
    """A prompt is about to be stored, perhaps in a memory-free run."""

    session: SessionId
    directory: str
    since: int
    # OpenCode's executable, if the plugin runs in a service that several windows share.
    program: str = ""


class Permit(Ask):
    """The agent is about to call a tool that may be one of MemPalace's, under a server's name."""

    session: SessionId
    directory: str
    tool: str


class Control(Ask):
    """A command that the user has typed."""

    session: SessionId
    name: str
    argument: str = ""


AnyAsk = Attach | Status | Capture | Recall | Call | Search | Tool
# The relay answers the last four itself, so that they do not depend on the worker.
PluginAsk = Status | Capture | Recall | Call | Start | Begin | Permit | Control


class Answer(msgspec.Struct, omit_defaults=True):
    text: str = ""
    briefing: str = ""
    response: dict[str, Any] | None = None
    # For the user: what was recalled, or what a command did.
    notice: str = ""
    # For the user: one line with the cause and the way out.
    problem: str = ""
    all_tools: bool = False
    memory_free: bool = False
    # The worker is making way for another and has done nothing: ask again.
    leaving: bool = False
