"""Private keys, whole or cut short."""

from collections.abc import Iterator

from .values import Span, regex

_KEY_EDGE = r"(begin|end) [a-z0-9 ]{0,30}private key(?: block)?(?: ?-{1,5})?"
_KEY_GAP = r"(?:\\+[nrt]|[^A-Za-z+/\\]|\+(?![A-Za-z0-9+/]{16})){0,40}?"
_KEY_BODY = rf"""(?x)
    (?: {_KEY_GAP} (?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,100}}+ ){{0,4}}+
    (?: {_KEY_GAP} [A-Za-z0-9+/]{{20,}}+ =*+
      | [^\n]{{0,4}} \n [^\n]{{0,100}}? [A-Za-z0-9+/]{{60,}}+ =*+
      | (?:\s|\\+[nr]){{1,40}}+ (?:MI|MH|MC|b3B)[A-Za-z0-9+/]{{4,}}+ )++
    (?: (?:\r?\n[ \t>]{{0,40}}|\\+n) (?![A-Z]?[a-z]+\b) [A-Za-z0-9+/=]++ (?![ ]\w) ){{0,2}}
"""
# Read backwards from the END line of a key whose beginning was cut off, so \n is n\.
_KEY_TAIL = r"[- ]{0,6}+(?:(?:\s|[nr]\\){1,40}+[\w+/=]{1,19}+)?(?:(?:\s|[nr]\\){1,40}+[A-Za-z0-9+/=]{20,}+)++"


def private_keys(text: str, folded: str) -> Iterator[Span]:
    if "private key" not in folded:
        return
    edges = list(regex(_KEY_EDGE).finditer(folded))
    covered = 0
    for edge, following in zip(edges, [*edges[1:], None], strict=False):
        limit = following.start() if following else len(text)
        start = edge.start()
        if edge[1] == "begin" and (body := regex(_KEY_BODY).match(text, edge.end(), limit)):
            end = body.end()
            if following and following[1] == "end" and limit - end < 200:
                end = following.end()
            dashes = folded[max(0, start - 5) : start]
            yield start - len(dashes) + len(dashes.rstrip("-")), end, "private-key"
            covered = end
        elif edge[1] == "end" and (tail := regex(_KEY_TAIL).match(text[covered:start][::-1])):
            yield start - tail.end(), edge.end(), "private-key"
        covered = max(covered, edge.end())


# How an OpenSSH, PKCS #1 or PKCS #8 key begins when its header is missing, and a PuTTY key's secret part.
_BARE_KEY = r"b3BlbnNzaC1rZXktdjE|MII[\w+/]{3}IBA(?:AK|DAN)|Private-Lines: \d+"


def bare_private_keys(text: str, folded: str) -> Iterator[Span]:
    end = 0
    while found := regex(_BARE_KEY).search(text, end):
        end = found.end()
        if body := regex(_KEY_BODY).match(text, end):
            end = body.end()
            yield found.start(), end, "private-key"
