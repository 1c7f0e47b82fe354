"""Text as the word index reads it. Raise `VERSION` in database.py with any change here."""

import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

TOKENIZER = "porter unicode61 remove_diacritics 2"

# Scripts in which spaces do not part the words: Thai, Lao, kana, Han, and Hangul with its endings.
UNSPACED = "\u0e01-\u0eff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_CYRILLIC_WORD = re.compile("[\u0400-\u04ff]{4,}")
_CAMEL_CASE = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9]+?[A-Z](?:(?<=[a-z].)|(?=[a-z]{2}))[A-Za-z0-9]*")
_HUMP = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LONGEST_NAME = 80
SHORT_HASH = 7
_LONG_HASH = re.compile(rf"\b(?=[a-f]*\d)([0-9a-f]{{{SHORT_HASH}}})[0-9a-f]+\b")


def _normal(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def spaced(text: str) -> str:
    """The words in their order, so that a phrase can be looked up."""
    if text.isascii():
        return text
    return _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", _normal(text))


def expanded(text: str) -> str:
    """The words, then their other forms: parts of names, short hashes, pairs of characters and roots."""
    forms, text = [spaced(text)], _normal(text)
    # Most words are plain, and this is the quickest way past them.
    unusual = " ".join([word for word in text.split() if not (word.islower() and word.isalpha())])
    for name in _CAMEL_CASE.findall(unusual):
        if len(name) <= _LONGEST_NAME:
            forms += _HUMP.findall(name)
    forms += _LONG_HASH.findall(unusual)
    if not text.isascii():
        forms += (run[at : at + 2] for run in _UNSPACED_RUN.findall(text) for at in range(len(run) - 1))
        forms += map(_root, _CYRILLIC_WORD.findall(text.lower()))
    return " ".join(forms)


def _root(word: str) -> str:
    """SQLite stems only English. In a much inflected language, a word's first letters serve nearly as well."""
    return word.replace("ё", "е").rstrip("аеиоуыэюяйь")[:5]


def stems(texts: Sequence[str]) -> list[Counter[str]]:
    """The terms of each text, from the index's own tokenizer."""
    counts: list[Counter[str]] = [Counter() for _ in texts]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='{TOKENIZER}')")
        database.execute("CREATE VIRTUAL TABLE occurrences USING fts5vocab(words, instance)")
        database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(map(expanded, texts)))
        for number, terms in database.execute(
            "SELECT doc, group_concat(term, ' ') FROM occurrences GROUP BY doc"
        ):
            counts[number].update(terms.split(" "))
    return counts
