"""A project's facts: triples of MemPalace's knowledge graph whose subject is the project's wing."""

import re
from datetime import UTC, datetime
from pathlib import Path

from mempalace.config import sanitize_kg_value, sanitize_name

from ...errors import UsageFailure
from ...privacy.policy import Policy
from ..recall.facts import current_facts
from .host_tools import HostTools


def current(graph: Path, name: str, policy: Policy) -> str:
    return "\n".join(
        f"{fact.subject} | {fact.predicate.replace('_', ' ')}: {fact.object} (since {fact.since[:10]})"
        for fact in current_facts(graph, [name])
        if policy.may_show({"source_file": fact.source, "authored_at": f"{fact.recorded}Z"})
    )


def record(host: HostTools, wing: str, topic: str, value: str, source: str) -> str:
    """Ends the topic's earlier values. MemPalace's own `supersede` would not say where the new one is from."""
    try:
        # The graph takes few signs in a predicate, and keeps it in this form.
        predicate = sanitize_name("_".join(re.findall(r"[^\W_]+", topic.lower())), "topic")
        value = value.strip() and sanitize_kg_value(value, "value")
    except ValueError as error:
        raise UsageFailure(f"Nothing was written: {error}. mempalace_note takes longer text.") from error
    known = host.call("mempalace_kg_query", entity=wing, direction="outgoing")["facts"]
    earlier = [
        f["object"] for f in known if f["current"] and (f["subject"], f["predicate"]) == (wing, predicate)
    ]
    if not (value or earlier):
        raise UsageFailure(f"No fact has the topic {topic!r}. mempalace_facts lists them.")
    fact, now = {"subject": wing, "predicate": predicate}, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    for old in earlier:
        host.call("mempalace_kg_invalidate", **fact, object=old, ended=now)
    if value:
        origin = {"source_file": source, "source_closet": f"wing:{wing}"}
        host.call("mempalace_kg_add", **fact, object=value, valid_from=now, **origin)
    outcome = f"Recorded {topic}: {value}." if value else f"Ended {topic}."
    return outcome + (f" It was: {', '.join(earlier)}." if earlier else "")
