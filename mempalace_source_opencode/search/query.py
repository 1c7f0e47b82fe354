"""What a query asks for: its words, and the parts of it that must be found as they are written."""

import re
from typing import NamedTuple

from ..index.terms import SHORT_HASH, stems
from ..support.text import storable
from .languages import without_other_stop_words

# Far more than the models read, but it spares the index a pasted log.
_LONGEST = 2000
_MOST_LITERALS = 8

# Questions are made of these and answers are not, so BM25 would take the rarer ones for the subject.
_STOP_WORDS = """
a about again all also am an and any are as at be been before being but by can could d did didn do does doesn don
for from had has have how i if in into is isn it its just ll m me my of on or our re s should so some t than that the
their them then there these they this those to us ve was wasn we were what when where which who why will with would
you your
"""
_STOP_WORD = re.compile(rf"(?<![\w./-])(?:{'|'.join(_STOP_WORDS.split())})(?![\w/-]|\.\w)", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|«([^»]+)»|「([^」]+)」|`([^`]+)`')
_TOKEN = re.compile(r"[\w./\\:@#$~+=-]+", re.ASCII)
_IDENTIFIER = re.compile(
    r"[A-Za-z]\d|\d[A-Za-z]|\d{5}|_|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Z]{6}|^--\w|^[#$@./]\w|\w[./\\:]+\w\w|\d\.\d+\.|-\w+-|[A-Z]-\d"
)
_HASH = re.compile(rf"[0-9a-f]{{{SHORT_HASH},}}", re.IGNORECASE)


class Literal(NamedTuple):
    text: str
    # An identifier or a quoted phrase, and not merely the whole query.
    is_name: bool
    # It comes first however often it occurs. The others do only when they are rare.
    is_required: bool

    @property
    def is_hash(self) -> bool:
        return bool(_HASH.fullmatch(self.text)) and not self.text.isdigit()

    def pattern(self, *, strict: bool = False) -> re.Pattern[str]:
        """Strictly: in this letter case, and not as a part of a longer name."""
        body, inner = r"\s+".join(map(re.escape, self.text.split())), r"[\w-]" if strict else r"[^\W_]"
        if self.is_hash and not strict:
            # A commit goes by any start of its hash.
            rest = "".join(f"(?:{digit}" for digit in self.text[SHORT_HASH:64])
            body = f"{self.text[:SHORT_HASH]}{rest}[0-9a-f]*{')?' * len(self.text[SHORT_HASH:64])}"
        before, after = (edge.isascii() and edge.isalnum() for edge in (self.text[0], self.text[-1]))
        pattern = f"(?a:(?<!{inner}))" * before + body + f"(?a:(?!{inner}))" * after
        return re.compile(pattern, 0 if strict else re.IGNORECASE)

    def closeness(self, text: str) -> int:
        """0 if the text lacks it. Of two that have it, the one that spells it the same is closer."""
        if not self.pattern().search(text):
            return 0
        return 3 if self.is_name and self.pattern(strict=True).search(text) else 2


class Query(NamedTuple):
    text: str
    terms: list[str]
    literals: list[Literal]

    @classmethod
    def of(cls, text: str) -> "Query":
        text = storable(text).strip()[:_LONGEST]
        telling, every = stems([_STOP_WORD.sub(" ", without_other_stop_words(text)), text])
        return cls(text, sorted(telling or every), _literals(text))

    @property
    def is_one_name(self) -> bool:
        """It is an identifier or a quoted phrase, and nothing else."""
        return any(found.is_required and len(found.text) + 2 >= len(self.text) for found in self.literals)


def _literals(text: str) -> list[Literal]:
    found = [Literal(phrase.strip(), True, True) for match in _QUOTED.findall(text) for phrase in match]
    if not _QUOTED.fullmatch(text):
        is_name = text.isascii() and len(text.split()) == 1 and bool(_IDENTIFIER.search(text) or "-" in text)
        found.append(Literal(text.rstrip("?"), is_name, is_name))
    tokens = (token.rstrip(".:") for token in _TOKEN.findall(_QUOTED.sub(" ", text)))
    found += [Literal(token, True, False) for token in tokens if len(token) > 3 and _IDENTIFIER.search(token)]
    first: dict[str, Literal] = {}
    for literal in found:
        if re.search(r"[^\W_]", literal.text):
            first.setdefault(literal.text, literal)
    return list(first.values())[:_MOST_LITERALS]
