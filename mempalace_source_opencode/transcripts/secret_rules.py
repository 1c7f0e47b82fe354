"""Finds secrets by their shape, or by the name, header or command that introduces them.

Time stays linear because each pattern either consumes what it scans or scans a bounded stretch. It stays
short because no pattern runs, or is even compiled, until a plain substring search has found its cue.
"""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache, lru_cache, partial

Span = tuple[int, int, str]
"""Start, end and kind."""

# Stands in for each character of an earlier marker. Unicode reserves it for a program's internal use.
ALREADY_MASKED = "\ufdd0"


def find_secrets(text: str) -> list[Span]:
    """Spans may overlap. Of those that start together, the first has the most telling kind."""
    # One byte for each character, so that offsets hold; str.lower() would move them.
    narrow = text.encode("ascii", "replace")
    runs = narrow.translate(_TOKEN_CHARACTERS)
    spans = list(_provider_tokens(text, runs)) if _LONG_RUN in runs else []
    folded = narrow.lower().decode()
    for cue, finders in _FINDERS.items():
        if cue in folded:
            for finder in finders:
                spans += finder(text, folded)
    return spans


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _words(name: str) -> list[str]:
    """`dbAPIKey2` is db, api, key, 2."""
    return [word.lower() for word in _regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(name)]


# What a value looks like

_SECRET_WORDS = _word_set("password passwords passwd passphrase pass pwd pw secret secrets token tokens key")
_CODE_WORDS = _SECRET_WORDS | _word_set("""
    string str bytes int integer number bool boolean float any unknown never object dict list array text char
    varchar optional required none null nil undefined true false yes no on off empty self this cls new await
    async function lambda return typeof type value val data input arg args argument param params config
    settings env environ process options opts props state field name user username hash hashed auth api
    apikey access bearer basic credentials credential creds include omit same origin inherit read write
    default enabled disabled set unset missing invalid valid incorrect wrong expired failed error ok hidden
    id keys file path callable union buffer result bcrypt scrypt encrypted plaintext
""")
_PROSE_WORDS = _word_set("""
    a an the and or not of to in for from with without by as at is are was be been if when then that which it
    its you your we must should can cannot will may has have use used uses using see via flag option please
    enter only instead here so but also now does do takes needs requires sets works
""")
_PLACEHOLDER = r"""(?ix)
    \$\{[^}]*\}?$ | \$\( | \$\{\{ | (?-i:\$(?:[A-Z_][A-Z0-9_]*|[a-z_][A-Za-z_.]*|\d)$) | \$env: | %\w+%$
  | [\w./:@ -]{0,40}?(?: \{\{ | [$\#]\{[a-z_] | \{[a-z_][\w.]{0,40}\} | %\(\w{1,40}\)s )
  | .{0,40}?(?: x{5} | \*{3} | \.{3}$ | …$ ) | \d{4}-\d\d-\d\d[T-]\d\d | (?:ses|msg|prt)_\w{26}$
  | <[^>]*>$ | <[a-z_-]+$ | <% | \{[\w.:!\[\]'"()]*\}$ | %[sdrvq]$ | \[[a-z _:-]*\]$ | [\W_]*$ | (.)\1*$
  | (?:[a-z]{1,10}[-_]){0,3}(?:your|insert|replace|enter|paste)(?:[-_ ]?[a-z]+)++$ | [a-z_ -]*[-_ ]here$
  | \*[a-z]+\*$ | \#[0-9a-f]{6}$ | \(?\[[^\]]*\][+*]\)?$ | [a-z_-]{1,12}[-_]$
  | (?:[a-z]+[-_ ]){0,3}(?:example|placeholder|redacted|masked|dummy|fake|change[-_]?me|todo|tbd|n/a|x{3,})
    (?:[-_ ][a-z]+)*+$
"""
_LOCATION = r"(?:~|\.{1,2})?/[a-z_.][a-z0-9_.-]*(?:/[\w.@-]*)*+$|[A-Z]:\\|[a-z]{2,10}://|(?:env|file|arn):"
_UUID_OR_HASH = r"[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}$|(?:[0-9a-f]{40}|[0-9a-f]{64})$|sha\d+[-:]"


