"""Secrets in no known format. The more a value looks like one, the less of a cue it needs."""

from collections.abc import Iterator
from typing import NamedTuple

from .candidates import candidates
from .cues import Cue, Strength, as_words, cue_after, cue_before, is_called_a_thing, is_called_public
from .looks import Look
from .values import ALREADY_MASKED, PROSE_WORDS, UUID, Span, has_code_word, regex

# How far back a cue is looked for, in characters.
_REACH = {Look.PLAIN: 40, Look.NUMBERED: 90, Look.HASH: 90}
_FURTHEST = 240
# Anything longer is more likely to be encoded data than a key.
_LONGEST = 300

_BASE64_LINE = r"[A-Za-z0-9+/]{60}"
# It also matches backwards.
_LINE_BREAK = r"(?:\s|\\[nr]|[nr]\\|[\"'+>,]){1,20}"
_VARIABLE = r"\b[A-Z][A-Z\d_]{2,}(?:=[\"']?|(?: =|:) [\"'])"
_AFTER_USER = r"\s(?:-[uU]|--user(?:name)?)[ =]\S+(?: -[pP] ?|[,%])[\"']?"
# admin:…, ada / …, or login("ada", "…")
_FIRST_OF_PAIR = r"(?:\badmin|\broot|@\w+\.[\w.]+) ?[/:] ?|\w / |\([^()\[]*[\"'], ?[\"']"
_COMMIT_DIGEST_OR_UUID = rf"(?:.*[_-])?[0-9a-fA-F]{{40}}|[0-9a-f]{{64}}|{UUID}"


class _Place(NamedTuple):
    before: str
    value: str
    after: str

    def follows(self, pattern: str, reach: int = 45) -> bool:
        return bool(regex(rf"(?:{pattern})\Z").search(self.before[-reach:]))

    def precedes(self, pattern: str) -> bool:
        return bool(regex(pattern).match(self.after))


def by_look(text: str) -> Iterator[Span]:
    for start, end, look in candidates(text):
        before = text[max(0, start - _REACH.get(look, _FURTHEST)) : start]
        if kind := _kind(_Place(before, text[start:end], text[end : end + 90]), look):
            yield start, end, kind


def _kind(place: _Place, look: Look) -> str | None:
    """None if the value is no secret here. The search for cues costs most, so it comes last."""
    if (len(place.value) < 6 and "pin" not in place.before.lower()) or _is_part_of_something(place, look):
        return None
    name = as_words(place.before[-60:])
    if is_called_public(name) and not place.follows(r"(?i:cookie).*=", _FURTHEST):
        return None
    if look is Look.KEY:
        return "api-key"
    # "The password for the admin user: …" gives no user.
    is_thing = is_called_a_thing(name) and not place.follows(r"\b(?:for|of)\b[\w ]{1,30}[:=]\W*")
    is_thing = is_thing and (look < Look.SECRET or len(place.value) < 50)  # No id is this long.
    if is_thing and (look <= Look.HASH or place.follows(r"[:=] ?[\"']?", 3)):
        return None
    cue = _cue(place, look)
    if (is_thing and not (cue.is_strong and cue.is_near)) or not _is_secret(place, look, cue):
        return None
    return cue.kind


def _is_part_of_something(place: _Place, look: Look) -> bool:
    """Of code, an e-mail address, a data URL, an AWS resource's name, or a block of base64 such as a certificate."""
    before, value, after = place
    if look is Look.KEY:
        return False
    if after[:1] in ("(", "[") and look < Look.SECRET:
        return True
    if after[:1] == "@":
        return place.precedes(r"@[\w-]+\.") and not before.endswith((":", "/"))
    if len(value) >= 60 and place.precedes(rf"{_LINE_BREAK}(?:{_BASE64_LINE}|[\w+/]+=*{_LINE_BREAK}-----)"):
        return True
    return (
        before[-1:] + after[:1] == "{}"
        or before.endswith(";base64,")
        or ("arn:" in before and place.follows(r"\barn:\S+", 90))
        or bool(regex(_LINE_BREAK + _BASE64_LINE).match(before[::-1]))
    )


def _cue(place: _Place, look: Look) -> Cue:
    if place.follows(_AFTER_USER):
        return Cue(Strength.PASSWORD, "password", "", " ")
    # No cue reaches past a marker, or each mask would bring the next value of a list within its reach.
    cue = cue_before(as_words(place.before.rpartition(ALREADY_MASKED)[2]))
    if cue.word == "pin" and not place.value.isdigit():  # Versions and commits are pinned.
        cue = cue._replace(strength=Strength.NONE, kind="secret")
    if not cue.is_tied:
        later = cue_after(as_words(place.after), is_chosen=look in (Look.NUMBERED, Look.MADE_UP))
        cue = max(cue, later, key=lambda cue: cue.strength)
    is_short = len(place.value) < 16 and place.value.isupper()
    if not (cue.strength or is_short) and place.follows(_VARIABLE):
        return Cue(Strength.HINT, "secret", "", "=")  # The environment is where secrets are kept.
    return cue


