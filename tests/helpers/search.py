"""Searches inside the test's own process."""

from mempalace_source_opencode.search.filters import Filters
from mempalace_source_opencode.search.run import search
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support.locations import Places

from .store import tool


def find(query, *, limit=5, rerank=0, notes=None, options=None, **filters):
    note = (notes if notes is not None else []).append
    settings, more = load_settings(), options or {}
    return search(
        query,
        Filters(**filters),
        places=Places.of(),
        settings=settings,
        limit=limit,
        rerank=rerank,
        note=note,
        **more,
    )


def found_with(word, **options):
    """The hits for a word that hold it."""
    return [hit for hit in find(word, **options) if word in hit.text]


def failed(command, output):
    part = tool("bash", command=command)
    part["state"] |= {"output": output, "metadata": {"exit": 1, "output": output}}
    return part
