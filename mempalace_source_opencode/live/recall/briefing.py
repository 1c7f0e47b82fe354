"""What a conversation is told at its start: guidance, the user's identity and the project's wake-up."""

from pathlib import Path

from mempalace.layers import Layer0, Layer1

from ...settings import Settings
from ...transcripts.filters import masker
from .quoting import CAUTION, clipped, defused, fenced, quoted

GUIDANCE = """\
You have a long-term memory, MemPalace. This project's wing is "{wing}". Conversations are saved for you.
- Before you answer about earlier work, decisions or preferences, call mempalace_search in that wing.
- When the user states a lasting fact or decision, record it with mempalace_kg_add. When one changes, use \
mempalace_kg_supersede. Look facts up with mempalace_kg_query."""
SHORTEST_SECTION = 120


def briefing(palace: str, wing: str, settings: Settings) -> str:
    mask = masker(settings).mask
    sections = [GUIDANCE.format(wing=wing)]
    if identity := _identity():
        sections.append(f"The user's identity file:\n{defused(mask(identity))}")
    # Under its heading, which is all that an empty wing has.
    if story := Layer1(palace, wing).generate().partition("\n")[2]:
        sections.append(f"The latest in this wing follows. {CAUTION}\n{quoted(mask(story))}")

    kept: list[str] = []
    for section in sections:
        room = settings.recall_at_start_chars - len(fenced(*kept, ""))
        if room >= min(len(section), SHORTEST_SECTION):
            kept.append(clipped(section, room))
    return fenced(*kept) if kept else ""


def _identity() -> str:
    path = Path(Layer0().path)
    # Layer0 would read it in the locale's encoding, and give advice in place of a missing file.
    return path.read_text("utf-8-sig", "replace").strip() if path.is_file() else ""