def _is_placeholder(value: str) -> bool:
    return ALREADY_MASKED in value or bool(_regex(_PLACEHOLDER).match(value[:200]))


def _looks_random(value: str, shortest: int = 16) -> bool:
    """Names fall into a few long words; generated text falls into many short ones."""
    if len(value) < shortest or " " in value:
        return False
    if _regex(r"[0-9a-fA-F-]+").fullmatch(value):
        return True
    words = _words(value[:200])
    if value.isalnum() and sum(map(str.isdigit, words)) >= 3:
        return True
    letters = sum(map(len, words))
    unreadable = sum(len(word) for word in words if len(word) < 3 or not _regex(_READABLE).fullmatch(word))
    return letters >= shortest * 0.6 and unreadable > letters * 0.4


_READABLE = r"(?:[^aeiouy\d]{0,4}[aeiouy]{1,3})++[^aeiouy\d]{0,4}"


def _looks_made_up(value: str) -> bool:
    """Like `hunter2` or `Tr0ub4dor&3`, and unlike a word, a version, or `base64`."""
    return _looks_random(value) or bool(
        len(value) >= 6
        and _regex(r"(?=.*[A-Za-z])(?=.*(?:\d|[!@#$%^&*+][A-Za-z!]))\S+").fullmatch(value)
        and not _regex(_TECHNICAL_TERM).match(value)
    )


_TECHNICAL_TERM = r"""(?ix)
    (?: (?:base|sha|md|utf|aes|rsa|hs|rs|es|ed|x|u?int|float|bytes|argon|pbkdf|oauth|pkcs|rfc|iso|v|py)
        [-_\#]?\d+(?:id)? | \d[\d.]*[a-z]{0,5} ) (?:[-_./(\[]|$)
"""


def _is_expression(value: str) -> bool:
    """A call, an index, an attribute, a generic type or a pointer."""
    head = _regex(
        r"[!&*(\[{@$]{0,3}([A-Za-z_]\w*+)(?:[(\[]|<[A-Za-z.]++\d{0,2}\b|(?:[?!]?\.|::|->)[A-Za-z_#]|(?<=\w)\|\|)"
    ).match(value)
    if not head or _looks_random(head[1], 8):
        return False
    return not _regex(r"[\^~]|\w[@#%$]\w|\d!|[a-z]\.\d\d").search(value) and not _looks_random(value, 20)


# Tokens that providers mark with a prefix

