"""How much a value looks like a secret, taken by itself."""

import re
from enum import IntEnum
from functools import lru_cache
from urllib.parse import unquote

from .randomness import randomness
from .values import (
    ALREADY_MASKED,
    TECHNICAL_TERM,
    UUID,
    has_code_word,
    is_expression,
    is_placeholder,
    is_variable,
    regex,
)


class Look(IntEnum):
    """The higher, the less of a cue it takes."""

    ORDINARY = 0
    PLAIN = 1  # 482913, purple-otter-lamp
    NUMBERED = 2  # hunter2
    HASH = 3  # Hex digits, or a UUID.
    MADE_UP = 4  # Summer2024!, Gr4phite77moss
    RANDOM = 5  # Generated, but short or in one case, as ids are too.
    PUNCTUATED = 6  # k9(Lm;2[xQ!v, which minified code resembles.
    SECRET = 7  # Needs no cue.
    KEY = 8  # With a prefix, as in acme_live_…, which tells even in a path.


_SYMBOL = r"[!@#$%^&*?+]"
_NOT_A_VALUE = r"""(?x)
    [\d.:/_TZ+-]*$ | 0x | \d+\#[a-z] | v?\d+\.\d                                  # a number, date or version
  | [A-Z]{2,10}(?:-\d+)+$ | GHSA-                                    # a ticket or advisory
  | .*\.[a-z]{2,5}\d?$ | .*@[\^~v]?\d+(?:\.|$)(?<!\d\d)              # a file, host or package
  | (?:ses|msg|prt|call|toolu|chatcmpl|resp|req)[_-]                 # an id from OpenCode, a model or GitHub
  | [a-z]{3,4}_[0-9a-f]{12}[A-Za-z0-9]{14}$ | [A-Z]{1,5}_k[wg]D
  | sha\d+- | Qm\w{44}$ | baf[ky] | [0-9a-f]{7,}$                              # a digest
  | pk[_-] | AAAA[BCE] | age1 | bc1 | MIGfMA | MII.{3}AN | MFkwEw | MCowBQ  # a public key
  | [A-Za-z_-]+__[\w-]{5}$                                          # a CSS module's class
  | _Z[A-Z]{0,3}\d+[a-z]\w*$                                         # a linker's name
  | .*(?i:abcdefgh|a-za-z|a-z0-9)                                    # an alphabet
"""
_CODE = r"""(?x)
    [A-Za-z]\w*\#[a-z][A-Za-z]+\d?$ | (?:[a-z/_-]+|[A-Z]+|Issue)\#\d+$ | [a-z]+!\d+$   # Class#method, repo#12
  | [A-Z]\w+(?:\$+(?:[A-Z][a-z]\w*|\d))+$ | [\w.$]+@[0-9a-f]{7,}$                     # Outer$Inner, Object@1b6d358
  | \w+![A-Z]{1,2}\d+$ | [a-z\d.-]+\+[a-z]+\d?$                                          # Sheet1!A1, svg+xml
  | \d?\? | \*\. | .*\+\+$ | .*(?:&&|\?\.|%\w%) | [$@%&*!\#]+[A-Za-z_][\w.-]*$  # a&&b, i++, %Y%m
  | [\w.]+(?:[*+^]{1,2}(?:[a-z_]\w?|\d[\d.]?|\w+[._]\w+))+$                           # x*y2
"""
_PREFIX = r"(?:(?:[a-z]{1,12}\d{0,2}|[A-Z]{2,8})[_.-]){0,4}"
_CAMEL_CASE = r"(?:[a-z]{2,}+)?(?:[A-Z][a-z]{2,}+|[A-Z]{2,}(?![a-z])|\d++|[._-])++"
_KEY_PREFIX = r"(?i)(?:^|[_-])(?:[a-z]?sk|live|prod(?=_)|key|tok|token|api|pat|secret)[_-]"
# A digit or a symbol in the place of a vowel.
_LEET = r"(?<=[A-Za-z])(?<![aeiou])(?:[0134@][b-df-hj-np-tv-z]|0u)"
_VOWELS = str.maketrans("0134", "oiea")
# Summer2024!, Winter@2025, Blue&Harbor7, but not Bug#1234 or React@18.
_TYPICAL = r"(?!.*(?:\D#(?!(?:19|20)\d\d$)\d+|@\d{1,2}|[?$])$)[A-Z][a-z]{2}[\w!@#$%^&*-]+"


