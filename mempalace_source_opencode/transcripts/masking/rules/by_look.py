"""Secrets in no known format. The more a value looks like one, the less of a cue it needs."""

from collections.abc import Iterator
from typing import NamedTuple

from .candidates import candidates
from .cues import Cue, Strength, as_words, cue_after, cue_before, is_called_harmless, speaks_of_hashes
from .headings import lead_in
from .looks import Look
from .randomness import words_of
from .values import ALREADY_MASKED, Span, regex

# How far back a cue is looked for, in characters.
_REACH = 90
_FURTHEST = 240
# Anything longer is more likely to be encoded data than a key.
_LONGEST = 300

_BASE64_LINE = r"[A-Za-z0-9+/]{60}"
# It also matches backwards.
_LINE_BREAK = r"(?:\s|\\[nr]|[nr]\\|[\"'+>,]){1,20}"

# What stands before a value where secrets are often put.
_AFTER_USER = r"""\s(?:-[uU]|--user(?:name)?)[ =]\S+(?: -[pP] ?|[,%])["']?"""
_VARIABLE = r"""\b[A-Z][A-Z\d_]{2,}(?:=["']?|(?: =|:) ["'])"""
_OFFER = (
    r"""\b(?i:uses?|try|here|one|one is|it'?s|it is|it was|(?:again|work\w+) with|instead)[\s:`"']{1,6}"""
)
_ARGUMENT = r"""(?:\b[A-Z]\w+(?:\.\w+)?\(|\([^()\[]*, ?)b?["']"""
_KEY_SETTING = r"""(?:[(?&_-](?i:key)|\blogin)[ =:"']+| -[tk] """
# A user's name: for sure, perhaps, and in login("ada", "…").
_USER = r"\w / |(?:\badmin|\broot|@\w+\.[\w.]+) ?[/:] ?|\s[a-z][\w.]{1,20}:|:[a-z]+/"
_PAIR = r"""\b[a-z\d]\w*(?:[:/,|%]| [/|-] |, | (?:with|using) ["'`]?)|(?i:admin|root|(?:login|user) \w+) """
_QUOTED_PAIR = r"""\([^()\[]*["'\d], ?["']"""


class _Place(NamedTuple):
    before: str
    value: str
    after: str

    def follows(self, *patterns: str, reach: int = 60) -> bool:
        return bool(regex(rf"(?:{'|'.join(patterns)})\Z").search(self.before[-reach:]))

    def precedes(self, pattern: str) -> bool:
        return bool(regex(pattern).match(self.after))


