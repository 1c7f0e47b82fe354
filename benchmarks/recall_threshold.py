"""How often recall finds the answer, and how often it speaks up for nothing, at each threshold.

    python -m benchmarks.recall_threshold CORPUS [QUESTIONS.jsonl ...]

A question is a line with `question`, `session` and `evidence`. CORPUS/questions.jsonl is always used.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from tests.helpers.home import Home

from . import corpus

THRESHOLDS = (0, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65)
# Model-written, to have nothing to do with any project's past.
OFF_TOPIC = """\
Write a haiku about autumn rain on a lake
What is the capital of Australia?
Give me a recipe for lentil soup
How many kilometres are in a marathon?
Translate "good morning, how are you" into Portuguese
Who won the football world cup in 1998?
Plan a three day trip to Kyoto in spring
What is the difference between a violin and a viola?
My cat keeps scratching the sofa, what can I do?
Explain how vaccines train the immune system
What is 17 percent of 2,340?
Draft a birthday message for my grandmother
Why is the sky blue during the day?
Recommend a novel for a long train ride
How do I get a red wine stain out of a shirt?
Implement quicksort in Haskell
Explain the borrow rules for C++ move constructors
Write a SQL query for the ten customers with the highest revenue
How do I train a convolutional network on MNIST in PyTorch?
Write a regular expression that matches German postcodes
What is the time complexity of Dijkstra's algorithm with a binary heap?
Make an Arduino sketch that blinks an LED every second
How do I resize an ext4 partition without losing data?
Write a Fortran routine that multiplies two matrices
Why does my Android emulator not see the camera?
Set up a Kafka consumer group in Java
Convert this Excel VLOOKUP into INDEX and MATCH
How does TCP slow start work?
Write a Unity script that makes the player jump
Solve the eight queens puzzle in Prolog""".splitlines()


def main(folder, *more_questions):
    documents = corpus.load(folder)
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        corpus.write_store(documents, home.store)
        home.cli("sync")
        os.environ.clear()
        os.environ.update(home.env)
        report(home, documents, [Path(folder, "questions.jsonl"), *map(Path, more_questions)])


def report(home, documents, question_files):
    from mempalace.palace import get_collection

    from mempalace_source_opencode.live.recall import passages
    from mempalace_source_opencode.settings import Settings

    wing_of = {drawer["session_id"]: drawer["wing"] for drawer in home.drawers()}
    wings = sorted(set(wing_of.values()))
    collection, settings = get_collection(str(home.palace), create=False), Settings()

    def blocks(prompt, wing):
        """What the prompt would be given at each threshold."""
        query = passages.Query.of(prompt, settings)
        found = passages.relevant(collection, query, wing, "ses_new", 0) if query else []
        return [
            passages.render([p for p in found if query.relevance(p) >= t], settings)[0] for t in THRESHOLDS
        ]

    def row(label, outcomes):
        shares = "".join(f"{sum(column) / len(outcomes):>6.0%}" for column in zip(*outcomes, strict=True))
        print(f"{label:<58}{len(outcomes):>5}{shares}", flush=True)

    def elsewhere(prompts):
        return [
            [bool(block) for block in blocks(prompt, wing)]
            for prompt, session in prompts
            for wing in wings
            if wing != wing_of.get(session)
        ]

    print(f"{len(wings)} wings{'':<51}cases" + "".join(f"{threshold:>6}" for threshold in THRESHOLDS))
    for file in question_files:
        questions = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
        answered = [
            [_plain(q["evidence"]) in _plain(block) for block in blocks(q["question"], wing_of[q["session"]])]
            for q in questions
        ]
        row(f"{file.name}: the answer is recalled", answered)
        asked = [(q["question"], q["session"]) for q in questions]
        row(f"{file.name}, in other projects: anything is", elsewhere(asked))
    row("off-topic prompts: anything is", elsewhere((prompt, None) for prompt in OFF_TOPIC))
    row("real first prompts, in other projects: anything is", elsewhere(_first_prompts(documents, wing_of)))


def _plain(text):
    return " ".join(text.replace("\n> ", " ").split())


def _first_prompts(documents, wing_of):
    prompts = {
        " ".join(part["text"] for part in corpus.spoken_parts(document["messages"][0])): document["info"][
            "id"
        ]
        for document in documents
        if document["info"]["id"] in wing_of
    }
    return prompts.items()


if __name__ == "__main__":
    main(*sys.argv[1:])
