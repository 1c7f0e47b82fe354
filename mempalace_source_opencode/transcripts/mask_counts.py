"""What has been masked in a transcript."""

from collections import Counter
from collections.abc import Iterable

from ..model import Exchange, Transcript
from .filters import texts_of
from .masking import MARKER


def _in_texts(texts: Iterable[str]) -> Counter[str]:
    return Counter(kind for text in texts if "[masked:" in text for kind in MARKER.findall(text))


def _in(exchange: Exchange) -> int:
    return _in_texts(texts_of(exchange)).total()


def masks(transcript: Transcript | None) -> Counter[str]:
    """By kind."""
    if transcript is None:
        return Counter()
    return _in_texts([transcript.header.title, *(t for e in transcript.exchanges for t in texts_of(e))])


def has_new_masks(old: Transcript, new: Transcript | None) -> bool:
    """Whether a later turn has shown that something in an earlier one is a secret."""
    earlier = {exchange.key: exchange for exchange in old.exchanges}
    pairs = ((earlier.get(e.key), e) for e in (new.exchanges if new else ()))
    return any(was and was != now and was.reach == now.reach and _in(now) > _in(was) for was, now in pairs)
