"""A project's latest conversations, each in a few of its own words."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ...errors import Unreadable
from ...model import Exchange, Transcript
from ...palace.drawers import Deletions
from ...palace.metadata import source_of
from ...privacy.policy import without
from ...search.inherited import InheritedTurns
from ...support import dates
from ...support.atomic import digest
from ...support.text import counted, shorten
from ...transcripts.folder import Folder
from .history import Item, Quote
from .new_words import Fingerprint, fingerprint, new_words, prompt_of, sentences
from .project import Project
from .quoting import defused, quoted
from .reading import PalaceReader

_MOST = 5
# A template is known by comparing this many.
_COMPARED = 12
_ASKED_WIDTH, _ENDED_WIDTH, _TITLE_WIDTH, _FILES_WIDTH = 160, 280, 80, 150
_MOST_FILES = 4


def latest_conversations(project: Project, palace: PalaceReader) -> list[Item]:
    transcripts = list(islice(_transcripts(project), _COMPARED))
    # Renaming or opening a conversation updates it too.
    transcripts.sort(key=lambda transcript: -transcript.exchanges[-1].reach)
    prompts = {fingerprint(prompt_of(e)) for transcript in transcripts for e in _ends(transcript)}
    summaries: dict[str, Item] = {}
    for transcript in transcripts:
        keys = [exchange.key for exchange in _ends(transcript)]
        # A fork that has not gone on yet says nothing new.
        if len(summaries) < _MOST and keys[-1] not in summaries:
            standing = project.standing_drawers(transcript.header.id, keys, palace)
            if summary := _summary(transcript, standing, prompts, project.deleted):
                summaries[keys[-1]] = summary
    return list(summaries.values())


def _transcripts(project: Project) -> Iterator[Transcript]:
    folder, policy = Folder(project.places), project.policy
    is_excluded = InheritedTurns(project.index, policy).is_excluded
    for header in project.conversations:
        with suppress(Unreadable):
            stored = None if header.parent_id or policy.barred(header) else folder.load(header.id)
            if shown := stored and policy.shown(stored):
                shown = without(shown, {e.key for e in shown.exchanges if is_excluded(header, e.key, e.time)})
                if shown.exchanges:
                    yield shown


def _ends(transcript: Transcript) -> list[Exchange]:
    return transcript.exchanges[:1] + transcript.exchanges[1:][-1:]


def _summary(
    transcript: Transcript, drawers: dict[str, str], prompts: set[Fingerprint], deleted: Deletions
) -> Item | None:
    """Only words that are in `drawers` are quoted."""
    header, ends = transcript.header, _ends(transcript)
    filed = _unspaced("".join(drawers.values()))

    def standing(text: str) -> list[str]:
        return [sentence for sentence in sentences(text) if _unspaced(sentence[:_ENDED_WIDTH]) in filed]

    said = {
        label: shorten("".join(standing(new_words(prompt_of(exchange), prompts))), _ASKED_WIDTH)
        for label, exchange in zip(("Asked", "Last asked"), ends, strict=False)
    }
    reply = next((block.text for block in reversed(ends[-1].blocks) if block.role == "assistant"), "")
    said["Ended"] = _ending(standing(reply[-4 * _ENDED_WIDTH :]))
    if not any(said.values()):
        return None
    files = Counter(
        f for e in reversed(transcript.exchanges) if not deleted.has_any_in(e.key) for f in e.files
    )
    lists = (", ".join(file for file, _ in files.most_common(n)) for n in range(_MOST_FILES, 0, -1))
    said["Files"] = next((names for names in lists if len(names) <= _FILES_WIDTH), "")
    if not reply:
        said["Ended"] = "(without a reply)"
    turns, title = counted(len(transcript.exchanges), "turn"), shorten(header.title, _TITLE_WIDTH)
    heading = " | ".join(filter(None, (dates.shown(ends[-1].reach), title, turns, f"session {header.id}")))
    lines = "\n".join(f"{label}: {words}" for label, words in said.items() if words)
    return Item(
        f"[{defused(heading)}]\n{quoted(lines)}",
        [Quote(source_of(header.id), dates.local(e.time).isoformat(), e.key) for e in ends],
        {drawer_id: digest(text) for drawer_id, text in drawers.items()},
    )


def _ending(parts: list[str]) -> str:
    """A reply begins with what the model is about to do, and ends with what came of it."""
    kept = ""
    for part in reversed(parts):
        if len(longer := " ".join(f"{part} {kept}".split())) > _ENDED_WIDTH:
            return f"… {kept if len(kept) > _ENDED_WIDTH // 3 else longer[-_ENDED_WIDTH:].partition(' ')[2] or kept}"
        kept = longer
    return kept


def _unspaced(text: str) -> str:
    return "".join(text.split())
