"""Measures masking: misses on made-up secrets, masks in ordinary text, speed, and growth on hostile text.

python -m benchmarks.masking CORPUS_FOLDER [--other FOLDER] [--draws N] [--show] [--hostile]
"""

import argparse
import base64
import gzip
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import cycle
from pathlib import Path
from random import Random

from mempalace_source_opencode.model import Block, Exchange, Header, Transcript
from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.transcripts.filters import filtered
from mempalace_source_opencode.transcripts.masking import MARKER, Masker
from mempalace_source_opencode.transcripts.masking.rules import find_secrets
from tests.helpers.made_up_secrets import Sample, later_samples, pastes, samples

FIRST_SEED = 1000
HELD_OUT = Path(__file__).with_name("masking_pastes.txt")
TURNS = 3000
OTHER_SUFFIXES = {".py", ".js", ".ts", ".md", ".rst", ".json", ".yaml", ".toml"}
# Each is repeated to fill the input: cues that start a rule and never let it finish, or that never stop.
HOSTILE = (
    "a",
    "A1",
    " ",
    "key",
    "token=",
    "token=a(",
    'password="',
    "password: a ",
    "password=hunter2 ",
    "sk-1",
    "eyJ-",
    "eyJ1aaaaaaaaaaaaaaaaa_",
    "://a:",
    "://a:b@",
    "curl -u ",
    "echo ",
    "cookie: a=",
    "authorization:",
    "identified by '",
    "-----BEGIN " + "PRIVATE KEY-----\n",
    "END PRIVATE KEY ",
    "<private>",
    "[masked:jwt]",
    "a<private>,",
    "aB3x",
    "aB3/",
    "ab_",
    "Ab1!",
    "a1.",
    "a%41",
    "abc-",
    "key Xk3j9LqPzA ",
    "password a1b2c3d4x,",
    "pin 1234 ",
    "mnemonic abc ",
    "otter77, ",
    "| a | otter77 |\n",
)


def corpus_texts(folder: Path) -> Iterator[str]:
    """What the pipeline masks: titles, prose and commands."""
    for path in sorted(folder.glob("*.jsonl.gz")):
        for line in gzip.decompress(path.read_bytes()).splitlines():
            session = json.loads(line)
            yield session["info"]["title"]
            for part in (part for message in session["messages"] for part in message["parts"]):
                if part["type"] == "text" and not part.get("synthetic"):
                    yield part["text"]
                elif part["type"] == "tool" and (command := part["state"].get("input", {}).get("command")):
                    yield command


