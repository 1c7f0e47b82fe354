"""The real embedder, against MemPalace's own."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mempalace.embedding import get_embedding_function

from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.models import download, minilm, runtime, tokenizer
from mempalace_source_opencode.palace import embedding
from mempalace_source_opencode.palace.embedding import Embedder
from mempalace_source_opencode.settings import Settings

from ..helpers.home import ROOT
from ..helpers.pipeline import collection, paragraphs, sync

SAMPLES = [
    "ok",
    "> Why is the deploy slow?\n\nThe image is rebuilt from scratch, because `COPY . .` comes before `npm ci`.",
    "価格は整数のセントで保存します。浮動小数点数では合計がずれるからです。" * 4,
    (ROOT / "pyproject.toml").read_text("utf-8")[:700],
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
    assert Embedder(Settings()).check() == []


def test_a_vector_does_not_depend_on_the_texts_beside_it(home):
    embedder = Embedder(Settings())
    assert embedder.embed(SAMPLES) == [embedder.embed([text])[0] for text in SAMPLES]


def test_the_weights_for_processors_without_vnni_give_the_same_vectors(home):
    files, texts = runtime.Files.of(download.EMBEDDER), [tokenizer.single(text) for text in SAMPLES]
    usual, unsigned = (runtime.Encoder(files._replace(quick=f)) for f in (files.quick, files.unsigned))
    np.testing.assert_allclose(unsigned.run(texts), usual.run(texts), atol=1e-3)


def test_a_short_text_is_exact_without_the_original_model(home, monkeypatch):
    monkeypatch.delattr(minilm, "_original")
    texts = ["", "ok", "c3e6657", "Where do invoices go?", "価格"]
    ours = np.array([Embedder(Settings()).embed_query(text) for text in texts])
    assert (ours * get_embedding_function()(texts)).sum(axis=1).min() >= 0.9999


def test_a_query_is_embedded_as_a_query_by_another_model(home, monkeypatch):
    assert not Embedder(Settings()).is_remote
    home.configure(host={"embedding_model": "openai-compat"})
    model = SimpleNamespace(embed_query=lambda input: [[1.0]], embed_documents=lambda input: [[2.0]])
    monkeypatch.setattr("mempalace.embedding.get_embedding_function", lambda: model)
    embedder = Embedder(Settings())
    assert (embedder.embed_query("a"), embedder.embed(["a"]), embedder.is_remote) == ([1.0], [[2.0]], True)


def test_the_hosts_search_and_writes_can_use_our_model(home):
    script = """
from unittest import mock
from mempalace.config import MempalaceConfig
from mempalace.palace import get_collection
from mempalace.searcher import search_memories
from mempalace_source_opencode.palace.embedding import Embedder
from mempalace_source_opencode.settings import Settings
import onnxruntime

Embedder(Settings()).share_with_host()
palace = MempalaceConfig().palace_path
with mock.patch.object(onnxruntime, "InferenceSession", wraps=onnxruntime.InferenceSession) as load:
    notes = ["Prices are integer cents.", "The cat sleeps."]
    get_collection(palace).add(ids=["1", "2"], documents=notes, metadatas=[{"wing": "w"}] * 2)
    assert search_memories("money", palace)["results"][0]["text"] == notes[0]