_PROVIDER_TOKENS = {
    "anthropic-key": r"sk-ant-[\w-]{16,}",
    "openrouter-key": r"sk-or-v1-\w{20,}",
    "openai-key": r"sk-(?:proj|svcacct|admin|None)-[\w-]{16,}",
    "stripe-key": r"[sr]k_(?:live|test|prod)_\w{16,}|whsec_[\w+/=]{24,}",
    "github-token": r"gh[pousr]_[\w.-]{19,}\w|github_pat_\w{22,}",
    "gitlab-token": r"gl(?:pat|dt|rt|ptt|cbt|ft|imt|oas|agent|soat)-[\w-]{18,}(?:\.\w\w\.\w+)?",
    "aws-key": r"A(?:KIA|SIA|BIA|CCA)[A-Z0-9]{16}(?![A-Za-z0-9])|(?:ABSK|bedrock-api-key-)[\w+/=]{60,}",
    "google-key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{30,}|AQ\.Ab[\w-]{30,}",
    "slack-token": r"xox[abcdeoprs][-.][\w.%-]{16,}\w|xapp-\d-[\w-]{20,}",
    "npm-token": r"npm_[A-Za-z0-9]{30,}",
    "pypi-token": r"pypi-Ag[\w-]{40,}",
    "huggingface-token": r"hf_(?:oauth_)?[A-Za-z0-9]{30,}|api_org_[A-Za-z0-9]{30,}",
    "docker-token": r"dckr_[po]at_[\w-]{24,}",
    "sendgrid-key": r"SG\.[\w-]{20,24}\.[\w-]{30,}",
    "telegram-token": r"(?:(?<=/)bot)?\d{8,10}:AA[\w-]{30,}",
    "discord-token": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    "azure-key": r"[\w~.-]{3}\dQ~[\w~.-]{31,}",
    "private-key": r"AGE-SECRET-KEY-1[A-Z0-9]{40,}",
    "jwt": r"(?<![\w-]-)eyJ[\w-]{10,4000}+\.(?:[\w-]{8,}|(?=\.\w))(?:\.{1,2}[\w-]{8,}){0,3}",
    "api-key": r"""
        (?: sk- | sk_ | csk- | gsk_ | xai- | pplx- | r8_ | nvapi- | tvly- | fw_ | pcsk_ | lsv2_ | tgp_v1_
          | do[opr]_v1_ | shp(?:at|ca|pa|ss)_ | sbp_ | sb_secret_ | lin_api_ | ntn_
          | secret_ | figd_ | sntry[su]_ | gl(?:sa|c)_ | hv[sbr]\. | dp\.(?:pt|st|sa|ct)\. | pul- | PMAK-
          | ATATT | ATCTT | nf[pcou]_ | vc[pkiar]_ | pscale_ | tskey- | rubygems_ | sq0(?:atp|csp)- | NRAK-
          | xkeysib- | ph[xs]_ | fm2_ | rnd_ | ops_eyJ | napi_ | wandb_v1_ | cf[ua]t_ | ctx7sk-
        ) (?=[\w-]{0,24}?[A-Za-z0-9]{9}) [\w-]{24,} (?:[+/=][\w+/=-]{8,}|={1,2})?
        | [A-Za-z0-9]{14}\.atlasv1\.[\w-]{50,} | EAA[A-Z][A-Za-z0-9]{90,}+(?![+/=]) | sk\.eyJ[\w.-]{40,}[\w-]
        | dapi[0-9a-f]{32,} | (?:SK|key-|fc-)[0-9a-f]{32}\b | [0-9a-f]{32}-us\d{1,2}\b
        | re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b | pat[A-Za-z0-9]{14}\.[0-9a-f]{64}
    """,
}
_KINDS = list(_PROVIDER_TOKENS)
# A token starts a word, or follows an escape such as \n, %20 or a colour code.
_TOKEN_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
_ANY_TOKEN = f"(?x){_TOKEN_START}(?:({')|('.join(_PROVIDER_TOKENS.values())}))"
# x for what tokens are made of, a space for white space, and a dot for the rest.
_TOKEN_CHARACTERS = bytes(
    ord("x" if chr(code).isalnum() or chr(code) in "_-~" else " " if code <= 32 else ".")
    for code in range(256)
)
_LONG_RUN = b"x" * 20


def _provider_tokens(text: str, runs: bytes) -> Iterator[Span]:
    end = 0
    while (run := runs.find(_LONG_RUN, end)) >= 0:
        start = max(end, runs.rfind(b" ", end, run), run - 60)
        end = runs.find(b" ", run)
        end = len(text) if end < 0 else end
        if not _regex(r"[0-9]|[A-Z][a-z]{0,2}[A-Z]").search(text, start, end):
            continue
        for found in _regex(_ANY_TOKEN).finditer(text, start, end):
            kind = _KINDS[(found.lastindex or 1) - 1]
            if _is_real_token(found[0], kind):
                yield found.start(), found.end(), kind
                if kind == "aws-key" and (secret := _regex(_AWS_SECRET).match(text, found.end())):
                    yield secret.start(1), secret.end(1), kind


# The secret half has no prefix, but is usually pasted right after the id.
_AWS_SECRET = r"(?s).{0,60}?(?<![\w+/])(?![0-9a-f]{40})((?=[\w+/]{0,39}[A-Z])[A-Za-z0-9+/]{40})(?![\w+/])"


def _is_real_token(token: str, kind: str) -> bool:
    if _regex(r"(?i)[-_]x{8,}$|EXAMPLE$|[-_]your[-_]").search(token[:200]):
        return False
    # Only the short and common prefixes also begin ordinary names, such as sk-learn or secret_manager.
    return kind not in ("api-key", "discord-token") or _looks_random(token[-24:]) or _looks_random(token)


# Private keys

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


