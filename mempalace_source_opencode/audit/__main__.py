"""One share of a large `verify`."""

from ..sync.control import Control
from ..sync.sharing import serve
from .comparison import Share, compare_share

serve(Share, lambda share: compare_share(share, Control()))
