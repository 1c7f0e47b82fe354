"""How often recall finds the answer, and how often it speaks up for nothing, at each threshold.

    python -m benchmarks.recall_threshold CORPUS [QUESTIONS.jsonl ...] [--late] [--no-rerank] [--every N] [--host JSON]

CORPUS/questions.jsonl and our own questions are always asked. The JSON files here are model-written.
"""

import argparse
import json
import os
import tempfile
import time
from contextlib import closing
from itertools import chain
from pathlib import Path
from statistics import median

from tests.helpers.home import Home
from tests.helpers.store import Store

from . import corpus, questions

THRESHOLDS = (0, 0.4, 0.45, 0.5, 0.55, 0.6)
OFF_TOPIC = json.loads(Path(__file__).with_name("off_topic.json").read_bytes())
# A prompt, its reply, and a later question about it.
OTHER_LANGUAGES = json.loads(Path(__file__).with_name("other_languages.json").read_bytes())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus")
    parser.add_argument("questions", nargs="*", type=Path)
    parser.add_argument("--late", action="store_true", help="as when there is no time for the vectors")
    parser.add_argument("--no-rerank", action="store_true")
    parser.add_argument(
        "--every", type=int, default=1, help="try only every Nth case that should get nothing"
    )
    parser.add_argument("--host", type=json.loads, help="MemPalace's settings, to try another embedder")
    options = parser.parse_args()
    documents = corpus.load(options.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        home = Home(scratch)
        home.configure(host=options.host)
        corpus.write_store(documents, home.store)
        home.run("mempalace-opencode", "sync", timeout=3600)
        report(home, documents, options)


def report(home, documents, options):
    os.environ.clear()
    os.environ.update(home.env)
    from mempalace_source_opencode.models import reranker

    reranker.prepare()
    wing_of = {drawer["session_id"]: drawer["wing"] for drawer in home.drawers()}
    folders = {
        wing_of[d["info"]["id"]]: d["info"]["directory"] for d in documents if d["info"]["id"] in wing_of
    }
    seconds = []

    def blocks(prompt, wing):
        start = time.process_time()
        found = _blocks(prompt, wing, folders[wing], options)
        seconds.append(time.process_time() - start)
        return found

    def row(label, outcomes):
        shares = "".join(f"{sum(column) / len(outcomes):>7.1%}" for column in zip(*outcomes, strict=True))
        print(f"{label:<58}{len(outcomes):>5}{shares}", flush=True)

    def elsewhere(prompts):
        cases = [
            (prompt, w) for prompt, session in prompts for w in sorted(folders) if w != wing_of.get(session)
        ]
        return [[bool(block) for block in blocks(*case)] for case in cases[:: options.every]]

    print(f"{len(folders)} wings{'':<51}cases" + "".join(f"{threshold:>7}" for threshold in THRESHOLDS))
    files = [Path(options.corpus, "questions.jsonl"), questions.OURS, *options.questions]
    for number, asked in enumerate(map(questions.load, files), 1):
        answered = [
            [
                questions.answers(b.replace("\n> ", " "), q)
                for b in blocks(q["question"], wing_of[q["session"]])
            ]
            for q in asked
        ]
        row(f"set {number}: the answer is recalled", answered)
        row(
            f"set {number}, in other projects: anything is",
            elsewhere((q["question"], q["session"]) for q in asked),
        )
    row("real first prompts, in other projects: anything is", elsewhere(_first_prompts(documents, wing_of)))
    for kind, prompts in OFF_TOPIC.items():
        row(f"{kind}: anything is", elsewhere((prompt, None) for prompt in prompts))
    print(f"CPU for a prompt: median {median(seconds):.2f} s")

    # The hardest case: a project with only a few conversations in each language.
    folders["languages"] = "/work/languages"
    with closing(Store(home.store)) as store:
        for prompt, reply, _ in chain(*OTHER_LANGUAGES.values()):
            store.talk(prompt, reply, directory=folders["languages"])
    home.run("mempalace-opencode", "sync")
    for language, talks in OTHER_LANGUAGES.items():
        answered = [[reply in b for b in blocks(question, "languages")] for _, reply, question in talks]
        row(f"among 3 conversations in {language}: the answer is", answered)
        unrelated = OFF_TOPIC[f"not about code, in {language}"]
        row(
            "and for a prompt not about code: anything is",
            [[*map(bool, blocks(p, "languages"))] for p in unrelated],
        )


def _blocks(prompt, wing, folder, options):
    """What the prompt would be given at each threshold."""
    from mempalace_source_opencode.index.database import open_to_read
    from mempalace_source_opencode.index.reader import IndexReader
    from mempalace_source_opencode.live.ipc.messages import Recall
    from mempalace_source_opencode.live.recall import finding, passages
    from mempalace_source_opencode.live.recall.project import Project
    from mempalace_source_opencode.live.recall.reading import PalaceReader
    from mempalace_source_opencode.settings import Settings
    from tests.helpers.recall import Memory

    memory, settings = Memory(), Settings(rerank=not options.no_rerank)
    ask = Recall("ses_new", folder, 0 if options.late else (time.time() + 3600) * 1000)
    with closing(open_to_read(memory.places)) as connection:
        project = Project(ask, memory.places, settings, IndexReader(connection))
        assert project.wing == wing
        finder = finding.Finder(ask, project, PalaceReader(memory.places, memory.palace), settings)
        scored = finder.candidates(words := finding.words_of(prompt, settings))
        return [
            passages.render(finder.chosen(words, scored, threshold), settings)[0] for threshold in THRESHOLDS
        ]


def _first_prompts(documents, wing_of):
    filed = (document for document in documents if document["info"]["id"] in wing_of)
    texts = {
        d["info"]["id"]: " ".join(p["text"] for p in corpus.spoken_parts(d["messages"][0])) for d in filed
    }
    return {text: session for session, text in texts.items()}.items()


if __name__ == "__main__":
    main()
