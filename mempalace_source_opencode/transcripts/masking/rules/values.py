"""What a value looks like: generated, made up, a placeholder, or code."""

import re
from functools import cache

from .randomness import randomness, words_of

Span = tuple[int, int, str]
"""Start, end and kind."""

# Stands in for each character of an earlier marker. Unicode reserves it for a program's internal use.
ALREADY_MASKED = "\ufdd0"


@cache
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


SECRET_WORDS = word_set("password passwords passwd passphrase pass pwd pw secret secrets token tokens key")
CODE_WORDS = SECRET_WORDS | word_set("""
    string str bytes int integer number bool boolean float any unknown never object dict list array text char
    varchar optional required none null nil undefined true false yes no on off empty self this cls new await
    async function lambda return typeof type value val data input arg args argument param params config
    settings env environ process options opts props state field name user username hash hashed auth api
    apikey access bearer basic credentials credential creds include omit same origin inherit read write
    default enabled disabled set unset missing invalid valid incorrect wrong expired failed error ok hidden
    id keys file path callable union buffer result bcrypt scrypt encrypted plaintext
""")
PROSE_WORDS = word_set("""
    a an the and or not of to in for from with without by as at is are was be been if when then that which it
    its you your we must should can cannot will may has have use used uses using see via flag option please
    enter only instead here so but also now does do takes needs requires sets works
""")
_PLACEHOLDER = r"""(?ix)
    \$\{[^}]*\}?$ | \$\( | \$\{\{ | (?-i:\$(?:[A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_.]*|\d)$) | \$env: | %\w+%$
  | [\w./:@ -]{0,40}?(?: \{\{ | [$\#]\{[a-z_] | \{[a-z_][\w.]{0,40}\} | %\(\w{1,40}\)s )
  | .{0,40}?(?: x{5} | \*{3} | \.{3}$ | …$ ) | \d{4}-\d\d-\d\d[T-]\d\d | (?:ses|msg|prt)_\w{26}$
  | <[^>]*>$ | <[a-z_-]+$ | <% | /[*^] | 0123456789
  | \{[\w.:!\[\]'"()]*\}$ | %[sdrvq]$ | \[[a-z _:-]*\]$ | [\W_]*$ | (.)\1*$
  | (?:[a-z]{1,10}[-_]){0,3}(?:your|insert|replace|enter|paste)(?:[-_ ]?[a-z]+)++$ | [a-z_ -]*[-_ ]here$
  | \*[a-z]+\*$ | \#[0-9a-f]{6}$ | \(?\[[^\]]*\][+*]\)?$ | \(\\[wdS] | [a-z_-]{1,12}[-_]$
  | (?:[a-z]+[-_ ]){0,3}(?:example|placeholder|redacted|masked|dummy|fake|change[-_]?me|todo|tbd|n/a|x{3,})
    (?:[-_ ][a-z]+)*+$
"""
LOCATION = (
    r"(?:~|\.{1,2})?/[a-z_.][a-z0-9_.-]*(?:/[\w.@-]*)*+$|[A-Z]:\\|[a-z]{2,10}://|(?:env|file|arn):|0x\w{40}$"
)
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}"


def is_placeholder(value: str) -> bool:
    return ALREADY_MASKED in value or bool(regex(_PLACEHOLDER).match(value[:200]))


def looks_random(value: str, shortest: int = 16) -> bool:
    if len(value) < shortest or " " in value:
        return False
    if regex(r"[0-9a-fA-F-]+").fullmatch(value):
        return True
    # Short words in one case, as in code, are costly to spell too.
    is_code = regex(r"[^A-Z\d]*|[^a-z\d]*").fullmatch(value)
    return randomness(value) >= max(6, min(len(value), 200) * (1 if is_code else 0.4))


def looks_made_up(value: str) -> bool:
    """Like `hunter2` or `Tr0ub4dor&3`, and unlike a word, a version, or `base64`."""
    return looks_random(value) or bool(
        len(value) >= 6
        and regex(r"(?=.*[A-Za-z])(?=.*(?:\d|[!@#$%^&*+][A-Za-z!]))\S+").fullmatch(value)
        and not regex(
            rf"(?x)(?:{TECHNICAL_TERM}|\d[\d.]*[A-Za-z]{{0,5}})(?:[-_./(\[]|[A-Z][a-z]{(3,)}$|$)"
        ).match(value)
    )


TECHNICAL_TERM = (
    r"[vV]\d(?:alpha|beta)\d|(?:(?<![A-Za-z\d])|(?<=[a-z\d])(?=O?[A-Z][a-z]{2}))(?i:"
    r"(?:base|sha|md|utf|aes|rsa|hs|rs|es|ed|x|u?int|float|bytes|argon|pbkdf|o?auth|pkcs|rfc|iso|v|py|python"
    r"|windows|win|ubuntu|office|route|http|ipv|web|mp|sqlite|boto|secp|chacha|poly|arm|amd|tls|html)[-_#]?\d+(?:id)?"
    r"|s3(?!c[ru])|ec2|k[38]s|[il]1[08]n|a11y|e2e|(?:log|neo|slf)4j)"
)


def is_expression(value: str) -> bool:
    """A call, an index, an attribute, a generic type or a pointer."""
    head = regex(
        r"[!&*(\[{@$]{0,3}([A-Za-z_]\w*+)(?:[(\[]|<[A-Za-z.]++\d{0,2}\b|(?:[?!]?\.|::|->)[A-Za-z_#]|(?<=\w)\|\|)"
    ).match(value)
    if not head or looks_random(head[1], 8):
        return False
    return not regex(r"[\^~]|\w[@#%$]\w|\d!|[a-z]\.\d\d").search(value) and not looks_random(value, 20)


def has_code_word(value: str) -> bool:
    return not CODE_WORDS.isdisjoint(words_of(value))


def is_variable(value: str) -> bool:
    """Like `password2` or `new_pw_1`. `Password123` and `secret123` are taken for passwords."""
    if regex(r"[a-z][A-Za-z]+\d").fullmatch(value):
        return CODE_WORDS.issuperset(words_of(value[:-1]))
    return bool(regex(r"[a-z_]+_[a-z0-9_]+|[A-Z]+_[A-Z0-9_]+").fullmatch(value)) and has_code_word(value)


def is_literal(value: str) -> bool:
    """A word that neither code nor prose is likely to have put there."""
    is_constant = "_" in value and value.isupper()
    return len(value) > 3 and not (is_constant or " " in value or has_code_word(value) or is_stand_in(value))


def is_stand_in(value: str) -> bool:
    """Like `password`, `access_token` or the name of an environment variable."""
    if value.lower() in PROSE_WORDS or value.startswith("--"):
        return True
    if regex(r"[A-Z]+(?:_[A-Z]+)+").fullmatch(value):
        return has_code_word(value)
    return bool(regex(r"[A-Za-z_. -]+").fullmatch(value)) and CODE_WORDS.issuperset(words_of(value))
