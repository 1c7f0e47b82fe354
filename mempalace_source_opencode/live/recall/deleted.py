"""A transcript's turns as a model may read them: without what the user has deleted or edited in the palace."""

from msgspec.structs import replace

from ...model import Block, Exchange
from ...palace import drawers, embedding
from ...palace.choices import choices_for
from ...palace.wings import Wings
from ...search.reading import Reading
from ...settings import Settings
from ...support.atomic import digest
from ...support.locations import Places
from .reading import PalaceReader

GAP = "[Deleted or edited in the palace.]"


def without_deleted(reading: Reading, places: Places, settings: Settings, palace: PalaceReader) -> Reading:
    transcript = reading.transcript
    project = (
        Wings(places, settings, lambda: [transcript.header], dry_run=True).project(transcript.header).key
    )
    deleted, cutter = drawers.Deletions(choices_for(places).value.deleted_drawers), embedding.cutter()

    def standing(exchange: Exchange) -> Exchange:
        cut = drawers.cut(replace(transcript, exchanges=[exchange]), cutter, project, deleted)
        # Until a sync has noted a deletion, only the palace shows it.
        changed = palace.changed_among({drawer.id: digest(drawer.text) for drawer in cut})
        gone = [drawer for drawer in cut if drawer.id in changed or drawer.id in deleted]
        if not (gone or deleted.has_any_in(exchange.key)):
            return exchange
        if len(gone) == len(cut):  # Then its commands and errors go too, as in a search.
            return replace(exchange, blocks=[Block("assistant", GAP)], files=[], commands=[], errors=[])
        text = drawers.spoken(exchange)
        text = GAP.join(deleted.around(exchange.key, text, []) or [text])
        for drawer in gone:
            text = text.replace(drawer.text[: drawers.length_of(drawer.id)], GAP)
        return replace(exchange, blocks=[Block("assistant", text)])

    exchanges = [standing(e) if n in reading.turns else e for n, e in enumerate(transcript.exchanges, 1)]
    return reading._replace(transcript=replace(transcript, exchanges=exchanges))
