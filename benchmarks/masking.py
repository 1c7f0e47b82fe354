"""Measures masking: misses on made-up secrets, masks in ordinary text, speed, and growth on hostile text.

python -m benchmarks.masking CORPUS_FOLDER [--other FOLDER] [--show] [--hostile]
"""

import argparse
import gzip
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from mempalace_source_opencode.transcripts.masking.masker import MARKER, Masker
from mempalace_source_opencode.transcripts.masking.rules import find_secrets
from tests.helpers.made_up_secrets import Sample, later_samples, samples

SEEDS = range(1000, 1050)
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


def report_misses(name: str, drawn: Callable[[int], Iterator[Sample]], show: bool) -> None:
    masker, tried, missed = Masker(), Counter[str](), Counter[str]()
    for sample in (sample for seed in SEEDS for sample in drawn(seed)):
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
    print(f"{name}: {masks} masks in {len(texts):,} texts, {megabytes:.2f} MB, {speed:.0f} MB/s")


def report_growth() -> None:
    for unit in HOSTILE:
        small, large = (seconds_to_mask([unit * (size // len(unit))]) for size in (10**6, 10**7))
        print(f"{unit!r:36} 1 MB {small:6.2f} s   10 MB {large:6.2f} s   x{large / small:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of *.jsonl.gz, one `opencode export` a line")
    parser.add_argument("--other", type=Path, help="a folder of source and docs to check as well")
    parser.add_argument("--show", action="store_true", help="print each miss and each mask")
    parser.add_argument("--hostile", action="store_true", help="also time hostile text; takes minutes")
    options = parser.parse_args()
    if not (corpus := list(corpus_texts(options.corpus))):
        parser.error(f"no conversations in {options.corpus}")
    report_misses("first set", samples, options.show)
    report_misses("later set", later_samples, options.show)
    report_masks("corpus", corpus, options.show)
    if options.other:
        report_masks("other text", list(other_texts(options.other)), options.show)
    print(f"a short harmless string: {seconds_to_mask(['src/app/main.py'] * 100_000, 3) * 10:.1f} µs")
    if options.hostile:
        report_growth()


if __name__ == "__main__":
    main()
