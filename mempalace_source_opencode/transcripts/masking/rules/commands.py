"""Commands and statements that take a password without naming it."""

from collections.abc import Iterator

from .names import value_at
from .values import Span, is_placeholder, is_stand_in, looks_random, regex

_PASSWORD_FLAGS = {
    "-p": r"sshpass$|mongo|(?:docker|podman|az|oc|cf|registry|skopeo|oras) login|-generic-password",
    "-P": r"sqlcmd|\bbcp |zip |mosquitto_|ipmitool",
    "-N": r"ssh-keygen",
    "-a": r"(?:redis|valkey)-cli",
    "-w": r"ldap[a-z]+ |add-generic-password",
}
_FLAG = r" (-[pPNawuU]|--user|--proxy-user|--auth|-[a-zA-Z]{1,4}u(?= ))([ =]?)"
_ATTACHED_PASSWORD = r"mysql|mariadb|7z|rar |sshpass$"
_USER_AND_PASSWORD = r"curl|\b(?:https?|xh)(?: |$)"


def password_flags(text: str, folded: str) -> Iterator[Span]:
    end = 0
    for found in regex(_FLAG).finditer(text):
        if found.start() < end:
            continue
        flag, gap = found.groups()
        command = folded[max(0, found.start() - 400) : found.start()].replace("\\\n", " ")
        command = command.rpartition("\n")[2].rpartition("&&")[2].rpartition(" | ")[2]
        takers = _ATTACHED_PASSWORD if flag == "-p" and not gap else _PASSWORD_FLAGS.get(flag)
        has_password = takers and regex(takers).search(command)
        has_pair = flag not in ("-p", "-P", "-N", "-w") and regex(_USER_AND_PASSWORD).search(command)
        if not (has_password or has_pair) or not (place := value_at(text, found.end())):
            continue
        start, end, _ = place
        if not has_password:
            user, colon, password = text[start:end].partition(":")
            # Some APIs take the key as the user name, with no password.
            start += len(user + colon) if password[1:] or not looks_random(user) else 0
        value = text[start:end]
        if not (
            is_placeholder(value) or is_stand_in(value) or regex(r"\d+:\d+$|--?[A-Za-z-]+$").match(value)
        ):
            yield start, end, "password"


def statement_values(kind: str, pattern: str, text: str, folded: str) -> Iterator[Span]:
    """The last group that matched is the secret."""
    for found in regex(pattern).finditer(folded):
        start, end = found.span(found.lastindex or 0)
        if not is_placeholder(text[start:end]) and not is_stand_in(text[start:end]):
            yield start, end, kind


_QUOTED = r"""(?:'([^\s'][^'\n]{0,200}+)'|\\?"([^\s"\\][^"\\\n]{0,200}+)\\?")"""
_ARGUMENT = rf"""(?:{_QUOTED}|([^\s"'`]{{1,4000}}+))"""
_WORDS = r"((?:(?!(?:the|and|are|for|that|with|you)\b)[a-z]{3,8}\b ?){12,24}(?<! ))"
_HTPASSWD = r"htpasswd -(?:\w{0,4}n\w{0,4}|\w{0,4}b\w{0,4} [^\s-]\S{0,200}+) \S{1,100}+ (?![>|&])"
_FOREIGN = "senha|contrasena|clave|passwort|kennwort|wachtwoord|mdp|haslo|parola"
_READER = r"(?:sudo -s\b|(?:sudo )?chpasswd|[^\n|]{0,200}?--(?:password-stdin|with-token))"
# Their grammar leaves no doubt even about a plain word. Each has a cue, a kind and a pattern.
STATEMENTS = (
    ("identified ", "password", r"identified (?:with \w{1,40} )?by (?:password )?" + _QUOTED),
    ("pass", "password", r" password '([^\s'][^\n']{0,200})'(?=[;\"\n]| [a-z]|\Z)"),
    ("pass", "password", r"machine \S{1,100}+\s{1,9}login \S{1,100}+\s{1,9}password " + _ARGUMENT),
    ("pass", "password", _HTPASSWD + _ARGUMENT),
    (" -", "password", r"convertto-securestring (?:-string |-asplaintext )?" + _QUOTED),
    ("auth", "password", r"auth(?: ?= ?)?\([^\n,()]{1,100}+, ?" + _QUOTED),
    ("=", "password", rf"_(?:{_FOREIGN})=(\w{{4,200}}+)(?!\S)"),
    ("echo ", "password", r"""echo (?:-n )?(["']?)([^\n"'|]{1,200}?)\1 ?\| ?""" + _READER),
    ("secret", "secret", r"secret set [^\n]{1,200}? (?:--body|-b)[ =]" + _ARGUMENT),
    ("mnemonic", "secret", r"mnemonic(?: is)?\W{1,9}" + _WORDS),
    ("phrase", "secret", r"(?:seed|recovery)[ _]phrase(?: is)?\W{1,9}" + _WORDS),
)