@lru_cache(maxsize=4096)
def look_of(value: str) -> Look:
    if not value.isascii():
        value = re.sub(r"[^\0-\x7f]", lambda letter: "E" if letter[0].isupper() else "e", value)
    if regex(r"(?:[^%]*+%[0-7][0-9A-F])++[^%]*").fullmatch(value):
        value = unquote(value).replace(":", ".")
    if " " in value or is_placeholder(value):
        return Look.ORDINARY
    if regex(r"\d{4,40}|\d{4,6}(?:-\d{4,6}){3,9}|[a-z]{3,}(?:-[a-z]{3,}){2,}").fullmatch(value):
        return Look.PLAIN
    if regex(rf"(?:0x)?(?=\d*[A-Fa-f])(?:[0-9a-f]{{16,}}|[0-9A-F]{{16,}})|{UUID}").fullmatch(value):
        return Look.HASH
    if len(value) < 6 or regex(_NOT_A_VALUE).match(value[:200]):
        return Look.NUMBERED if regex(r"[a-f]{3,}\d{3,}").fullmatch(value) else Look.ORDINARY
    if regex(r"[\w+/.~-]+=*").fullmatch(value) and (look := _generated_look(value)):
        return look
    return _chosen_look(value) if len(value) <= 100 else Look.ORDINARY


def is_punctuated_password(value: str) -> bool:
    """A generated password can have the brackets and commas that otherwise end a value."""
    return bool(
        regex(r"(?=.*[!@#%^&*?])(?=.*[a-z])(?=.*[A-Z]).+[][(){}<>,;:=|].").match(value)
        and not regex(r"[a-z]{5}|[A-Z]{6}|\\|://|&&|\|\||=>|\(\)|a-z|@\w+[.(]|^[a-z_]{3,}[(\[]").search(value)
        and ALREADY_MASKED not in value
        and randomness(value) >= max(12, len(value) * 0.8)
    )


def _generated_look(value: str) -> Look:
    if regex(r"(?=.*\d)[A-Z0-9]{4,6}(?:-[A-Z0-9]{4,6}){3,}").fullmatch(value) and randomness(value) > 20:
        return Look.RANDOM  # A licence key.
    if regex(rf"[a-z]?sk[_-](?:[a-z]{{2,4}}-)?{UUID}$").match(value):
        return Look.KEY
    body = regex(_PREFIX).sub("", value, count=1)
    prefix = value.removesuffix(body)
    is_key = bool(regex(_KEY_PREFIX).search(prefix))
    if not (regex(r"[a-z]\d*+[A-Z]").search(body) and regex(r"[A-Z]\d*+[a-z]").search(body)):
        return _one_case_look(max(regex(r"[^A-Za-z0-9]").split(value), key=len), is_key)
    # A key may hold an account's number, which is cheap to spell.
    rest = regex(r"[0-9a-f]{24,}|\d{8,}").sub("", _unknown(body)[:200])
    bits, length = randomness(rest), min(len(body), 200)
    if length < 8 or bits < max(5, len(rest) / 2):
        return Look.ORDINARY
    # Abbreviations are as hard to spell as generated text, but their case changes less often.
    if not is_key and bits < min(26, length * 1.5) and regex(_CAMEL_CASE).fullmatch(body[:200]):
        return _chosen_look(value[:100]) or Look.NUMBERED
    if bits < 12 or length < (12 if body.isalnum() and (bits >= 22 or not body.isalpha()) else 16):
        return Look.RANDOM
    if not prefix:
        return Look.SECRET
    # Ids have prefixes too, but are shorter than keys.
    if length < (16 if is_key else 30):
        return Look.RANDOM
    return Look.KEY if is_key or regex(r"[a-z]{2}|r8").match(prefix) else Look.SECRET