def _private_keys(text: str, folded: str) -> Iterator[Span]:
    if "private key" not in folded:
        return
    edges = list(_regex(_KEY_EDGE).finditer(folded))
    covered = 0
    for edge, following in zip(edges, [*edges[1:], None], strict=False):
        limit = following.start() if following else len(text)
        start = edge.start()
        if edge[1] == "begin" and (body := _regex(_KEY_BODY).match(text, edge.end(), limit)):
            end = body.end()
            if following and following[1] == "end" and limit - end < 200:
                end = following.end()
            dashes = folded[max(0, start - 5) : start]
            yield start - len(dashes) + len(dashes.rstrip("-")), end, "private-key"
            covered = end
        elif edge[1] == "end" and (tail := _regex(_KEY_TAIL).match(text[covered:start][::-1])):
            yield start - tail.end(), edge.end(), "private-key"
        covered = max(covered, edge.end())


# How an OpenSSH, PKCS #1 or PKCS #8 key begins when its header is missing, and a PuTTY key's secret part.
_BARE_KEY = r"b3BlbnNzaC1rZXktdjE|MII[\w+/]{3}IBA(?:AK|DAN)|Private-Lines: \d+"


def _bare_private_keys(text: str, folded: str) -> Iterator[Span]:
    end = 0
    while found := _regex(_BARE_KEY).search(text, end):
        end = found.end()
        if body := _regex(_KEY_BODY).match(text, end):
            end = body.end()
            yield found.start(), end, "private-key"


# URLs and headers

_URL_PASSWORD = r"""(?x)
    :// [^\s:/?\#"'`<>\[]{0,100}+ : (?!\d{1,5}[/?\#,\s])                 # a user, not a host and port
    ([^\s"`]{1,200}?) @ (?=[\w.\[${<-])
    (?! [^\s/@"',]{0,100}+@ | \w{1,30}+/\w{1,30}+@[a-z-]{1,60}+\. )      # people leave @ and / unescaped
"""
_URL_TOKEN = r"://([\w.~%-]{20,200}+)(?::|:x-oauth-basic)?@"
_WEBHOOK = (
    r"://(?:hooks\.slack\.com/(?:services|workflows|triggers)|(?:\w{1,10}\.)?discord(?:app)?\.com/api/webhooks"
    r"|[\w-]{1,60}\.webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/([\w/@-]{12,})"
)


def _urls(text: str, folded: str) -> Iterator[Span]:
    if "@" in folded:
        for found in _regex(_URL_TOKEN).finditer(text):
            if _looks_random(found[1]):
                yield found.start(1), found.end(1), "token"
        for found in _regex(_URL_PASSWORD).finditer(text):
            if not _is_placeholder(found[1]) and found[1].lower() not in _SECRET_WORDS:
                yield found.start(1), found.end(1), "password"
    for found in _regex(_WEBHOOK).finditer(text):
        if _looks_random(found[1].rpartition("/")[2], 6) and not _is_placeholder(found[1]):
            yield found.start(1), found.end(1), "webhook"


_AUTHORIZATION = r"""(?x)
    authorization (?:\\?["'`]\]?)? [ \t]{0,9} (?:=>|[:=, ]) [ \t]{0,9} \\?["'`]?
    (?: (bearer|basic|token|bot|api-?key|key|negotiate|ntlm|ssws|dpop) [ ]{1,9} )?
    ([\w.~+/=:|%!@-]{4,}+)
"""


def _authorization_headers(text: str, folded: str) -> Iterator[Span]:
    for found in _regex(_AUTHORIZATION).finditer(folded):
        value = text[found.start(2) : found.end(2)].rstrip(".:")
        if found[1]:
            is_secret = _looks_made_up(value) or (_is_literal(value) and not value.istitle())
        else:
            is_secret = _looks_random(value) and not _regex(_LOCATION + "|AWS4-").match(value)
        if is_secret and not _is_placeholder(value):
            yield found.start(2), found.start(2) + len(value), "authorization"


def _bearer_tokens(text: str, folded: str) -> Iterator[Span]:
    for found in _regex(r"bearer ([\w.~+/=|-]{11,}[\w=])").finditer(folded):
        value = text[found.start(1) : found.end(1)]
        if _looks_random(value, 12) and not _is_placeholder(value):
            yield found.start(1), found.end(1), "authorization"


