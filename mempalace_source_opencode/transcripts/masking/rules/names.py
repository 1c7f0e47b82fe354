"""Values under a secret's name."""

from collections.abc import Iterator
from functools import lru_cache
from string import ascii_letters, digits

from .cues import Strength, strongest_cue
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

_NAME_SUFFIXES = word_set("""
    value val str string data base b hex raw plain plaintext text prod production dev development staging test
    live local old new current primary secondary backup admin root confirmation confirm
""")
# The kind for the marker, and whether people choose such a value, so that it may be plain words.
_NAME_ENDINGS = {
    r"pass_?(?:word|wd|phrase|code)|pwd|(?:^|_)pw|(?:_|db|require|store|key|ssh)pass": ("password", True),
    r"secret|secret_?key|(?:^|_)psk|rediscli_auth|masterauth": ("secret", True),
    r"^pass": ("password", False),
    r"token": ("token", False),
    r"(?:api|access|auth|license|account|service|app|subscription)_?key": ("api-key", False),
    r"(?:private|priv|signing|encryption|master)_?key": ("secret", False),
}
_NAME_CHARACTERS = ascii_letters + digits + "_-"
_NOT_SECRET_NAME = r"""(?x)
    (?:^|_)(?: page | next | continuation | sync | cancel(?:lation)? | [be]os | pad | unk | sep | cls | mask
      | start | end | stop | max | min | num | public_key | has | is | use | no | per
    )_(?:token|pass)$
    | ^(?:has|is|no|show|hide|ask|forgot|require|requires|use|existing)_ | ^oldpwd$ | proxy_pass$
"""


@lru_cache(maxsize=2048)
def _meaning(name: str) -> tuple[str, bool] | None:
    words = words_of(name)
    while len(words) > 1 and (words[-1] in _NAME_SUFFIXES or words[-1].isdigit()):
        words.pop()
    plain = "_".join(words)
    if regex(_NOT_SECRET_NAME).search(plain):
        return None
    return next(
        (meaning for end, meaning in _NAME_ENDINGS.items() if regex(f"(?:{end})$").search(plain)), None
    )


_AFTER_NAME = r"""(?x)
    (?:\\{0,3}["'`]\]?|\*\*)?
    (?:     ["',]?\s{0,40}["']?\w{0,9}[Vv]alue["']?[ ]?[:=][ ]?                    # name: X, then value: Y
          | :[ ]?[&\w.\[\]<> |']{1,30}?[ ]=[ ](?=\w?["'`])               # a type between them
          | :[ ][|>][-+]?\r?\n[ ]{1,40}                                  # a YAML block
          | :-(?=[^\s}]{1,200}\})                                        # a shell default
          | [ \t]{0,40}+(?::=|=>|\?=|=(?![=~])|:(?!:)(?:\*\*)?|：)[ \t]{0,40}+(?![\r\n])
          | >(?=[^<\n]{1,200}</)
      | (?P<nearby> [ ](?:is:?|to)[ ] | [ ]?(?:[!=]==?|\|\||\?\?|,)[ ]? (?=["'`]) | [ ] ) )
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
# In "the password is …": longer than most words, with no adjective's ending, and last in its clause.
_COINED = (
    r"[A-Za-z]{11,40}+(?<!ed|ng|le|ve|ry|al|nt|us|ct|ic|ly|en|ss|ul|re|ar|te|se|ne)(?:[,.;]?(?:\n|$)|[,.;] )"
)


def named_values(word: str, text: str, folded: str) -> Iterator[Span]:
    end = 0
    for cue in regex(word + r"[\w-]{0,40}+(?![\w-])").finditer(folded):
        if cue.start() < end or not (tie := regex(_AFTER_NAME).match(text, cue.end())):
            continue
        before = text[max(0, cue.start() - 60) : cue.start()]
        name = before[len(before.rstrip(_NAME_CHARACTERS)) :] + text[cue.start() : cue.end()]
        if name == "pass" and regex(r"-pass\w* \Z").search(before):
            name = "-password"  # openssl -passin pass:value
        elif name.lower() == "key" and regex(r'(?i)api(?: |",\s*")\Z').search(before):
            name = "api_key"  # In prose, or in OpenCode's auth.json: {"type": "api", "key": …}
        if not (meaning := _meaning(name)) or not (place := value_at(text, tie.end())):
            continue
        (kind, is_chosen), (start, stop, quoted) = meaning, place
        if not quoted and regex(r"(?m)(?:\barn:\S*|^ *(?:\w+, )+\w*)\Z").search(before):
            continue  # An AWS resource's name, or `user, password = pair`.
        following = text[stop : stop + 3]
        is_shell = _is_shell(name, tie[0], before, following)
        if tie["nearby"] and not is_shell:
            # Only plain words need this: other values are known by their look.
            is_said = tie[0][1:3] in ("is", "to") and (quoted or regex(_COINED).match(text, start))
            is_given = is_chosen and (is_said or (quoted and name.isupper()))
            if not (is_given and is_literal(text[start:stop].replace(" ", "-"))):
                continue
            quoted = True
        elif is_chosen and not quoted:
            stop = _end_of_passphrase(text, start, stop)
            quoted = " " in text[start:stop]
        if _is_secret(text[start:stop][:200], name, following, is_chosen, is_shell, quoted):
            yield start, stop, kind
            end = stop
        elif not quoted:
            end = stop - 200  # Or each name inside one endless value would scan the rest of it.


def _is_shell(name: str, tie: str, before: str, following: str) -> bool:
    """As in NAME=value or --name value, where a bare word is no variable or type."""
    if name.startswith("-"):
        return tie in ("=", " ", ":")
    if name.isupper():
        return tie in ("=", ":-") or (tie == " " and bool(regex(r"\bENV \w*\Z").search(before)))
    # In code, a keyword argument is followed by a comma and a space, a bracket, or the line's end.
    return tie == "=" and "pass" in name.lower() and bool(regex(r" [^#]|[&;,]\w").match(following))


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
    return is_wording and strongest_cue(value) is Strength.PASSWORD


def _is_secret(value: str, name: str, following: str, is_chosen: bool, is_shell: bool, quoted: bool) -> bool:
    if value.isdigit() and len(value) >= 6 and "pass" in name.lower():
        return is_chosen or quoted
    if len(value) < 3 or value == name or is_placeholder(value) or regex(LOCATION).match(value):
        return False
    if not quoted and is_expression(value) and (not is_shell or has_code_word(value)):
        return False
    if looks_random(value):
        return True
    if is_shell:
        is_plain_word = value.isalpha() and value.islower() and len(value) < 8
        return not is_stand_in(value) and (is_chosen or not is_plain_word)
    if quoted:
        if is_chosen:
            return not is_stand_in(value) and not _is_label(value)
        # Lexers and state machines have tokens too, and theirs are plain names.
        may_be_words = "key" in name.lower() or not value.replace("_", "").isalpha()
        return looks_made_up(value) or (may_be_words and len(value) >= 12 and is_literal(value))
    if looks_made_up(value):
        ends_line = is_chosen and "_" not in value and following[:1] in "\r\n"
        return ends_line or (not is_variable(value) and (is_chosen or len(value) >= 8))
    # A variable is followed by more code, and a word of prose by more words.
    stands_alone = regex(r"""[ \t]*(?:[\r\n#]|\Z)|[&<"'`]|;\w|\\n""").match(following)
    return is_chosen and bool(stands_alone) and is_literal(value)