def _is_secret(place: _Place, look: Look, cue: Cue) -> bool:
    if len(place.value) > _LONGEST:
        return cue.is_tied and cue.is_strong
    if look is Look.PUNCTUATED:
        return cue.is_strong and (cue.is_tied or cue.is_near)
    if not cue.is_tied and cue.kind != "cookie":
        # A link's parameter or a log's field has a name of its own, which did not call it a secret.
        if place.follows(r"[?&#][\w.-]{1,40}=") or place.after[:1] in ("(", "["):
            return False
        if place.follows(rf"[!#-~]{{120}}|{ALREADY_MASKED}[!#-~]*", 120):
            return False  # Encoded data or minified code.
        if look < Look.SECRET and place.follows(r"\b(?!value=|default=)[a-z_]+="):
            return False
    match look:
        case Look.PLAIN:
            return _is_plain_password(place, cue)
        case Look.NUMBERED:
            return _is_numbered_password(place, cue)
        case Look.HASH:
            return _is_hex_key(place, cue)
        case Look.MADE_UP:
            is_paired = place.follows(r"\s[a-z][\w.]{1,20}:") and not place.value.islower()
            is_paired = is_paired or place.follows(_FIRST_OF_PAIR, 90)
            return cue.is_tied or cue.is_near or cue.strength is Strength.PASSWORD or is_paired
        case Look.RANDOM:
            return cue.strength > Strength.NONE
    return True


def _is_plain_password(place: _Place, cue: Cue) -> bool:
    if len(place.value) >= 20 and place.value[0].isdigit():  # Longer than a time or a counter.
        return cue.is_tied
    return (
        cue.strength is Strength.PASSWORD
        and len(cue.gap.split()) <= 2
        and (cue.is_tied or (cue.is_near and place.value.count("-") >= 3))
        and not place.precedes(r" [a-z]{4}|[-:/.]\d")  # A unit, or more of a date.
        and not (has_code_word(place.value) or PROSE_WORDS.intersection(place.value.split("-")))
        and (len(place.value) >= 6 or cue.word == "pin")
    )


def _is_numbered_password(place: _Place, cue: Cue) -> bool:
    """Hosts and users are numbered too, but seldom have a capital or more than two digits."""
    value = place.value
    if cue.strength is Strength.PASSWORD and cue.is_tied:
        return True
    # Keys, sessions and users have such names of their own.
    if (
        not cue.is_near
        or cue.kind not in ("password", "secret")
        or regex("key|session|user").search(cue.word)
    ):
        return False
    digits = sum(map(str.isdigit, value))
    if place.follows(_FIRST_OF_PAIR, 90):
        return len(value) >= 8 and (digits >= 2 or not value.islower())
    if regex(r"[A-Z][a-z][A-Za-z_-]{2,}\d\d(?:\d+[a-z]|\d*(?:[A-Z][a-z]+)?)").fullmatch(value):
        return cue.is_strong or digits >= 4 or "123" in value or place.follows(" (?:with|using) ")
    if not regex(r"(?![0-9a-f]{7,}$)[a-z_]{3,}\d{3,}").fullmatch(value):
        return False
    return cue.strength is Strength.PASSWORD or place.follows(" with ")


def _is_hex_key(place: _Place, cue: Cue) -> bool:
    if cue.kind == "cookie" and cue.is_near and place.before.endswith("="):
        return True
    if cue.is_strong and len(cue.gap.split()) <= 2 and place.follows(r"[A-Za-z]_[A-Za-z]+(?::| is) [\"']?"):
        return True  # API_KEY_OPENAI: …
    if regex(_COMMIT_DIGEST_OR_UUID).fullmatch(place.value):
        # These come up in any talk of passwords, so they must be given as the secret.
        is_setting = place.follows(r"_KEY\W+|\(key=.|\.login=") or (
            len(place.value) == 64 and place.follows(_VARIABLE)
        )
        return cue.is_tied and (cue.is_strong or is_setting) and not place.follows(r" [(\[]")
    if cue.is_tied or place.follows(r"\w[\"']: ?[\"']"):
        return cue.is_tied
    return (
        cue.is_near
        and len(place.value) >= 20
        and (cue.is_strong or (place.value.isalnum() and len(place.value) != 24))  # MongoDB's ids have 24.
    )