def _cookies(text: str, folded: str) -> Iterator[Span]:
    for header in _regex(r"cookie[\"']?(?::|=| ) ?[\"']?([\w.-]{1,80}=[^\n\"']*)").finditer(folded):
        for found in _regex(r"=([^\s;`]{16,})").finditer(text, *header.span(1)):
            if _looks_random(found[1]) and not _is_placeholder(found[1]):
                yield found.start(1), found.end(1), "cookie"


# Values under a secret's name


class _Claim(Enum):
    """What a name says about its value."""

    PASSWORD = auto()  # Secret, and may be plain words.
    CREDENTIAL = auto()  # Secret, and as a rule generated.
    MAYBE = auto()  # Secret only if generated: most things called "key" are not.


class _Setting(Enum):
    """How a value is tied to its name."""

    SHELL = auto()  # NAME=value or --name value, where a bare word is a literal.
    ASSIGNED = auto()  # name = value or name: value, where a bare word may be a variable or a type.
    NEARBY = auto()  # "the password is value", or ("name", "value").


_NAME_SUFFIXES = _word_set("""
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
    (_Claim.MAYBE, "secret", r"key|(?:api|secret|access)_?keys|(?:^|_)(?:auth|credentials?|creds|pat)"),
    (_Claim.MAYBE, "token", r"^(?:access|refresh)"),  # As in OpenCode's own auth.json.
    (_Claim.MAYBE, "secret", r"^(?:sig|x_amz_signature)|secrets|passwords|(?:api|auth|access)_tokens"),
    # API_KEY_OPENAI, but also PASSWORD_POLICY.
    (_Claim.MAYBE, "secret", r"(?:password|secret|token|api_key)_(?!id|hash|sha|name|ur[il]|arn|addr)[a-z]+"),
)
_NOT_SECRET_NAME = r"""(?x)
    (?:^|_)(?: public | pub | publishable | site | cache | primary | foreign | sort | partition | idempotency
      | object | row | storage | page | next | continuation | sync | cancel(?:lation)? | [be]os | pad | unk
      | sep | cls | mask | start | end | stop | max | min | num | has | is | use | no | per | gpg | host
    )_(?:key|token|pass)$
    | ^(?:has|is|no|show|hide|ask|forgot|require|requires|use)_ | ^oldpwd$ | proxy_pass$
"""


@lru_cache(maxsize=2048)
def _meaning(name: str) -> tuple[_Claim, str] | None:
    """The claim that a name makes, and the kind for its marker."""
    words = _words(name)
    while len(words) > 1 and (words[-1] in _NAME_SUFFIXES or words[-1].isdigit()):
        words.pop()
    plain = "_".join(words)
    if _regex(_NOT_SECRET_NAME).search(plain):
        return None
    for claim, kind, ending in _NAME_ENDINGS:
        if _regex(f"(?:{ending})$").search(plain):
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
      | (?P<nearby>
            [ ](?:for[ ][\w.@ -]{1,40}?[ ])?(?:is|was|to)(?:[ ]now)?:?[ ]
          | [ ]?(?:[!=]==?|\|\||\?\?|\|)[ ]?
          | [,(][ ]?(?=["'])
          | (?:[ ]is|[ ]?[:=])[:\s]{1,40}+(?:```\w{0,10}\s)?
          | [ \t]{1,9} ) )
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


def _named_values(pattern: str, text: str, folded: str) -> Iterator[Span]:
    end = 0
    for cue in _regex(pattern).finditer(folded):
        if cue.start() < end or not (tie := _regex(_AFTER_NAME).match(text, cue.end())):
            continue
        before = text[max(0, cue.start() - 60) : cue.start()]
        name = _full_name(before, text[cue.start() : cue.end()])
        if not (meaning := _meaning(name)) or not (place := _value_at(text, tie.end())):
            continue
        claim, kind = meaning
        start, stop, quoted = place
        if not quoted and tie[0] == " = " and _regex(r"(?m)^ *(?:\w+, )+\w*\Z").search(before):
            continue  # user, password = pair
        following = text[stop : stop + 3]
        setting = _setting(name, tie, before, following)
        if claim is _Claim.PASSWORD and not quoted and setting is not _Setting.NEARBY:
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
    if cue.lower() == "key" and _regex(r'(?i)api(?: |",\s*")\Z').search(before):
        return "api_key"  # In prose, or in OpenCode's auth.json: {"type": "api", "key": …}
    if cue == "pass" and before.endswith(("-passin ", "-passout ", "-pass ", "-password ")):
        return "-password"  # openssl -passin pass:value
    if cue.lower() == "pass" and before.endswith(("tests ", "checks ", "--- ")):
        return "outcome"
    return before[len(before.rstrip(_NAME_CHARACTERS)) :] + cue


def _setting(name: str, tie: re.Match[str], before: str, following: str) -> _Setting:
    if name.isupper() and tie[0] == " " and _regex(r"\bENV \w*\Z").search(before):
        return _Setting.SHELL
    # In code, a keyword argument is followed by a comma and a space, a bracket, or the line's end.
    if tie[0] == "=" and "pass" in name.lower() and _regex(r" [^#]|[&;,]\w").match(following):
        return _Setting.SHELL
    if name.startswith("-") and tie[0] in ("=", " ", ":"):
        return _Setting.SHELL
    if tie["nearby"]:
        return _Setting.NEARBY
    return _Setting.SHELL if name.isupper() and tie[0] in ("=", ":-") else _Setting.ASSIGNED


def _value_at(text: str, position: int) -> tuple[int, int, bool] | None:
    """Where the value starts and ends, and whether it is in quotes."""
    if found := _regex(_QUOTED).match(text, position):
        return *found.span(found.lastgroup or 0), True
    if not (found := _regex(_BARE).match(text, position)):
        return None
    value = found[1].partition(")](")[0].rstrip(".,;:")  # The first is a Markdown badge's end.
    if not _regex(r"[(\[{]").search(value):
        value = value.rstrip(".,;:)]}")
    return found.start(1), found.start(1) + len(value), False


def _end_of_passphrase(text: str, start: int, end: int) -> int:
    """YAML and .env files allow `password: several plain words` up to the end of the line."""
    phrase = _regex(r"[a-z]{3,20}(?: [a-z0-9]{2,20}){1,11}(?=\r?\n| #|\Z)").match(text, start)
    if phrase and text[start - 2 : start].strip()[-1:] in (":", "="):
        words = phrase[0].split()
        if _PROSE_WORDS.isdisjoint(words) and _CODE_WORDS.isdisjoint(words):
            return phrase.end()
    return end


def _is_secret(value: str, claim: _Claim, setting: _Setting, quoted: bool, following: str, name: str) -> bool:
    if value.isdigit() and len(value) >= 6 and "pass" in name.lower():
        return claim is _Claim.PASSWORD or (claim is _Claim.CREDENTIAL and quoted)
    if len(value) < 3 or (setting is _Setting.NEARBY and not quoted and not _looks_made_up(value)):
        return False
    if _is_placeholder(value) or _regex(_LOCATION).match(value):
        return False
    if claim is _Claim.MAYBE:
        is_hash = name.endswith(("key", "Key", "_id", "Id")) and _regex(_UUID_OR_HASH).match(value)
        return not is_hash and bool(_regex(r"[\w+/=.:,~-]+").fullmatch(value)) and _looks_random(value, 20)
    if not quoted and _is_expression(value) and (setting is not _Setting.SHELL or _has_code_word(value)):
        return False
    if _looks_random(value):
        return True
    if setting is _Setting.NEARBY:
        if claim is _Claim.PASSWORD and quoted and name.isupper() and _is_literal(value):
            return True
        is_long_enough = claim is _Claim.PASSWORD or (len(value) >= 16 and value.isalnum())
        return is_long_enough and _looks_made_up(value) and not _is_variable(value)
    if setting is _Setting.SHELL:
        is_plain_word = value.isalpha() and value.islower() and len(value) < 8
        return not _is_stand_in(value) and (claim is _Claim.PASSWORD or not is_plain_word)
    if quoted:
        if claim is _Claim.PASSWORD:
            return not _is_stand_in(value) and not _is_label(value)
        # Lexers and state machines have tokens too, and theirs are plain names.
        may_be_words = "key" in name.lower() or not _regex(r"[A-Za-z_]+").fullmatch(value)
        return _looks_made_up(value) or (may_be_words and len(value) >= 12 and _is_literal(value))
    if _looks_made_up(value):
        if claim is _Claim.PASSWORD and "_" not in value and following[:1] in ("", "\r", "\n"):
            return True
        return not _is_variable(value) and (claim is _Claim.PASSWORD or len(value) >= 8)
    # A variable is followed by more code, and a word of prose by more words.
    stands_alone = _regex(r"""[ \t]*(?:[\r\n#]|\Z)|[&<"'`]|;\w|\\n""").match(following)
    return claim is _Claim.PASSWORD and bool(stands_alone) and _is_literal(value)


def _has_code_word(value: str) -> bool:
    return not _CODE_WORDS.isdisjoint(_words(value))


def _is_variable(value: str) -> bool:
    """Like `password2` or `new_pw_1`. `Password123` and `secret123` are taken for passwords."""
    if _regex(r"[a-z][A-Za-z]+\d").fullmatch(value):
        return _CODE_WORDS.issuperset(_words(value[:-1]))
    return bool(_regex(r"[a-z_]+_[a-z0-9_]+|[A-Z]+_[A-Z0-9_]+").fullmatch(value)) and _has_code_word(value)


def _is_literal(value: str) -> bool:
    """A word that neither code nor prose is likely to have put there."""
    is_constant = "_" in value and value.isupper()
    return len(value) > 3 and not (
        is_constant or " " in value or _has_code_word(value) or _is_stand_in(value)
    )


def _is_stand_in(value: str) -> bool:
    """Like `password`, `access_token` or the name of an environment variable."""
    if value.lower() in _PROSE_WORDS or value.startswith("--"):
        return True
    if _regex(r"[A-Z]+(?:_[A-Z]+)+").fullmatch(value):
        return _has_code_word(value)
    return bool(_regex(r"[A-Za-z_. -]+").fullmatch(value)) and _CODE_WORDS.issuperset(_words(value))


def _is_label(value: str) -> bool:
    """Like "Enter your password", or the middle of `"password=" + value + "&"`."""
    if value[0] == "+" == value[-1]:
        return True
    words = _words(value)
    return " " in value and (
        "password" in words or (value[0].isupper() and not _PROSE_WORDS.isdisjoint(words))
    )


# Commands that take a password without naming it

_PASSWORD_FLAGS = {
    "-p": r"sshpass$|mongo|(?:docker|podman|az|oc|cf|registry|skopeo|oras) login|-generic-password",
    "-P": r"sqlcmd|\bbcp |zip |mosquitto_|ipmitool",
    "-N": r"ssh-keygen",
    "-a": r"(?:redis|valkey)-cli",
    "-w": r"ldap[a-z]+ |add-generic-password",
}
_ATTACHED_PASSWORD = r"mysql|mariadb|7z|rar |sshpass$"
_USER_AND_PASSWORD = r"curl|\bhttps? |\bxh "


def _password_flags(text: str, folded: str) -> Iterator[Span]:
    end = 0
    for found in _regex(r" (-[pPNawuU]|--user|--proxy-user|--auth|-[a-zA-Z]{1,4}u(?= ))([ =]?)").finditer(
        text
    ):
        if found.start() < end:
            continue
        flag, gap = found.groups()
        command = folded[max(0, found.start() - 400) : found.start()].replace("\\\n", " ")
        command = command.rpartition("\n")[2].rpartition("&&")[2].rpartition(" | ")[2]
        takers = _ATTACHED_PASSWORD if flag == "-p" and not gap else _PASSWORD_FLAGS.get(flag)
        has_password = takers and _regex(takers).search(command)
        has_pair = flag not in ("-p", "-P", "-N", "-w") and _regex(_USER_AND_PASSWORD).search(command)
        if not (has_password or has_pair) or not (place := _value_at(text, found.end())):
            continue
        start, end, _ = place
        if not has_password:
            user, colon, password = text[start:end].partition(":")
            # Some APIs take the key as the user name, with no password.
            start += len(user + colon) if password or not _looks_random(user) else 0
        value = text[start:end]
        if not (
            _is_placeholder(value) or _is_stand_in(value) or _regex(r"\d+:\d+$|--?[A-Za-z-]+$").match(value)
        ):
            yield start, end, "password"


def _statement_values(kind: str, pattern: str, text: str, folded: str) -> Iterator[Span]:
    """For statements whose grammar leaves no doubt. The last group that matched is the secret."""
    for found in _regex(pattern).finditer(folded):
        start, end = found.span(found.lastindex or 0)
        if not _is_placeholder(text[start:end]) and not _is_stand_in(text[start:end]):
            yield start, end, kind


_ARGUMENT = r"""(?:'([^'\n]{1,200}+)'|"([^"\n]{1,200}+)"|([^\s"'`]{1,4000}+))"""
_SQL_IDENTIFIED = (
    r"""identified (?:with \w{1,40} )?by (?:password )?(?:'([^'\n]{1,200})'|\\?"([^\s"\\]{1,200})\\?")"""
)
_SQL_PASSWORD = r" password '([^\s'][^\n']{0,200})'(?=[;\"\n]| [a-z]|\Z)"
_NETRC = r"machine \S{1,100}+\s{1,9}login \S{1,100}+\s{1,9}password " + _ARGUMENT
_HTPASSWD = (
    r"htpasswd (?:-[a-z]{0,4}n[a-z]{0,4}|-[a-z]{0,4}b[a-z]{0,4} [^\s-]\S{0,200}+) \S{1,100}+ (?![>|&])"
    + _ARGUMENT
)
_SECURE_STRING = r"""convertto-securestring (?:-string |-asplaintext )?(?=["'])""" + _ARGUMENT
_AUTH_PAIR = r"""auth(?: ?= ?)?\([^\n,()]{1,100}+, ?(?=["'])""" + _ARGUMENT
_GH_SECRET = r"secret set [^\n]{1,200}? (?:--body|-b)[ =]" + _ARGUMENT
_PIPED_PASSWORD = (
    r"echo (?:-n )?([\"']?)([^\n\"'|]{1,200}?)\1 ?\| ?"
    r"(?:sudo -s\b|(?:sudo )?chpasswd|[^\n|]{0,200}?--(?:password-stdin|with-token))"
)


# Which rules to run on a text that holds a cue

_Finder = Callable[[str, str], Iterator[Span]]


def _named(beginning: str, rest: str = r"[\w-]{0,40}+(?![\w-])") -> _Finder:
    return partial(_named_values, beginning + rest)


def _statement(pattern: str, kind: str = "password") -> _Finder:
    return partial(_statement_values, kind, pattern)


# Each cue costs a scan of every text, so rules share one where they can.
_FINDERS: dict[str, list[_Finder]] = {
    "://": [_urls],
    "auth": [
        _authorization_headers,
        _named("auth"),
        _named("access"),
        _named("refresh"),
        _statement(_AUTH_PAIR),
    ],
    "bearer ": [_bearer_tokens],
    "cookie": [_cookies],
    "key": [_private_keys, _named("key")],
    "b3blbnnzac1r": [_bare_private_keys],
    "mii": [_bare_private_keys],
    "private-lines": [_bare_private_keys],
    "pass": [_named("pass"), _statement(_SQL_PASSWORD), _statement(_NETRC), _statement(_HTPASSWD)],
    "pw": [_named("pw")],
    "psk": [_named("psk")],
    "secret": [_named("secret"), _statement(_GH_SECRET, "secret")],
    "token": [_named("token")],
    "cred": [_named("cred")],
    "_pat": [_named("_pat", "(?![a-z])")],
    "sig": [_named("sig(?:nature)?", "(?==)")],
    " -": [_password_flags, _statement(_SECURE_STRING)],
    "echo ": [_statement(_PIPED_PASSWORD)],
    "identified ": [_statement(_SQL_IDENTIFIED)],
}
