import pytest

from mempalace_source_opencode.models import minilm


@pytest.fixture
def quick_vectors(monkeypatch):
    """For the lighter back end, on which many histories fit in a quick test."""
    monkeypatch.setattr(
        "mempalace_source_opencode.palace.private.embed_documents",
        lambda texts, _: minilm.embed([text[:40] for text in texts], exact=False),
    )
