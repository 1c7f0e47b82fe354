"""How surely a passage bears on a prompt."""

from ...search.hit import Hit


def relevance(hit: Hit, query: str) -> float:
    return max(0, hit.coverage + 0.5 * hit.exact + (0.1 if hit.logit is None else 0.2 + 0.03 * hit.logit))
