"""The real embedder, against MemPalace's own."""

import numpy as np
import pytest
from mempalace.embedding import get_embedding_function

from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.models import download, minilm
from mempalace_source_opencode.palace.embedding import Embedder
from mempalace_source_opencode.settings import Settings

from ..helpers.home import ROOT
from ..helpers.pipeline import collection, paragraphs, sync

SAMPLES = [
    "ok",
    "> Why is the deploy slow?\n\nThe image is rebuilt from scratch, because `COPY . .` comes before `npm ci`.",
    "価格は整数のセントで保存します。浮動小数点数では合計がずれるからです。" * 4,
    (ROOT / "pyproject.toml").read_text()[:700],
    paragraphs("long", 5),
    # Repetition is the worst case for 8 bits, since its rounding errors add up.
    *(unit * 120 for unit in ("- ", "... ", "0 ", "😀 ")),
]


@pytest.mark.parametrize(("exact", "least", "mean"), [(True, 0.9999, 0.9999), (False, 0.99, 0.995)])
def test_vectors_match_the_palaces_own_embedder(home, exact, least, mean):
    ours = np.array(Embedder(Settings(exact_vectors=exact)).embed(SAMPLES))
    cosines = (ours * np.array(get_embedding_function()(SAMPLES))).sum(axis=1)
    assert cosines.min() >= least
    assert cosines.mean() >= mean


def test_the_8_bit_model_passes_its_own_check(home):
    assert minilm._encoder()


def test_each_drawer_is_stored_with_the_vector_of_its_own_text(home, store):
    store.talk("Tell me all.", "\n\n".join(SAMPLES))
    sync()
    found = collection().get(include=["documents", "embeddings"])
    assert ((np.array(found.embeddings) * get_embedding_function()(found.documents)).sum(axis=1) > 0.99).all()


def test_the_model_is_fetched_for_the_hosts_search_too(home, empty_cache):
    assert "integer cents" in home.cli("demo").stdout
    assert len(list(download.model_folder().iterdir())) == 6
    assert not any(path.exists() for path in (home.data, home.state, home.palace))


def test_a_download_with_the_wrong_checksum_is_not_kept(empty_cache, monkeypatch):
    monkeypatch.setitem(download.EMBEDDER.checksums, "config.json", "0" * 64)
    with pytest.raises(Failure, match="wrong checksum"):
        download.EMBEDDER.fetch()
    assert list(download.model_folder().iterdir()) == []
