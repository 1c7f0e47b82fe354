"""The notes and facts that an agent recorded through our tools. Each names its conversation."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

import msgspec

from .access import open_file, open_to_read
from .metadata import AGENT, NOTE_SOURCE, source_of
from .private import knowledge_graph, remains


class Record(msgspec.Struct):
    """`forget --json` prints this."""

    kind: Literal["note", "fact"]
    id: str
    session_id: str
    time: int
    text: str
    topic: str = ""


def origin_of_note(session_id: str) -> dict[str, str]:
    return {"source_file": NOTE_SOURCE + session_id, "added_by": AGENT}


def records(palace: str, session_ids: Collection[str], before: int) -> list[Record]:
    """Those of the conversations, and all that are older than the date. A long note has one for each part."""
    file = open_file(palace)
    rows = file.added_by(AGENT) if file else open_to_read(palace).scan({"added_by": AGENT}, texts=True)
    found = [
        Record("note", row.id, source.removeprefix(NOTE_SOURCE), _time(row.metadata["filed_at"]), row.text)
        for row in rows
        if (source := row.metadata.get("source_file", "")).startswith(NOTE_SOURCE)
    ]
    found += (
        Record("fact", key, source.removeprefix(source_of("")), _time(f"{time}Z"), value, topic)
        for key, source, time, topic, value in knowledge_graph.triples_from(palace, source_of(""))
    )
    return [record for record in found if record.session_id in session_ids or record.time < before]


def whole(found: list[Record]) -> list[Record]:
    """With one for each note, under the id that MemPalace's tools know it by."""
    by_id: dict[str, Record] = {}
    for record in found:
        key = record.id.partition("_chunk_")[0] if record.kind == "note" else record.id
        by_id.setdefault(key, msgspec.structs.replace(record, id=key))
    return list(by_id.values())


def erase_facts(palace: str, found: list[Record]) -> None:
    facts = [record for record in found if record.kind == "fact"]
    # First, since only the graph says what to look for there.
    remains.scrub_facts_from_write_log({text for fact in facts for text in (fact.id, fact.text)})
    knowledge_graph.erase_triples(palace, [fact.id for fact in facts])


def _time(text: str) -> int:
    return round(datetime.fromisoformat(text).timestamp() * 1000)
