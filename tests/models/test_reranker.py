"""The real reranker."""

import os
import sys
from unittest import mock

import numpy as np
import pytest

from mempalace_source_opencode.errors import Failure
from mempalace_source_opencode.models import convert, download, reranker, runtime, tokenizer
from mempalace_source_opencode.models.graph import Graph

from .test_embedder import SAMPLES


def test_the_logits_are_those_of_the_models_authors(home):
    # The example, and its result, from the model's card.
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
        "Berlin is well known for its museums.",
    ]
    logits = reranker.scores("How many people live in Berlin?", passages)
    assert logits == pytest.approx([8.607, -4.320], abs=0.2)


def test_8_bits_change_a_logit_little(home):
    weights = convert._read_weights(download.RERANKER.folder / "model.safetensors")
    exact = runtime.open_session(Graph(weights).model().SerializeToString(), for_one_use=True)
    table = np.load(runtime.Files.of(download.RERANKER).table)
    query = "Why does the image take so long to build?"
    pairs = [runtime.inputs(table, tokenizer.pair(query, text)) for text in SAMPLES]
    expected = [exact.run(None, pair)[1].item() for pair in pairs]
    assert reranker.scores(query, SAMPLES) == pytest.approx(expected, abs=0.3)


def test_any_length_of_text_gets_a_score(home):
    assert reranker.scores("anything", []) == []
    for query in ("", "why " * 2000):
        assert np.isfinite(reranker.scores(query, ["", "because " * 2000, "half an emoji \ud83d"])).all()


def test_asking_and_loading_import_no_more_than_they_need(home):
    script = """
import sys
from mempalace_source_opencode.models import reranker
assert reranker.is_ready() and not {"numpy", "onnxruntime", "tokenizers"} & set(sys.modules)
reranker.scores("a", ["b"])
assert not {"onnx", "huggingface_hub", "safetensors"} & set(sys.modules)
"""
    home.run(sys.executable, "-c", script)


def test_a_failed_download_is_not_tried_again_for_an_hour(empty_cache):
    assert not reranker.is_ready()

    def tries(**options):
        with (
            mock.patch("huggingface_hub.get_hf_file_metadata", side_effect=ConnectionError) as network,
            pytest.raises(Failure, match=r"Cannot download model\.safetensors"),
        ):
            reranker.prepare(**options)
        return network.call_count

    assert [tries(), tries(), tries(retry=True)] == [1, 0, 1]
    os.utime(download.RERANKER.home / "last-failure.txt", (0, 0))
    assert tries() == 1
