"""Recalled passages, as the model and the person are shown them."""

from ...palace.drawers import ID_PREFIX, scope_of
from ...palace.metadata import source_of
from ...search.hit import Hit
from ...settings import Settings
from ...support.atomic import digest
from ...support.text import counted, printable, shorten
from .history import Quote
from .quoting import CAUTION, clipped, defused, fenced, quoted

HEADING = f"From this project's memory, found by similarity to the message above. {CAUTION}"
SHORTEST_PASSAGE = 200


def key(hit: Hit) -> str:
    """By text, since a drawer's id can change and other tools may have filed a copy."""
    return digest(hit.text)


def quotes(hits: list[Hit]) -> list[Quote]:
    return [
        Quote(h.source, h.date, scope_of(h.drawer) if h.drawer.startswith(ID_PREFIX) else "") for h in hits
    ]


def _label(hit: Hit) -> str:
    origin = hit.source.replace(source_of(""), "session ", 1)
    facts = (hit.date[:10], hit.title, origin, f"turn {hit.turn}" if hit.turn else "")
    return f"[{' | '.join(shorten(fact, 100) for fact in facts if fact)}]"


def render(hits: list[Hit], settings: Settings) -> tuple[str, list[Hit]]:
    """The block for the prompt, and the passages that fit into it. Search has masked them."""
    paragraphs = [HEADING]
    for hit in hits:
        paragraph = f"{defused(_label(hit))}\n{quoted(hit.text)}"
        room = settings.recall_per_prompt_chars - len(fenced(*paragraphs, ""))
        if room < min(len(paragraph), SHORTEST_PASSAGE):
            break
        paragraphs.append(clipped(paragraph, room))
    shown = hits[: len(paragraphs) - 1]
    return fenced(*paragraphs) if shown else "", shown


def notice(hits: list[Hit]) -> str:
    """One line for the person."""
    origins = dict.fromkeys(
        f"{shorten(h.title or h.source or 'a note', 40)} ({h.date[:10] or 'undated'})" for h in hits
    )
    return printable(f"Recalled {counted(len(hits), 'passage')}: {'; '.join(origins)}") if hits else ""
