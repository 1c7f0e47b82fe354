"""Puts the candidates in order: by words and meaning together, then by the reranker, with exact text first."""

from collections.abc import Callable, Sequence
from statistics import fmean

from .candidates import Candidate
from .hit import LINES

Scorer = Callable[[str, Sequence[str]], list[float]]

# Equal weights suit a query with its stop words. Without them, its standard scores are a third larger.
_WORDS_WEIGHT = 0.75
# The share of their pairs of words that two passages must have in common to count as one.
_NEARLY_THE_SAME = 0.8
_MOST_OTHERS = 20


def fuse(candidates: list[Candidate], cosine_deviation: float) -> list[Candidate]:
    """Adds the standard scores of words and cosine. What has no vector gets the cosine usual for its like."""
    cosines = [c.hit.cosine for c in candidates if c.hit.cosine is not None]
    by_words = [c.hit.cosine for c in candidates if c.hit.cosine is not None and c.hit.words]
    usual = fmean(by_words or cosines or [0])
    for candidate in candidates:
        cosine = usual if candidate.hit.cosine is None else candidate.hit.cosine
        candidate.hit.score = _WORDS_WEIGHT * candidate.word_score + cosine / cosine_deviation
    return _in_order(candidates)


def _in_order(candidates: list[Candidate]) -> list[Candidate]:
    by_date = sorted(candidates, key=lambda candidate: candidate.hit.date, reverse=True)
    return sorted(by_date, key=lambda candidate: (-candidate.closeness, -candidate.hit.score))


def fold(candidates: list[Candidate], count: int) -> list[Candidate]:
    """The first `count` that do not repeat a better one."""
    kept: list[Candidate] = []
    for candidate in candidates:
        if better := next((other for other in kept if _repeats(candidate, other)), None):
            sessions = dict.fromkeys([*better.hit.also_in, candidate.hit.session, *candidate.hit.also_in])
            better.hit.also_in = [s for s in sessions if s and s != better.hit.session][:_MOST_OTHERS]
        elif len(kept) < count:
            kept.append(candidate)
        else:
            break
    return kept


def _repeats(candidate: Candidate, better: Candidate) -> bool:
    hit, other = candidate.hit, better.hit
    # One line leads to an exchange as well as several do, but an error is worth showing beside a command.
    adds_nothing = hit.text in other.text or (other.kind in LINES and hit.kind != "error")
    if hit.kind in LINES and (hit.session, hit.turn) == (other.session, other.turn) and adds_nothing:
        return True
    if hit.kind == other.kind == "error" and hit.session != other.session and hit.date != other.date:
        return False  # Each time may have had its own fix.
    if hit.coverage > other.coverage:
        return False  # The difference is what was asked for.
    shared = len(candidate.word_pairs & better.word_pairs)
    return shared >= _NEARLY_THE_SAME * len(candidate.word_pairs | better.word_pairs)


def rerank(query: str, candidates: list[Candidate], count: int, scorer: Scorer) -> list[Candidate]:
    best, rest = candidates[:count], candidates[count:]
    for candidate, logit in zip(best, scorer(query, [c.hit.text for c in best]), strict=True):
        candidate.hit.logit = logit
        candidate.hit.score += logit
    return _in_order(best) + rest
