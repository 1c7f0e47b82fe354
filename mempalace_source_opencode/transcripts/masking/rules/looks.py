"""How much a value looks like a secret, taken by itself."""

from base64 import b64decode
from enum import IntEnum
from functools import lru_cache
from urllib.parse import unquote

from .randomness import randomness
from .values import (
    ALREADY_MASKED,
    PROSE_WORDS,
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
    NUMBERED = 2  # hunter2, TextInputV2
    CHOSEN = 3  # marigold47, Vespa1946
    DIGEST = 4  # A UUID, or as many hex digits as a commit, a digest or MongoDB's id has.
    HEX = 5
    MADE_UP = 6  # Summer2024!, Gr4phite77moss
    RANDOM = 7  # Generated, but short or in one case, as ids are too.
    PUNCTUATED = 8  # k9(Lm;2[xQ!v, which minified code resembles.
    SECRET = 9  # Needs no cue.
    KEY = 10  # With a prefix, as in acme_live_…, which tells even in a path.


_SYMBOL = r"[!@#$%^&*?+]"
_NOT_A_VALUE = r"""(?x)
    [\d.:/_TZ+-]*$ | 0x[0-9a-fA-F]*$ | \d+\#[a-z] | v?\d+\.\d  # a number, date or version
  | [A-Z]{2,10}(?:-\d+)+$ | GHSA-  # a ticket or advisory
  | .*\.[a-z]{2,5}\d?$ | .*@[\^~v]?\d+(?:\.|$)(?<!\d\d)  # a file, host or package
  | (?:ses|msg|prt|call|toolu|chatcmpl|resp|req)[_-]  # an id from OpenCode, a model or GitHub
  | [A-Z]{1,5}_k[wg]D
  | sha\d+- | Qm\w{44}$ | baf[ky]  # a digest
  | pk[_-] | AAAA[BCE] | age1 | npub1 | bc1 | MIGfMA | MII.{3}AN | MFkwEw | MCowBQ  # a public key
  | iVBORw | R0lGOD | /9j/ | UEsDB | JVBER | H4sI  # an image or archive in base64
  | [A-Za-z_-]+__[\w-]{5}$  # a CSS module's class
  | _Z[A-Z]{0,3}\d+[a-z]\w*$  # a linker's name
  | .*(?i:abcdefgh|a-za-z|a-z0-9)  # an alphabet
"""
_CODE = r"""(?x)
    [A-Za-z]\w*\#[a-z][A-Za-z]+\d?$ | (?:[a-z/_-]+|[A-Z]+|Issue)\#\d+$ | [a-z]+!\d{1,3}$  # Class#method, repo#12
  | [A-Z]\w+(?:\$+(?:[A-Z][a-z]\w*|\d))+$ | [\w.$]+@[0-9a-f]{7,}$  # Outer$Inner, Object@1b6d358
  | \w+!\$?[A-Z]{1,2}\$?\d+$ | [a-z\d.-]+\+[a-z]+\d?$  # Sheet1!A1, svg+xml
  | \d?\? | \*\. | .*\+\+$ | .*(?:&&|\?\.|%\w-?%) | (?:[$@%&*!\#]+[A-Za-z_]|\#\d+-)[\w.-]*$  # i++, %Y%m
  | [\w.]+(?:[*+^]{1,2}(?:[a-z_]\w?|\d[\d.]?|\w+[._]\w+))+$ | (?:Ctrl|Cmd|Alt)\+  # x*y2, Ctrl+F5
"""
_PREFIX = r"(?:(?:[a-z]{1,12}\d{0,2}|[A-Z]{2,8})[_.-]){0,4}"
_CAMEL_CASE = r"(?:[a-z]{2,}+)?(?:[A-Z][a-z]{2,}+|[A-Z]{2,}(?![a-z])|\d++|[._-])++"
_KEY_PREFIX = r"(?i)(?:^|[_-])(?:[a-z]?sk|live|prod(?=_)|key|tok|token|api|pat|secret)[_-]"
# A digit or a symbol in the place of a vowel.
_LEET = r"(?<=[A-Za-z])(?<![aeiou])(?:[0134@]{1,2}[b-df-hj-np-tv-z]|0u)"
# Summer2024!, Winter@2025 or Gr4phite77moss, but not Bug#1234 or React@18.
_TYPICAL = rf"""(?x)
    (?=.*{_SYMBOL}) (?!.*(?:\D\#(?!(?:19|20)\d\d$)\d+|@\d\d?|[?$])$) [A-Z][a-z]{{2}}[\w!@\#$%^&*-]+
  | (?=.*\d.*\d) (?=.*{_LEET}[a-z]) [A-Za-z\d]++[_-]?[A-Za-z\d]*(?<=.{{12}})
"""
# One or two words and a number.
_CHOSEN = r"[A-Za-z][a-z]{2,}+(?:[._-]?[A-Za-z][a-z]++)?(?:[_-]|\.(?=\d\d))?\d++(?:[A-Z]?[a-z]+\d?)?"
# otter77moss, Pumpkin_Spice42
_MIXED = r"\w[a-z]{2,}(?:\d\d+[A-Za-z][a-z]{2,}|[._-][A-Z][a-z]{2,}(?:\d|-\d\d)\d*)"


@lru_cache(maxsize=4096)
def look_of(value: str) -> Look:
    value = regex(r"[^\0-\x7f]").sub(lambda letter: "E" if letter[0].isupper() else "e", value)
    if regex(r"(?:[^%]*+%[0-7][0-9A-F])++[^%]*").fullmatch(value):
        value = unquote(value).replace(":", ".").replace("|", ".")
    if " " in value or is_placeholder(value):
        return Look.ORDINARY
    if regex(r"\d{4,40}|\d{4,6}(?:-\d{4,6}){1,9}|[a-z]{3,}(?:-[a-z]{3,}){2,}").fullmatch(value):
        is_prose = has_code_word(value) or PROSE_WORDS.intersection(value.split("-"))
        return Look.ORDINARY if is_prose else Look.PLAIN
    if regex(rf"(?:0x)?(?:[0-9a-f]{{24}}|[0-9a-f]{{64}})|[0-9a-fA-F]{{40}}|{UUID}").fullmatch(value):
        return Look.DIGEST
    if regex(r"(?i)(?:0x(?!.{40}$))?[0-9a-f]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4,12}){3,}").fullmatch(value):
        return Look.HEX
    if len(value) < 6 or regex(_NOT_A_VALUE).match(value[:200]):
        return Look.ORDINARY
    if regex(r"[0-9a-f]+").fullmatch(value):
        return Look.NUMBERED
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
    if regex(r"(?i)(?=.*\d)\w{2,6}(?:-\w{4,6}){2,}").fullmatch(value) and randomness(value) > 20:
        return Look.RANDOM  # A licence key or a recovery code.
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
        return Look.NUMBERED if _encodes_words(value) else Look.SECRET
    # Ids have prefixes too, but are shorter than keys.
    if length < (16 if is_key else 30):
        return Look.RANDOM
    return Look.KEY if is_key or regex(r"[a-z]{2}|r8").match(prefix) else Look.SECRET


def _encodes_words(value: str) -> bool:
    """As base64 in a test or an example does."""
    start = regex(r"(?:[A-Za-z0-9+/]{4}){0,30}").match(value)
    decoded = b64decode(start[0] if start else "").decode("latin-1")
    return bool(regex(r"[ -~\n]*[ \"][ -~\n]*").fullmatch(decoded)) and randomness(decoded) < len(decoded) / 2


def _one_case_look(run: str, is_key: bool) -> Look:
    if regex(r"(?:[A-Z]{2,4}(?=.{32}))?[0-9a-f]*").fullmatch(run):
        # A commit's hash follows all sorts of names.
        if is_key and len(run) >= 24 and len(run) != 40:
            return Look.KEY
        return Look.ORDINARY if len(run) < 24 else Look.DIGEST if len(run) in (24, 40, 64) else Look.HEX
    if len(run) < 10 or randomness(_unknown(run)) < (20 if run.isalpha() and run.islower() else 8):
        return Look.ORDINARY
    if is_key and len(run) >= 24:
        return Look.KEY
    return Look.SECRET if len(run) >= 30 and not run.isalpha() else Look.RANDOM


def _chosen_look(value: str) -> Look:
    """Of a password that a person chose, or that was generated with symbols."""
    rest, length = _unknown(value), len(value)
    has_symbol, has_digit = regex(_SYMBOL).search(value), regex(r"\d").search(rest)
    if not (has_digit or has_symbol) or not regex(r"[A-Za-z]").search(rest):
        return Look.ORDINARY
    has_cases = not (value.islower() or value.isupper())
    is_scrambled = has_symbol and has_cases and randomness(rest) >= max(8, length / 2)
    # Names of many parts, and hex digits, have a digit in a vowel's place by chance.
    is_leet = len(regex(_LEET).findall(rest)) * 2 >= max(1, len(regex("[_.-]").findall(rest)))
    is_leet = is_leet and not regex(r"[0-9a-f]{10}").search(rest)
    is_chosen = rest == value and regex(_CHOSEN).fullmatch(value)
    is_attribute = is_expression(value) and (has_code_word(value) or not (is_chosen or is_leet))
    is_code = "/" in value or is_attribute or is_variable(value) or regex(_CODE).match(value)
    if is_code and not (is_scrambled and length >= 12):
        return Look.ORDINARY
    has_inner_symbol = regex(rf"\w{_SYMBOL}+\w").search(value)
    is_odd = has_inner_symbol and (is_leet or is_scrambled or "!" in value[:-1])
    is_typical = (is_leet or (has_symbol and length >= 10)) and regex(_TYPICAL).fullmatch(rest)
    if (is_odd or is_typical) and has_digit and has_cases and length >= 9 and set(value).isdisjoint("./"):
        return Look.SECRET
    is_mixed = has_digit and (has_symbol or is_leet or regex(_MIXED).fullmatch(rest))
    if (is_mixed and length >= 8) or (is_scrambled and length >= 10):
        return Look.MADE_UP
    return Look.CHOSEN if is_chosen else Look.NUMBERED if has_digit or has_inner_symbol else Look.ORDINARY


def _unknown(value: str) -> str:
    """Without terms such as `sha256`, whose digits say nothing."""
    return regex(TECHNICAL_TERM).sub("_", value[:200]) if len(value) < 60 else value
