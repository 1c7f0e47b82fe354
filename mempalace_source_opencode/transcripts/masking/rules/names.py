"""Values under a secret's name."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache

from .cues import names_a_password
from .randomness import words_of
from .values import (
    CODE_WORDS,
    LOCATION,
    PROSE_WORDS,
    Span,
    has_code_word,
    is_expression,
    is_literal,
    is_placeholder,
    is_stand_in,
    is_variable,
    looks_made_up,
    looks_random,
    regex,
    word_set,
)


class _Claim(Enum):
    """What a name says about its value."""

    PASSWORD = auto()  # Secret, and may be plain words.
    CREDENTIAL = auto()  # Secret, and as a rule generated.


class _Setting(Enum):
    """How a value is tied to its name."""

    SHELL = auto()  # NAME=value or --name value, where a bare word is a literal.
    ASSIGNED = auto()  # name = value or name: value, where a bare word may be a variable or a type.
    NEARBY = auto()  # The password is "value", or ("NAME", "value").


_NAME_SUFFIXES = word_set("""
    value val str string data base b hex raw plain plaintext text prod production dev development staging test
    live local old new current primary secondary backup admin root confirmation confirm
""")
_NAME_ENDINGS = (
    (
        _Claim.PASSWORD,
        "password",
        r"pass_?(?:word|wd|phrase|code)|pwd|_pw|(?:_|db|require|store|key|ssh)pass",
    ),
    (_Claim.PASSWORD, "secret", r"secret|secret_?key|(?:^|_)psk|rediscli_auth|masterauth"),
    (_Claim.CREDENTIAL, "password", r"^pass"),
    (_Claim.CREDENTIAL, "token", r"token"),
    (_Claim.CREDENTIAL, "api-key", r"(?:api|access|auth|license|account|service|app|subscription)_?key"),
    (_Claim.CREDENTIAL, "secret", r"(?:private|priv|signing|encryption|master)_?key"),
)
_NOT_SECRET_NAME = r"""(?x)
    (?:^|_)(?: page | next | continuation | sync | cancel(?:lation)? | [be]os | pad | unk | sep | cls | mask
      | start | end | stop | max | min | num | has | is | use | no | per
    )_(?:token|pass)$
    | ^(?:has|is|no|show|hide|ask|forgot|require|requires|use)_ | ^oldpwd$ | proxy_pass$
"""


@lru_cache(maxsize=2048)
def _meaning(name: str) -> tuple[_Claim, str] | None:
    """The claim that a name makes, and the kind for its marker."""
    words = words_of(name)
    while len(words) > 1 and (words[-1] in _NAME_SUFFIXES or words[-1].isdigit()):
        words.pop()
    plain = "_".join(words)
    if regex(_NOT_SECRET_NAME).search(plain):
        return None
    for claim, kind, ending in _NAME_ENDINGS:
        if regex(f"(?:{ending})$").search(plain):
            return claim, kind
    return None


_AFTER_NAME = r"""(?x)
    (?:\\{0,3}["'`]\]?|\*\*)?
    (?: (?P<assigned>
            ["',]?\s{1,40}["']?value["']?[ ]?[:=][ ]?                    # name: X, then value: Y
          | :[ ]?[&\w.\[\]<> |']{1,30}?[ ]=[ ](?=\w?["'`])               # a type between them
          | :[ ][|>][-+]?\r?\n[ ]{1,40}                                  # a YAML block
          | :-(?=[^\s}]{1,200}\})                                        # a shell default
          | [ \t]{0,40}+(?::=|=>|\?=|=(?![=~])|:(?!:)(?:\*\*)?|：)[ \t]{0,40}+(?![\r\n])
          | >(?=[^<\n]{1,200}</) )
      | (?P<nearby> (?: [ ]is:?[ ] | [ ]?(?:[!=]==?|\|\||\?\?|,)[ ]? ) (?=["'`]) | [ ] ) )
"""
_QUOTED = r"""(?x)
    [bru@]?(?: \\"(?P<escaped>[^"\n]{1,4000}?)\\"
      | (?P<quote>"{3}|["'`]) (?![\s,;)]) (?P<plain>(?:\\.|(?!(?P=quote))[^\n\\]){1,4000}+) (?P=quote) (?!\w)
      | [“‘](?P<curly>[^\n”’“‘]{1,200})[”’] )
