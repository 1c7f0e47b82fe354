"""Embeds a new palace's first drawers while the export and the word index still keep only one core busy."""

from contextlib import suppress

from ..errors import Failure
from ..palace.embedding import Embedder, EmbeddingPool, Promise
from ..palace.identity import palace_exists
from .plan import Plan
from .request import Request

_MOST_TEXTS = 128


class HeadStart:
    def __init__(self, request: Request, plan: Plan) -> None:
        self._plan = plan
        self._pool: EmbeddingPool | None = None
        self.promised: dict[str, Promise] = {}
        # In any other palace, a drawer may have its vector already.
        if not (request.dry_run or request.export_only or palace_exists(request.places.palace)):
            embedder = Embedder(request.settings, request.places.palace)
            self._pool = EmbeddingPool(embedder) if embedder.is_quick else None

    def offer(self, session_id: str) -> None:
        if self._pool and len(self.promised) < _MOST_TEXTS:
            pool, self._pool = self._pool, None
            with suppress(Failure):  # Filing meets it again, once the transcripts are safe.
                wanted = self._plan.wanted([session_id], lambda problem: None)
                texts = [
                    d.text for w in wanted for d in w.drawers[:_MOST_TEXTS] if d.text not in self.promised
                ]
                self.promised |= pool.submit({text: {} for text in texts})
                self._pool = pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()
