"""What a search returns."""

import msgspec

# How a note begins when the reranker could not be used.
NOT_RERANKED = "The hits are not reranked."
# The kinds of hit that are lines from a tool call.
LINES = ("error", "command", "file")


class Hit(msgspec.Struct, kw_only=True):
    """`search --json` prints this. Fields may be added, never renamed."""

    # Empty for a note or a mined file.
    session: str = ""
    # From 1. None when there is no transcript here.
    turn: int | None = None
    title: str = ""
    date: str = ""
    wing: str = ""
    project: str = ""
    text: str
    # "conversation", "paste", "error", "command", "file", or "other" for what we did not file.
    kind: str = "other"
    source: str = ""
    drawer: str = ""
    # It holds a rare identifier or a quoted phrase of the query, as written.
    exact: bool = False
    # None until it is embedded.
    cosine: float | None = None
    # By how many deviations that exceeds the cosine of an average drawer. None in a very small palace.
    margin: float | None = None
    words: float = 0
    # The share of the query's words that it has, with rare ones counting for more.
    coverage: float = 0
    # None unless it was reranked.
    logit: float | None = None
    score: float = 0
    # Other conversations with the same text, or nearly.
    also_in: list[str] = []

    @property
    def is_unrelated(self) -> bool:
        """The reranker gives it next to its lowest score, and it lacks most of the query's words."""
        return self.logit is not None and self.logit < -10 and self.coverage < 0.5 and not self.exact