def _one_case_look(run: str, is_key: bool) -> Look:
    if regex(r"[0-9a-f]*").fullmatch(run):
        # A commit's hash follows all sorts of names.
        return Look.ORDINARY if len(run) < 24 else Look.KEY if is_key and len(run) != 40 else Look.HASH
    if regex(r"[A-Z]{2,4}[0-9a-f]{32,}").fullmatch(run):
        return Look.HASH
    if len(run) < 10 or randomness(_unknown(run)) < (20 if run.isalpha() and run.islower() else 8):
        return Look.ORDINARY
    if is_key and len(run) >= 24:
        return Look.KEY
    return Look.SECRET if len(run) >= 36 else Look.RANDOM


def _chosen_look(value: str) -> Look:
    """Of a password that a person chose, or that was generated with symbols."""
    rest, length = _unknown(value), len(value)
    has_symbol, has_digit = regex(_SYMBOL).search(value), regex(r"\d").search(rest)
    if not (has_digit or has_symbol) or not regex(r"[A-Za-z]").search(rest):
        return Look.ORDINARY
    has_cases = not (value.islower() or value.isupper())
    is_scrambled = has_symbol and has_cases and randomness(rest) >= max(8, length / 2)
    is_code = "/" in value or regex(_CODE).match(value) or is_expression(value) or is_variable(value)
    if is_code and not (is_scrambled and length >= 12):
        is_numbered = regex(r"[A-Za-z][A-Za-z._]+\d{2,4}|(?:[A-Z][a-z]++\.?)++\d").fullmatch(rest)
        return Look.NUMBERED if is_numbered and not has_code_word(value) else Look.ORDINARY
    is_leet, has_inner_symbol = _is_leet(rest), regex(rf"\w{_SYMBOL}+\w").search(value)
    if has_digit and has_cases and length >= 9 and not regex(r"[./]").search(value):
        if (has_inner_symbol and (is_leet or is_scrambled or "!" in value[:-1])) or (
            has_symbol and (is_leet or length >= 10) and regex(_TYPICAL).fullmatch(rest)
        ):
            return Look.SECRET
        if length >= 12 and regex(rf"(?=.*\d\d)(?=.*{_LEET}[a-z])[A-Za-z\d]+").fullmatch(rest):
            return Look.SECRET
    if is_leet and length >= 10 and _is_words_in_leet(rest):
        return Look.SECRET
    is_mixed = has_digit and (has_symbol or is_leet or regex(r"[a-z]{3}\d\d+[a-z]{3}").search(rest))
    if (is_mixed and length >= 8) or (is_scrambled and length >= 10):
        return Look.MADE_UP
    return Look.NUMBERED if has_digit or has_inner_symbol else Look.ORDINARY


def _is_leet(value: str) -> bool:
    """Names of many parts, and hex digits, have such a digit by chance."""
    swaps, separators = (len(regex(pattern).findall(value)) for pattern in (_LEET, r"[_.-]"))
    return swaps > 0 and 2 * swaps >= separators and not regex(r"[0-9a-f]{10}").search(value)


def _is_words_in_leet(value: str) -> bool:
    """With its vowels back, it reads as words. Unlike Conv3d or Matrix4x4."""
    is_within_word = regex(r"[A-Z][a-z]+[0134][a-z]{2}").search(value)
    if not (is_within_word or sum(map(str.isdigit, value)) > 1) or regex(r"\d(?:[dfx]|fv)(?![a-z])").search(
        value
    ):
        return False
    gain = 18 if value.islower() or value.isupper() else 3
    return randomness(value.translate(_VOWELS)) < min(0, randomness(value) - gain)


def _unknown(value: str) -> str:
    """Without terms such as `sha256`, whose digits say nothing."""
    return regex(TECHNICAL_TERM).sub("_", value[:200]) if len(value) < 60 else value