"""
# A bare value ends where the next field of a query or a connection string begins.
_BARE = r"""(?x)
    (?:\\?["'](?=\w))?
    ((?: [^\s"'`&;,<\\] | &(?![\w.-]{1,30}=|&) | [;,](?![\w. ]{1,30}[=:]|[\s"']) | <(?!/) | \\(?![nr"\s])
       | (?<=\w)'(?=\w) ){1,200}+ (?:(?<=[\w+/=.-]{40})[\w+/=.-]*+)? )
"""


def named_values(pattern: str, text: str, folded: str) -> Iterator[Span]:
    end = 0
    for cue in regex(pattern).finditer(folded):
        if cue.start() < end or not (tie := regex(_AFTER_NAME).match(text, cue.end())):
            continue
        before = text[max(0, cue.start() - 60) : cue.start()]
        name = _full_name(before, text[cue.start() : cue.end()])
        if not (meaning := _meaning(name)) or not (place := value_at(text, tie.end())):
            continue
        if before.endswith(":") and "arn:" in before:
            continue
        claim, kind = meaning
        start, stop, quoted = place
        if not quoted and tie[0] == " = " and regex(r"(?m)^ *(?:\w+, )+\w*\Z").search(before):
            continue  # user, password = pair
        following = text[stop : stop + 3]
        setting = _setting(name, tie, before, following)
        if setting is _Setting.NEARBY:
            # Only plain words need this: other values are known by their look.
            is_given = name.isupper() or " is" in tie[0]
            if not (claim is _Claim.PASSWORD and quoted and is_given and is_literal(text[start:stop])):
                continue
        elif claim is _Claim.PASSWORD and not quoted:
            stop = _end_of_passphrase(text, start, stop)
            quoted = " " in text[start:stop]
        if _is_secret(text[start:stop][:200], claim, setting, quoted, following, name):
            yield start, stop, kind
            end = stop
        elif not quoted:
            end = stop - 200  # Or each name inside one endless value would scan the rest of it.


_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"


def _full_name(before: str, cue: str) -> str:
    """The whole name that holds the cue, or a plainer one where the words before it settle its sense."""
    if cue.lower() == "key" and regex(r'(?i)api(?: |",\s*")\Z').search(before):
        return "api_key"  # In prose, or in OpenCode's auth.json: {"type": "api", "key": …}
    if cue == "pass" and before.endswith(("-passin ", "-passout ", "-pass ", "-password ")):
        return "-password"  # openssl -passin pass:value
    return before[len(before.rstrip(_NAME_CHARACTERS)) :] + cue


def _setting(name: str, tie: re.Match[str], before: str, following: str) -> _Setting:
    if name.isupper() and tie[0] == " " and regex(r"\bENV \w*\Z").search(before):
        return _Setting.SHELL
    # In code, a keyword argument is followed by a comma and a space, a bracket, or the line's end.
    if tie[0] == "=" and "pass" in name.lower() and regex(r" [^#]|[&;,]\w").match(following):
        return _Setting.SHELL
    if name.startswith("-") and tie[0] in ("=", " ", ":"):
        return _Setting.SHELL
    if tie["nearby"]:
        return _Setting.NEARBY
    return _Setting.SHELL if name.isupper() and tie[0] in ("=", ":-") else _Setting.ASSIGNED


def value_at(text: str, position: int) -> tuple[int, int, bool] | None:
    """Where the value starts and ends, and whether it is in quotes."""
    if found := regex(_QUOTED).match(text, position):
        return *found.span(found.lastgroup or 0), True
    if not (found := regex(_BARE).match(text, position)):
        return None
    value = found[1].partition(")](")[0].rstrip(".,;:")  # The first is a Markdown badge's end.
    if not regex(r"[(\[{]").search(value):
        value = value.rstrip(".,;:)]}")
    return found.start(1), found.start(1) + len(value), False


def _end_of_passphrase(text: str, start: int, end: int) -> int:
    """YAML and .env files allow `password: several plain words` up to the end of the line."""
    phrase = regex(r"[a-z]{3,20}(?: [a-z0-9]{2,20}){1,11}(?=\r?\n| #|\Z)").match(text, start)
    if phrase and text[start - 2 : start].strip()[-1:] in (":", "="):
        words = phrase[0].split()
        if PROSE_WORDS.isdisjoint(words) and CODE_WORDS.isdisjoint(words):
            return phrase.end()
    return end


def _is_label(value: str) -> bool:
    """Like "Enter your password" in any language, or the middle of `"password=" + value + "&"`."""
    if value[0] == "+" == value[-1]:
        return True
    if " " in value and value[0].isupper() and not PROSE_WORDS.isdisjoint(words_of(value)):
        return True
    is_wording = " " in value or (value.isalpha() and (value.istitle() or not value.isascii()))
    return is_wording and names_a_password(value)


def _is_secret(value: str, claim: _Claim, setting: _Setting, quoted: bool, following: str, name: str) -> bool:
    if value.isdigit() and len(value) >= 6 and "pass" in name.lower():
        return claim is _Claim.PASSWORD or (claim is _Claim.CREDENTIAL and quoted)
    if len(value) < 3 or value == name:
        return False
    if is_placeholder(value) or regex(LOCATION).match(value):
        return False
    if not quoted and is_expression(value) and (setting is not _Setting.SHELL or has_code_word(value)):
        return False
    if looks_random(value):
        return True
    if setting is _Setting.SHELL:
        is_plain_word = value.isalpha() and value.islower() and len(value) < 8
        return not is_stand_in(value) and (claim is _Claim.PASSWORD or not is_plain_word)
    if quoted:
        if claim is _Claim.PASSWORD:
            return not is_stand_in(value) and not _is_label(value)
        # Lexers and state machines have tokens too, and theirs are plain names.
        may_be_words = "key" in name.lower() or not value.replace("_", "").isalpha()
        return looks_made_up(value) or (may_be_words and len(value) >= 12 and is_literal(value))
    if looks_made_up(value):
        if claim is _Claim.PASSWORD and "_" not in value and following[:1] in ("", "\r", "\n"):
            return True
        return not is_variable(value) and (claim is _Claim.PASSWORD or len(value) >= 8)
    # A variable is followed by more code, and a word of prose by more words.
    stands_alone = regex(r"""[ \t]*(?:[\r\n#]|\Z)|[&<"'`]|;\w|\\n""").match(following)
    return claim is _Claim.PASSWORD and bool(stands_alone) and is_literal(value)