loaded = [str(call.args[0]) for call in load.call_args_list]
assert loaded and not any(file.endswith("model.onnx") for file in loaded), loaded
"""
    home.run(sys.executable, "-c", script)


@pytest.fixture
def own_copy(empty_cache, monkeypatch):
    """The converted files of a model that is not loaded yet, and that no other test uses."""
    files = runtime.Files.of(download.EMBEDDER)
    for folder in (download.EMBEDDER.folder, files.check.parent):
        shutil.copytree(empty_cache / folder.relative_to(download.EMBEDDER.home.parents[1]), folder)
    monkeypatch.setattr(minilm, "_encoder", runtime.once(minilm._encoder.__wrapped__))
    monkeypatch.setattr(minilm, "notes", [])
    return files


def spoil(files):
    for file in (files.quick, files.unsigned):
        file.write_bytes(bytes(file.stat().st_size))


def test_a_hard_linked_backup_does_not_spoil_the_model(own_copy, home):
    shutil.copytree(own_copy.check.parent, home.path / "backup", copy_function=os.link)
    assert Embedder(Settings()).check() == []


@pytest.mark.parametrize("python", [sys.executable, "no-such-python"], ids=["child", "in process"])
def test_a_file_that_was_cut_short_is_made_again(own_copy, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    own_copy.exact.with_suffix(".data").write_bytes(b"")
    (earlier := download.EMBEDDER.home / "mempalace-opencode-72e084c2.onnx").touch()
    assert Embedder(Settings()).check() == []
    assert not earlier.exists()


@pytest.mark.parametrize("reason", ["does not load", "not accurate", "Cannot make"])
def test_the_exact_model_takes_over_and_says_why(own_copy, monkeypatch, reason):
    if reason == "does not load":
        spoil(own_copy)
    elif reason == "not accurate":
        monkeypatch.setattr(runtime, "_LEAST_COSINE", 1)
    else:
        own_copy.check.unlink()
        own_copy.table.unlink()
        own_copy.table.mkdir()  # So that it cannot be written.
    embedder = Embedder(Settings())
    assert embedder.embed(SAMPLES[:2]) == Embedder(Settings(exact_vectors=True)).embed(SAMPLES[:2])
    (note,) = embedder.notes
    assert reason in note


def test_a_sync_says_that_it_used_the_exact_model(own_copy, store):
    spoil(own_copy)
    store.talk("Where do invoices go?", "Into the billing table.")
    assert len([note for note in sync().notes if "exact model" in note]) == 1


_PIECES = [
    "a.b",
    "word",
    " ",
    "\n",
    "\t",
    "\x1c",
    "\xa0",
    "\0",
    "\u0301",
    "İß",
    "[SEP]",
    "한국",
    "ab",
    "扡",
    "x" * 60,
]


@given(st.lists(st.sampled_from(_PIECES) | st.text(max_size=4), min_size=1), st.integers(100, 1500))
def test_counting_by_word_cuts_where_the_tokenizer_would(home, pieces, length):
    text = ("".join(pieces) * length)[:length]
    offsets = tokenizer.encode(text).offsets
    assert minilm.readable(text) == (offsets[254][0] if len(offsets) > 254 else len(text))


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells a thread's priority this way")
def test_only_the_embedding_thread_is_lowered(monkeypatch):
    def priority_in_pool():
        with ThreadPoolExecutor(1, initializer=embedding._lower_priority) as pool:
            return pool.submit(os.getpriority, os.PRIO_PROCESS, 0).result()

    before = os.getpriority(os.PRIO_PROCESS, 0)
    assert (priority_in_pool(), os.getpriority(os.PRIO_PROCESS, 0)) == (max(10, before), before)
    monkeypatch.setattr(sys, "platform", "darwin")
    with mock.patch("ctypes.CDLL") as library:
        assert priority_in_pool() == before
    assert library().pthread_set_qos_class_self_np.called


def test_each_drawer_is_stored_with_the_vector_of_its_own_text(home, store):
    store.talk("Tell me all.", "\n\n".join(SAMPLES))
    sync()
    found = collection().get(include=["documents", "embeddings"])
    assert ((np.array(found.embeddings) * get_embedding_function()(found.documents)).sum(axis=1) > 0.99).all()


def test_the_model_is_fetched_for_the_hosts_search_too(home, empty_cache):
    assert "integer cents" in home.cli("demo").stdout
    assert len(list(download.EMBEDDER.folder.iterdir())) == 6
    assert not any(path.exists() for path in (home.data, home.state, home.palace))


def test_a_download_with_the_wrong_checksum_is_not_kept(empty_cache, monkeypatch):
    monkeypatch.setitem(download.EMBEDDER.checksums, "config.json", "0" * 64)
    with pytest.raises(Failure, match="wrong checksum"):
        download.EMBEDDER.fetch()
    assert list(download.EMBEDDER.folder.iterdir()) == []
