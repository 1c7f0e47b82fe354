"""Words near a value that say what it is, in the major languages."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from .randomness import randomness


class Strength(IntEnum):
    NONE = 0
    HINT = 1  # Accounts or keys are the subject.
    SECRET = 2
    PASSWORD = 3  # Secret, and chosen by a person.


class Cue(NamedTuple):
    strength: Strength
    kind: str
    word: str
    # What stands between it and the value.
    gap: str

    @property
    def is_strong(self) -> bool:
        return self.strength > Strength.HINT

    @property
    def is_near(self) -> bool:
        return bool(self.strength) and len(self.gap) <= 70 and "\n" not in self.gap

    @property
    def is_tied(self) -> bool:
        """Whether the value is given as the thing that the cue names."""
        is_next_line = "\n" in self.gap and not _pattern(r"[\w:=：]|```|^\n\n$").search(self.gap)
        return bool(self.strength and not is_next_line and _pattern(_TIE).fullmatch(self.gap))


_NO_CUE = Cue(Strength.NONE, "secret", "", "")

_PASSWORD = r"""
    [a-z]*pass?[ ]?(?:w(?:or)?d|wort|wörter|phrase|code)s? | pass(?=["']?[ ]?[:=]|[ ]is\b) | psk | pin
  | [a-z]*pwd?(?![ ]*[&;#\n]) | (?<=\n)pass(?=[ ]) | (?:auth|user|require)[ /]?pass
  | (?:recovery|backup|unlock|access|activation|door|scratch|one[ ]time)[ ]code(?:s[ a-z]*(?=:)|s?)
  | [a-z]*kennwort | mot[ ]de[ ]passe | mdp | contrase[ñn]i?as? | clave | contrasenya | senhas? | palavra[ ]passe
  | [a-z]*wachtwoord | has[łl][oa] | hesl[oa] | jelsz[óo]\w* | parol[aă]\w* | [şs]ifre\w* | l[öo]senord\w*
  | passord\w* | adgangskode\w* | salasana\w* | lozinka | sandi\w* | kata[ ]laluan | m[ậa]t[ ]kh[ẩa]u | nenosiri
  | парол\w* | κωδικ\w* | סיסמ | كلمة[ ](?:ال)?(?:مرور|سر) | رمز | گذرواژه | پاس[ ]?ورڈ | पासवर्ड | পাসওয়ার্ড
  | รหัสผ่าน | 密[码碼] | 口令 | パスワード | 暗証番号 | 비밀[ ]?번호 | 비번 | 암호 | 패스워드 | zugangscode
"""
_KEY = r"""keys? | \w*schl(?:ü|ue)ssel | cl[ée]f? | llave | chave | chiave | sleutel | klucz | anahtar\w* | kunci
  | khóa | nyckel | ключ\w* | مفتاح | कुंजी | キー | 鍵 | 키"""
# Where two begin at the same place, the first wins.
_CUES = (
    (
        Strength.SECRET,
        "api-key",
        rf"""(?:api|access|app|product|setup|licen[cs]e)[ ]?(?:{_KEY})
        | (?:clave|{_KEY})[ ](?:d[ae'][ ]?)?api | appid | 密钥 | 秘钥 | 金鑰""",
    ),
    (Strength.PASSWORD, "password", _PASSWORD),
    (
        Strength.SECRET,
        "token",
        r"""[a-z]*tokens? | (?:refresh|access)(?=["']:) | jeton | токен\w* | 令牌 | トークン | 토큰 | टोकन | توكن""",
    ),
    (Strength.SECRET, "authorization", r"bearer | authorization"),
    (Strength.SECRET, "cookie", r"cookies? | [a-z]*sess(?:ion)?id | sid"),
    (
        Strength.SECRET,
        "secret",
        r"""[a-z]*se[ck]r[eè]t[eoa]?s? | segred[oi] | segreto | geheim\w* | секрет\w* | シークレット | 시크릿 | 凭[证据]
        | creden[tcz]i\w+ | creds | zugangsdaten | identifiants | auth(?![ ]0) | pat | sig | dsn | salt | pepper | hmac
        | (?:private|priv|signing|encryption|master|shared|preshared)[ ]?key | 私钥 | unseal | seed | totp
        | (?:my|this|new)[ ]key | key[ ]data | (?<=[?&])(?:x[ ]\w+[ ])?signature | wallet[ ]pk""",
    ),
    (
        Strength.HINT,
        "secret",
        rf"""{_KEY} | [a-z]+key | log(?:ged|ging)?[ ]?(?:in|on)(?:to)? | sign[ ]?in | user(?:name)? | admin | root
        | account | pass | api | [a-z]*connect(?:ion)? | authenticat\w+ | session | code(?==) | sign(?:ing)?
        | unlock\w* | (?:de|en)crypt\w* | protected | opens[ ]with | keystore | vault | bcrypt | openssl | sudo
        | wpa | wi[ ]?fi | ssid | vpn | proxy | rdp | ssh | s?ftp | smtp | imap | ldap | smb\w* | basic(?:auth)?
        | [a-z]*sql[a-z]* | postgres | redis | mongo\w* | localhost | snmp\w* | community
        | (?<=:)(?:5432|3306|6379|27017) | @[\w ]+\.[a-z.]+(?:[ ]?[/:|]|["'],)
        | inlog\w* | anmeld\w* | connexion | acc?ess?o | giri[şs]\w* | logowani\w*
        | đăng[ ]nhập | masuk | вход\w* | войти | パス | アカウント | 用户名 | 접속 | دخول
        | zugang\w* | usu[aá]rio | utilisateur | benutzer\w* | utente | логин\w* | [账帐帳][号號户] | 登[录錄]
        | ログイン | 로그인 | 계정""",
    ),
)
_HASHES = r"""
    u?u?ids? | guid | commits? | rev(?:ision)? | hash(?:es)? | sha | md | digest | [a-z]*sum | integrity | etag
  | fingerprint | thumbprint | gpg | cache
"""
# What a value is called when it is no secret, even as "… key".
_PUBLIC = rf"""(?x) \b(?: {_HASHES}
  | kid | arn | name | version | address | cursor | nonce | boundary | h(?=[ ]1:) | serial | socket(?:[ ]accept)?
  | pub(?:lic|lishable|key)? | site | peer | recipient | ssh[ ](?:rsa|ed)
  | öffentliche\w* | p[úu]blica | publique | публичн\w* | 公钥 | 公開鍵
  | idempotency | partition | primary(?=[ ]key) | foreign | sort | rows? | object
  | (?:page|next|continuation|sync)[ ]token
  | public[ ]keys?\b(?:(?!priv|secret|pass|token)[^\n])*+
  | (?:md[ ]5|sha[ \d]*|hash|checksum|digest|id)[ ](?:for|of)[ ][\w ]{{1,30}}
) (?:[\W\d]*+ (?:keys?|token|verification|is|was|of|schlüssel|ключ)\b){{0,2}} [^\w\n]*+ (?:\d++[^\w\n]++)? \Z"""
# Things that have ids, and data. Their keys and tokens are secret.
_THING = r"""(?x) \b(?:
    req(?:uest)? | trace | span | job | run | build | task | event | message | record | transaction | tx | order | item
  | invoice | coupon | invite | customer | user(?:name)? | tenant | wallet | mint | contract | project | number
  | host | node | pod | cluster | container | image | deploy(?:ment)? | bucket | branch | tag | ref | role | stack
  | doc(?:ument)? | [a-z]*sheet | page | slug | video | file | folder | channel | playlist | track | thumbnail
  | signature(?!=) | class | function | method | symbol | chunk | model | base | table | icon | \d*decode | 用户
)s? (?:[ ]is)? [^\w\n]*+ \Z"""
_IS = r"""
    is | was | be | to | now | contains | ist | lautet | auf | es | era | é | è | (?:c')?est | e | jest
  | je | är | er | on | là | adalah | este | para | это | на | هي | هو | है | คือ
"""
# How a clause about the cue goes on. After "password reset" or "token bug", the subject is something else.
_GOES_ON = r"""
    for | of | from | at | in | that | i | we | you | here | still | again | should | will | has | set | changed
  | value | d[aeiou]?s? | del\w* | pour | que | für | vo[mn] | zum? | voor | van | dla | untuk | cho
  | от | для | до | к
"""
_TIE = rf"""(?x)
    (?: (?= [ ](?:{_IS}|{_GOES_ON})\b | (?![a-z?&/欄框字]|[ ](?![是为為])[^\W\d]) | [ ][a-z]++(?:["']?[ ]?=|["']:) )
        [^\n.,;]{{0,60}}? (?: \b(?:{_IS})\b | [:=：是为為はが는은—] ) )?
    [^\w.,;]{{0,12}} (?:```\w*\s+)?
  | 's[ ] | ["']?[,)] (?:[ ]|\.\w+\()? ["'] | [ ]?=[ ]?[\w. ]{{1,30}}\(b?["']
"""


# Unlike `regex`, it knows letters beyond ASCII.
_pattern: Callable[[str], re.Pattern[str]] = cache(re.compile)


@cache
def _any_cue() -> re.Pattern[str]:
    # Not \b, as Chinese and Japanese put no space around a word.
    groups = "|".join(f"({words})" for _, _, words in _CUES)
    start = r"(?<![a-z\d])(?=[a-z][^\W\d]{2}|x[ ]|wi|pw|my|(?<=:)\d)|(?=[^\0-?A-~])"
    return re.compile(rf"(?x)(?:{start})(?:{groups})(?!(?<=[a-z])[a-z])")


def as_words(text: str) -> str:
    """`db_apiKey2` is "db api key 2". Generated text is blanked, as it holds short cues by chance."""
    text = _pattern(r"[A-Za-z0-9]{12,}").sub(lambda run: _blanked(run[0]), text)
    edges = r"[_-]|(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z]|[0-9])|\\[nt]"
    return _pattern(edges).sub(" ", text).lower()


@lru_cache(maxsize=256)
def _blanked(run: str) -> str:
    return "x" * len(run) if _pattern(r"[0-9a-f]+").fullmatch(run) or randomness(run) > 12 else run


def cue_before(words: str) -> Cue:
    """The most telling one. A hint counts only in the same line."""
    cues = [cue for cue in reversed(_cues(words)) if cue.is_strong or cue.is_near]
    return max(cues, default=_NO_CUE, key=_weight)


def _weight(cue: Cue) -> tuple[bool, ...]:
    return cue.is_strong and cue.is_tied, cue.is_strong and cue.is_near, cue.is_tied, cue.is_strong


def cue_after(words: str, is_chosen: bool) -> Cue:
    """As in "… is the token". For a chosen password, the rest of the sentence counts."""
    cues = _cues(_pattern(r"\n|[.;] ").split(words)[0])
    if not _pattern(rf"(?x)[\"'`]?[ ]?(?:(?:{_IS}|as|als|como|comme)[ ]|[(#是作がをで로]|//)").match(words):
        cues = [cue for cue in cues if is_chosen and cue.strength is Strength.PASSWORD and cue.word != "pin"]
    return max(cues, default=_NO_CUE)._replace(gap=" after, ")


def _cues(words: str) -> list[Cue]:
    return [
        Cue(*_CUES[(found.lastindex or 1) - 1][:2], found[0], words[found.end() :])
        for found in _any_cue().finditer(words)
    ]


def is_called_harmless(before: str, even_as_key: bool) -> bool:
    words = as_words(before[-60:])
    return bool(_pattern(_PUBLIC).search(words) or (not even_as_key and _pattern(_THING).search(words[-30:])))


def speaks_of_hashes(text: str) -> bool:
    return bool(_pattern(rf"(?x)\b(?:{_HASHES}|rsa|recv|keyserver|trace)\b").search(as_words(text)))


def strongest_cue(text: str) -> Strength:
    return max(_cues(as_words(text)), default=_NO_CUE).strength
