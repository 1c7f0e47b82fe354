"""Questions about a corpus, each with the evidence that a hit must hold to answer it.

A file has one JSON object a line: `question`, and either `evidence` or, so that no text of the corpus need be
kept, its `evidence_sha256` and `evidence_length`. White space in the evidence counts as one space.
"""

import hashlib
import json
from pathlib import Path

# Model-labelled, and written from the corpus's conversations without a look at any search's results.
OURS = Path(__file__).with_name("questions.jsonl")


def load(file):
    return [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]


def answers(text, question):
    text = " ".join(text.split())
    if "evidence" in question:
        return " ".join(question["evidence"].split()) in text
    length = question["evidence_length"]
    windows = (text[start : start + length] for start in range(len(text) - length + 1))
    return any(
        hashlib.sha256(window.encode()).hexdigest() == question["evidence_sha256"] for window in windows
    )


def rank(texts, question):
    """Of the first text that answers it, from 1."""
    return next((number for number, text in enumerate(texts, 1) if answers(text, question)), None)