def other_texts(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        if (path.suffix in OTHER_SUFFIXES or path.name == "METADATA") and path.is_file():
            yield path.read_text(encoding="utf-8", errors="replace")


def seconds_to_mask(texts: list[str], repeats: int = 1) -> float:
    masker, times = Masker(), []
    for _ in range(repeats):
        start = time.process_time()
        for text in texts:
            masker.mask(text)
        times.append(time.process_time() - start)
    return min(times)


def report_held_out(seeds: range, show: bool) -> None:
    masker, tried, wrong = Masker(), Counter[bool](), Counter[bool]()
    for paste in (paste for seed in seeds for paste in pastes(HELD_OUT, seed)):
        masked, has_secret = masker.mask(paste.text), bool(paste.secrets)
        tried[has_secret] += 1
        if paste.leaks_from(masked) if has_secret else masked != paste.text:
            wrong[has_secret] += 1
            if show:
                print(f"  wrong: {masked[:150]!r}")
    for has_secret, outcome in ((True, "with a secret missed"), (False, "without one changed")):
        share = wrong[has_secret] / tried[has_secret]
        print(f"held-out pastes {outcome}: {wrong[has_secret]} of {tried[has_secret]:,} ({share:.1%})")


def report_misses(name: str, drawn: Callable[[int], Iterator[Sample]], seeds: range, show: bool) -> None:
    masker, tried, missed = Masker(), Counter[str](), Counter[str]()
    for sample in (sample for seed in seeds for sample in drawn(seed)):
        tried[sample.group] += 1
        if sample.leaks_from(masked := masker.mask(sample.text)):
            missed[sample.group] += 1
            if show:
                print(f"  missed: {masked[:150]!r}")
    for group, number in tried.items():
        print(f"{name}, {group}: {missed[group]} of {number:,} missed ({missed[group] / number:.2%})")


def report_masks(name: str, texts: list[str], show: bool) -> None:
    masker, masks = Masker(), 0
    for text in texts:
        found = len(MARKER.findall(masker.mask(text))) - len(MARKER.findall(text))
        masks += found
        if found and show:
            for start, end, kind in find_secrets(text):
                print(f"  {kind}: {text[max(0, start - 40) : start]!r} {text[start:end][:60]!r}")
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    speed = megabytes / seconds_to_mask(texts, repeats=3)
    print(f"{name}: {masks} masks in {len(texts):,} texts, {megabytes:.2f} MB, {speed:.1f} MB/s")


def report_large_pastes() -> None:
    random = Random(0)
    log = "".join(
        f"2026-01-05T10:{line % 60:02}:11Z INFO auth req={random.randbytes(16).hex()} user=u{line} "
        f"pod=api-{random.randbytes(4).hex()} took {line}ms\n"
        for line in range(14_000)
    )
    report_masks("a log with two ids in each line", [log], show=False)
    report_masks("base64 in lines", [base64.encodebytes(random.randbytes(1_100_000)).decode()], show=False)


def report_one_more_turn(corpus: list[str]) -> None:
    """Every fourth turn has a command that must be shortened, and every 300th a password."""
    texts = cycle(text for text in corpus if text.strip() and "<" not in text)
    exchanges = [
        Exchange(
            *(str(turn), turn, turn, "origin"),
            blocks=[
                Block("user", next(texts) if turn % 300 else f"DB_PASSWORD=otter{turn}marble"),
                Block("assistant", next(texts)),
            ],
            commands=[f"grep -rn {'word ' * (40 if turn % 4 == 0 else 4)}src/{turn}"],
        )
        for turn in range(TURNS + 1)
    ]
    header, settings = Header("ses_1", 0, TURNS), Settings()
    old = filtered(Transcript(header, ["origin"], deepcopy(exchanges[:-1])), settings)
    for name, earlier in (("whole", None), ("one more turn", old)):
        fresh, start = Transcript(header, ["origin"], deepcopy(exchanges)), time.process_time()
        filtered(fresh, settings, earlier)
        print(f"filtering {TURNS:,} turns, {name}: {time.process_time() - start:.3f} s")


def report_growth() -> None:
    for unit in HOSTILE:
        small, large = (seconds_to_mask([unit * (size // len(unit))]) for size in (10**6, 10**7))
        print(f"{unit!r:36} 1 MB {small:6.2f} s   10 MB {large:6.2f} s   x{large / small:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of *.jsonl.gz, one `opencode export` a line")
    parser.add_argument("--other", type=Path, help="a folder of source and docs to check as well")
    parser.add_argument("--draws", type=int, default=50, help="how often each made-up secret is drawn")
    parser.add_argument("--show", action="store_true", help="print each miss and each mask")
    parser.add_argument("--hostile", action="store_true", help="also time hostile text; takes minutes")
    options = parser.parse_args()
    if not (corpus := list(corpus_texts(options.corpus))):
        parser.error(f"no conversations in {options.corpus}")
    seeds = range(FIRST_SEED, FIRST_SEED + options.draws)
    report_held_out(seeds, options.show)
    report_misses("common formats", samples, seeds, options.show)
    report_misses("rarer formats", later_samples, seeds, options.show)
    report_masks("corpus", corpus, options.show)
    if options.other:
        report_masks("other text", list(other_texts(options.other)), options.show)
    report_large_pastes()
    report_one_more_turn(corpus)
    print(f"a short harmless string: {seconds_to_mask(['src/app/main.py'] * 100_000, 3) * 10:.1f} µs")
    if options.hostile:
        report_growth()


if __name__ == "__main__":
    main()
