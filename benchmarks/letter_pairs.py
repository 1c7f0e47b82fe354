"""Prints the table in transcripts/masking/rules/randomness.py, from the words in a folder of source code.

python -m benchmarks.letter_pairs SITE_PACKAGES
"""

import argparse
from collections import Counter
from itertools import pairwise
from math import log2
from pathlib import Path

from mempalace_source_opencode.transcripts.masking.rules.randomness import LETTERS, words_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files = Counter[str]()
    for path in sorted(parser.parse_args().folder.rglob("*.py")):
        files.update(set(words_of(path.read_text(encoding="utf-8", errors="replace")[:20_000])))
    pairs = Counter[tuple[str, str]]()
    for word, number in files.items():
        # Generated text is in few files, and the logarithm gives rare words their share.
        if number >= 3 and word.isalpha():
            pairs.update(dict.fromkeys(pairwise(f" {word} "), round(log2(number))))
    for first in LETTERS:
        total = sum(pairs[first, second] + 1 for second in LETTERS)
        print("".join(f"{min(12, round(log2(total / (pairs[first, second] + 1)))):x}" for second in LETTERS))


if __name__ == "__main__":
    main()