def by_look(text: str) -> Iterator[Span]:
    for start, end, look in candidates(text):
        if end - start < 6 and not regex("(?i)pin|code").search(text, max(0, start - 60), start):
            continue
        before = lead_in(text, start, end)[
            -(_REACH // 2 if look is Look.PLAIN else _REACH if look <= Look.HEX else _FURTHEST) :
        ]
        if kind := _kind(_Place(before, text[start:end], text[end : end + _REACH]), look):
            yield start, end, kind


def _kind(place: _Place, look: Look) -> str | None:
    """None if the value is no secret here. The search for cues costs most, so it comes last."""
    if look is Look.KEY:
        return None if is_called_harmless(place.before, even_as_key=True) else "api-key"
    if _is_part_of_something(place, look):
        return None
    is_too_long_for_an_id = look is Look.SECRET and len(place.value) >= 50 and not place.follows('": ?"')
    is_harmless = is_called_harmless(place.before, even_as_key=is_too_long_for_an_id)
    # "The password for the admin user: …" gives no user, and a cookie may be called an id.
    if is_harmless and not place.follows(r"\b(?:for|of|[Cc]ookie)\b.*(?:[:=]| is)\W*", reach=_FURTHEST):
        return None
    cue = _cue(place, look)
    if is_harmless and not (cue.is_strong and cue.is_near and (cue.is_tied or cue.kind == "cookie")):
        return None
    return cue.kind if (cue.strength or look > Look.CHOSEN) and _is_secret(place, look, cue) else None


def _is_part_of_something(place: _Place, look: Look) -> bool:
    """Of code, an e-mail address, a data URL, an AWS resource's name, or a block of base64 such as a certificate."""
    before, value, after = place
    if after[:1] == "@":
        return place.precedes(r"@[\w-]+\.") and not place.follows(r"(?<!:\d\d)[:/]")
    is_full_line = len(value) >= 60 and place.precedes(
        rf"{_LINE_BREAK}(?:{_BASE64_LINE}|[\w+/]+=*{_LINE_BREAK}-----)"
    )
    return (
        is_full_line
        or (after[:1] in ("(", "[", "{") and look < Look.SECRET)
        or before[-1:] + after[:1] in ("{}", "[]")
        or before.endswith(";base64,")
        or "arn:" in before.rpartition(" ")[2]
        or bool(regex(_LINE_BREAK + _BASE64_LINE).match(before[::-1]))
    )


def _cue(place: _Place, look: Look) -> Cue:
    if place.follows(_AFTER_USER):
        return Cue(Strength.PASSWORD, "password", "", " ")
    # No cue reaches past a marker, or each mask would bring the next value of a list within its reach.
    cue = cue_before(as_words(place.before.rpartition(ALREADY_MASKED)[2]))
    if cue.word == "pin" and not place.value.isdigit():  # Versions and commits are pinned.
        cue = cue._replace(strength=Strength.NONE, kind="secret")
    if look > Look.PLAIN and not cue.is_tied:
        later = cue_after(as_words(place.after), is_chosen=look in (Look.CHOSEN, Look.MADE_UP))
        cue = max(cue, later, key=lambda cue: cue.strength)
    return cue


def _is_secret(place: _Place, look: Look, cue: Cue) -> bool:
    value, length, is_given = place.value, len(place.value), cue.is_strong and cue.is_tied
    is_password = is_given and cue.strength is Strength.PASSWORD
    if length > _LONGEST or look is Look.PUNCTUATED:
        return is_given or (look is Look.PUNCTUATED and cue.is_strong and cue.is_near)
    if cue.kind == "cookie" and cue.is_near and look >= Look.DIGEST and place.follows("="):
        return True
    if not cue.is_tied and _has_another_name(place, look, cue):
        return False
    is_offered = not (place.before + place.after).strip() or place.follows(_OFFER, _VARIABLE)
    match look:
        case Look.PLAIN if length >= 16 and value[0].isdigit():  # Longer than a time or a counter.
            return is_given or (cue.is_tied and length >= 20)
        case Look.PLAIN if not is_given:
            return cue.word.endswith("phrase") and cue.is_near and value[0].isalpha() and is_offered
        case Look.PLAIN:
            return (
                is_password
                and not place.precedes(r" [a-z]{4}|[-:/.]\d")
                and (len(cue.gap.split()) < 3 or ":" in cue.gap)
            )
        case Look.NUMBERED | Look.CHOSEN:
            return is_password or _stands_as_a_password(place, look, cue)
        case Look.DIGEST if is_given:
            return not place.follows(r" [(\[]")
        case Look.DIGEST:  # These come up in any talk of passwords, so a cue nearby is not enough.
            is_set = place.follows(_KEY_SETTING) or (length >= 64 and place.follows(_VARIABLE))
            return is_set and not speaks_of_hashes(place.before)
        case Look.HEX:
            is_likely = cue.strength or is_offered or place.follows(_ARGUMENT)
            line = place.before.rpartition("\n")[2] + place.after[:20]
            return is_given or (bool(is_likely) and length >= 20 and not speaks_of_hashes(line))
        case Look.MADE_UP:
            is_placed = place.follows(_QUOTED_PAIR) or (
                not value.islower() and (is_offered or place.follows(_USER))
            )
            return is_placed or cue.is_tied or cue.is_near or cue.strength is Strength.PASSWORD
        case Look.RANDOM:
            may_be_id = length < 16 or (regex("[a-z]+_").match(value) and not place.follows(_VARIABLE))
            return bool(cue.strength) or (not may_be_id and (is_offered or place.follows(_ARGUMENT)))
    return True


def _stands_as_a_password(place: _Place, look: Look, cue: Cue) -> bool:
    """Hosts, users, products and keys are numbered too, but seldom have a capital or two digits."""
    value, has_digits = place.value, bool(regex(r"\d\d").search(place.value))
    is_about_accounts = cue.kind in ("password", "secret") and not regex("key|session").search(cue.word)
    if (
        len(value) < 8
        or len(words_of(value)) > 5
        or (place.precedes(r"\)") and value[0].islower())
        or not (cue.is_near and is_about_accounts)
    ):
        return False
    if place.follows(_QUOTED_PAIR, reach=_REACH) or (look is Look.CHOSEN and place.follows(_PAIR)):
        return (
            has_digits
            or not value.islower()
            or ((cue.is_strong or look is Look.CHOSEN) and not place.follows(" "))
        )
    is_spoken = (has_digits or place.follows(": ")) and (
        cue.kind == "password" or regex(r"[A-Z].*\d").fullmatch(value)
    )
    is_noun = place.follows(r"\b(?:in|on|at|of|by|from|since|after|the|as) ")
    return look is Look.CHOSEN and cue.is_strong and (cue.is_tied or bool(is_spoken and not is_noun))


def _has_another_name(place: _Place, look: Look, cue: Cue) -> bool:
    """As a link's parameter, a log's field or a sentence's subject has. Or it is in minified code."""
    if place.follows(rf"[!#-~]{{120}}|{ALREADY_MASKED}[!#-~]*|[?&#][\w.-]+=", reach=120):
        return True
    if look < Look.SECRET:
        return place.follows(r"""\b(?!value=|default=)[a-z_]+=|\w["']: ?["']""")
    is_subject = place.follows(r"[a-z]{5} ") and place.precedes(r" (?:is|was|has|[a-z]+ed)\b")
    is_id = len(place.value) < 36 and (is_subject or place.follows(r"\bthe [a-z]+ ")) and not cue.is_strong
    return place.precedes(r"[(\[]") or (is_id and not regex(r"[^\w-]").search(place.value))
