"""The tools that the agent is offered. Each class is one tool: its docstring and fields are the schema."""

import inspect
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from ..errors import UsageFailure


class AgentTool(msgspec.Struct, forbid_unknown_fields=True):
    # MemPalace's writing tools behind this one. The user's permission rules for them apply.
    uses: ClassVar[tuple[str, ...]] = ()


class Search(AgentTool):
    """Search long-term memory: earlier conversations, their errors and commands, and notes. Hits have a date,
    title, session and turn. Without a query, lists the conversations that fit the filters, newest first."""

    query: Annotated[str, Meta(description="A question, keywords, an identifier or an error")] = ""
    all_projects: Annotated[bool, Meta(description="Otherwise only this project")] = False
    project: Annotated[str, Meta(description="Another project's name or path")] = ""
    since: Annotated[str, Meta(description="Like 2026-08-14, yesterday or 7d")] = ""
    until: Annotated[str, Meta(description="Like since")] = ""
    file: Annotated[str, Meta(description="Only work that changed this file, folder or glob")] = ""
    session: Annotated[str, Meta(description="Only this conversation")] = ""
    limit: Annotated[int, Meta(ge=1, le=20)] = 5


class Read(AgentTool):
    """Read an earlier conversation: the turns around a search hit or, without a turn, its end."""

    session: Annotated[str, Meta(description="Its id, ses_...")]
    turn: Annotated[int, Meta(ge=0, description="From 1")] = 0
    around: Annotated[int, Meta(ge=0, le=10, description="Turns on each side")] = 1
    offset: Annotated[int, Meta(ge=0, description="Characters to skip, to go on after a cut")] = 0


class Facts(AgentTool):
    """Look up the facts and decisions recorded for this project."""

    about: Annotated[str, Meta(description="Another name in the knowledge graph")] = ""


class Remember(AgentTool):
    """Record a lasting fact or decision about this project. Later conversations are told it. Recording a topic
    again replaces its value."""

    uses = ("mempalace_kg_add", "mempalace_kg_invalidate")
    topic: Annotated[str, Meta(description="A few words, like: invoice database")]
    value: Annotated[str, Meta(description="At most 128 characters. Empty ends the fact")]


class Note(AgentTool):
    """Keep a note that the user asks for, in their words. Search finds it. Conversations are saved without this."""

    uses = ("mempalace_add_drawer",)
    text: Annotated[str, Meta(description="Empty, with id, removes the note")]
    id: Annotated[str, Meta(description="The note to change")] = ""


class Forget(AgentTool):
    """Start removing a conversation from memory. Returns the command by which the user confirms it."""

    session: Annotated[str, Meta(description="Its id. Otherwise this conversation")] = ""


class MineSession(AgentTool):
    """File this conversation in MemPalace now. Finished turns are filed without this."""


class OtherTools(AgentTool):
    """MemPalace's other tools: diary, artifacts, drawers, graph, status, mining a folder. Without a name, lists
    them. With a name alone, describes one. With arguments too, calls it."""

    name: str = ""
    # Some providers reject an object whose properties are not listed.
    arguments: Annotated[str, Meta(description="A JSON object; {} for none")] = ""


TOOLS: dict[str, type[AgentTool]] = {
    "mempalace_search": Search,
    "mempalace_read": Read,
    "mempalace_facts": Facts,
    "mempalace_remember": Remember,
    "mempalace_note": Note,
    "mempalace_forget": Forget,
    "mempalace_mine_session": MineSession,
    "mempalace_tools": OtherTools,
}


def definition(tool: type[AgentTool]) -> dict[str, Any]:
    schema = msgspec.json.schema(tool)["$defs"][tool.__name__]
    properties = {
        name: {key: value for key, value in field.items() if key != "default" or value}
        for name, field in schema["properties"].items()
    }
    return {
        "description": " ".join((inspect.getdoc(tool) or "").split()),
        "input": {"type": "object", "properties": properties, "required": schema["required"]},
        "uses": tool.uses,
    }


def parse(name: str, arguments: dict[str, Any]) -> AgentTool:
    """Models send null for what they leave out, numbers as text, and JSON as an object."""
    given = {
        key: msgspec.json.encode(value).decode() if isinstance(value, dict) else value
        for key, value in arguments.items()
        if value is not None
    }
    if name not in TOOLS:
        raise UsageFailure(f"There is no tool {name}. Restart OpenCode to load the present ones.")
    try:
        return msgspec.convert(given, TOOLS[name], strict=False)
    except msgspec.ValidationError as error:
        raise UsageFailure(f"{error}. {name} takes: {', '.join(TOOLS[name].__struct_fields__)}.") from error
