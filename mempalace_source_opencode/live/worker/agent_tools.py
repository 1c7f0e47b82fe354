"""Carries out a call of one of our tools."""

import json
from collections.abc import Callable
from functools import cached_property, partial

import msgspec

from ...errors import Failure, UsageFailure
from ...palace.drawers import ID_PREFIX
from ...palace.metadata import source_of
from ...palace.private import WRITING_TOOLS
from ...palace.records import origin_of_note
from ...palace.wings import Wings
from ...privacy.policy import Policy
from ...stores.catalog import headers_in
from ...support.text import shorten
from ...transcripts.filters import masker
from .. import controls, tools
from ..ipc.installation import Installation
from ..ipc.messages import Call
from ..ipc.rpc import Message, resolve_paths
from ..recall.quoting import CAUTION, clipped, fenced, quoted
from ..shared_palace import SharedPalace
from . import facts, finding
from .host_tools import READ_ONLY, HostTools

MOST_CHARACTERS = 12_000
# After that, a search goes on by words alone.
PALACE_SECONDS = 3
NOTES = "notes"
_PREFIX = "mempalace_"


class ToolCall:
    def __init__(
        self,
        installation: Installation,
        ask: Call,
        palace: SharedPalace,
        host: HostTools,
        file_now: Callable[[], str],
    ) -> None:
        self._installation, self._places = installation, installation.places
        self._settings = installation.settings(ask.window)
        self._ask, self._palace, self._host, self._file_now = ask, palace, host, file_now
        self._policy = Policy(self._places, self._settings)
        self._mask = masker(self._settings).mask

    def result(self) -> str:
        match tool := tools.parse(self._ask.tool, self._ask.arguments):
            case tools.Search():
                return self._search(tool)
            case tools.Read():
                return self._read(tool)
            case tools.Facts():
                name = tool.about or self._wing
                found = facts.current(self._palace.graph, name, self._policy)
                return self._as_history(found) if found else f"No facts are recorded about {name}."
            case tools.Remember():
                self._refuse_unless_writable()
                topic, value = self._mask(tool.topic), self._mask(tool.value)
                return facts.record(self._host, self._wing, topic, value, source_of(self._ask.session))
            case tools.Note():
                self._refuse_unless_writable()
                return self._note(tool)
            case tools.Forget():
                return self._forget(tool.session or self._ask.session)
            case tools.OtherTools():
                return self._other_tools(tool)
        if controls.is_unrecorded(self._installation, self._ask):
            return "This conversation is off the record or excluded, so what is said now is not filed."
        return self._file_now()

    @cached_property
    def _wing(self) -> str:
        wings = Wings(self._places, self._settings, lambda: headers_in(self._ask.window.stores))
        return wings.for_folder(self._ask.directory, self._ask.project)

    def _as_history(self, text: str) -> str:
        return fenced(f"From memory. {CAUTION}", clipped(quoted(self._mask(text)), MOST_CHARACTERS))

    def _refuse_unless_writable(self) -> None:
        if self._ask.read_only:
            raise Failure(READ_ONLY)
        if controls.is_unrecorded(self._installation, self._ask):
            raise Failure(controls.UNRECORDED)

    def _search(self, tool: tools.Search) -> str:
        guard = partial(self._palace.read_within, PALACE_SECONDS)
        found, remarks = finding.search(
            tool, self._ask.directory, self._wing, self._places, self._settings, guard
        )
        return "\n".join([self._as_history(found) if found else "Nothing was found.", *remarks])

    def _read(self, tool: tools.Read) -> str:
        text = self._mask(finding.read(tool, self._places, self._settings, self._palace))[tool.offset :]
        # Quoting adds two characters to each line.
        page = text[: MOST_CHARACTERS * 2 // 3]
        rest = (
            f"\nCut here. To go on, call again with offset={tool.offset + len(page)}." if page != text else ""
        )
        return self._as_history(page) + rest

    def _note(self, tool: tools.Note) -> str:
        text = self._mask(tool.text).strip()
        if not tool.id:
            origin = origin_of_note(self._ask.session)
            added = self._host.call(
                "mempalace_add_drawer", wing=self._wing, room=NOTES, content=text, **origin
            )
            return f"Kept as {added['drawer_id']}."
        drawer = self._host.call("mempalace_get_drawer", drawer_id=tool.id)
        if drawer["room"] != NOTES or "session_id" in drawer["metadata"]:
            raise UsageFailure(f"{tool.id} is not a note. mempalace_forget removes a conversation.")
        if text:
            self._host.call("mempalace_update_drawer", drawer_id=tool.id, content=text)
        else:
            self._host.call("mempalace_delete_drawer", drawer_id=tool.id)
        return "Changed." if text else "Removed."

    def _forget(self, session: str) -> str:
        _, extent = controls.preview(self._installation, self._ask.window, [session])
        return (
            f"Nothing is forgotten yet: only the user can confirm it. It would remove {extent}. "
            f"Tell them to type: /mempalace-forget {session}"
        )

    def _other_tools(self, tool: tools.OtherTools) -> str:
        offered = {
            entry["name"].removeprefix(_PREFIX): entry
            for entry in self._host.listed()
            if entry["name"] not in tools.TOOLS
            and not (self._ask.read_only and entry["name"] in WRITING_TOOLS)
        }
        if not tool.name:
            return "\n".join(
                f"{name}: {shorten(entry['description'], 80)}" for name, entry in offered.items()
            )
        if not (entry := offered.get(tool.name.removeprefix(_PREFIX))):
            raise UsageFailure(f"There is no tool {tool.name} here. Call without a name to list them.")
        if not tool.arguments:
            return json.dumps({**entry, "next": "To call it, pass arguments."}, ensure_ascii=False)
        return self._call_host(entry, tool.arguments)

    def _call_host(self, entry: Message, given: str) -> str:
        name = entry["name"]
        try:
            arguments = msgspec.json.decode(given, type=Message)
        except msgspec.DecodeError as error:
            raise UsageFailure(f"arguments must be a JSON object: {error}.") from error
        if name in WRITING_TOOLS:
            self._refuse_unless_writable()
            if f'"{ID_PREFIX}' in json.dumps([arguments.get("drawer_id"), arguments.get("drawer_ids")]):
                raise UsageFailure("Only the user can change or remove a conversation. Use mempalace_forget.")
        if name == "mempalace_mine" and not arguments.get("wing"):
            # MemPalace would name it after the folder, and so put two projects called `api` into one.
            arguments["wing"] = self._wing
        # So that they go when the conversation is forgotten.
        if name == "mempalace_add_drawer" and not arguments.get("source_file"):
            arguments |= origin_of_note(self._ask.session)
        if name == "mempalace_kg_add" and not arguments.get("source_file"):
            arguments["source_file"] = source_of(self._ask.session)
        resolve_paths(name, arguments, self._ask.directory)
        shown = self._shown(self._host.call(name, **arguments))
        return self._as_history(json.dumps(shown, ensure_ascii=False))

    def _shown(self, value: object) -> object:
        """Masked before JSON escapes it, and without the drawers of conversations that are kept out."""
        match value:
            case str():
                return self._mask(value)
            case list():
                return [self._shown(item) for item in value]
            case {"metadata": dict(metadata)} if not self._policy.may_show(metadata):
                return "(forgotten or excluded)"
            case dict():
                return {key: self._shown(item) for key, item in value.items()}
        return value
