"""The pipeline inside the test's own process, which spares each run the start of MemPalace."""

import json

from mempalace.palace import get_backend_for_palace, get_collection

from mempalace_source_opencode.palace.access import open_to_read
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.stores.locations import default_stores
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync.request import Request, Scope
from mempalace_source_opencode.sync.start import Sync


def request(*stores, places=None, wing=None, unattended=False, export_only=False, **filters):
    scope = Scope([str(store) for store in stores] or default_stores(), **filters)
    return Request(
        places or Places.of(),
        load_settings(),
        scope,
        wing=wing,
        unattended=unattended,
        export_only=export_only,
    )


def sync(*stores, code=0, **options):
    report = Sync(request(*stores, **options)).run()
    assert report.exit_code == code, report
    return report


def drawers(palace=None):
    rows = open_to_read(str(palace or Places.of().palace)).scan(None, texts=True)
    return [{**row.metadata, "id": row.id, "text": row.text} for row in rows]


def having(word, found=None):
    return [drawer for drawer in (drawers() if found is None else found) if word in drawer["text"]]


def texts(palace=None):
    return sorted(drawer["text"] for drawer in drawers(palace))


def collection(palace=None):
    return get_collection(str(palace or Places.of().palace))


def let_go(palace):
    """Before a palace is deleted or replaced: a process of its own would have no client open."""
    get_backend_for_palace(str(palace)).close_palace(str(palace))


def assert_as_expected(store, found):
    expected = json.loads((store / "expected.json").read_text("utf-8"))
    assert [word for word in expected["present"] if not having(word, found)] == []
    assert [word for word in expected["once"] if len(having(word, found)) != 1] == []
    assert [word for word in expected["absent"] if word in json.dumps(found)] == []


def paragraphs(word, count):
    """Text of about one drawer for each paragraph, each with a marker of its own."""
    filler = "The orders table keeps every amount in whole cents, and tax is rounded once. " * 6
    return "\n\n".join(f"{word}{number:03} {filler.strip()}" for number in range(count))
