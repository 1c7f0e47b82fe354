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
_ATTACHED_PASSWORD = r"mysql|mariadb|7z|rar |sshpass$"
_USER_AND_PASSWORD = r"curl|\bhttps? |\bxh "


def password_flags(text: str, folded: str) -> Iterator[Span]:
    end = 0
    for found in regex(r" (-[pPNawuU]|--user|--proxy-user|--auth|-[a-zA-Z]{1,4}u(?= ))([ =]?)").finditer(
        text
    ):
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
            start += len(user + colon) if password or not looks_random(user) else 0
        value = text[start:end]
        if not (
            is_placeholder(value) or is_stand_in(value) or regex(r"\d+:\d+$|--?[A-Za-z-]+$").match(value)
        ):
            yield start, end, "password"


def statement_values(kind: str, pattern: str, text: str, folded: str) -> Iterator[Span]:
    """For statements whose grammar leaves no doubt. The last group that matched is the secret."""
    for found in regex(pattern).finditer(folded):
        start, end = found.span(found.lastindex or 0)
        if not is_placeholder(text[start:end]) and not is_stand_in(text[start:end]):
            yield start, end, kind


_ARGUMENT = r"""(?:'([^'\n]{1,200}+)'|"([^"\n]{1,200}+)"|([^\s"'`]{1,4000}+))"""
SQL_IDENTIFIED = (
    r"""identified (?:with \w{1,40} )?by (?:password )?(?:'([^'\n]{1,200})'|\\?"([^\s"\\]{1,200})\\?")"""
)
SQL_PASSWORD = r" password '([^\s'][^\n']{0,200})'(?=[;\"\n]| [a-z]|\Z)"
NETRC = r"machine \S{1,100}+\s{1,9}login \S{1,100}+\s{1,9}password " + _ARGUMENT
HTPASSWD = (
    r"htpasswd (?:-[a-z]{0,4}n[a-z]{0,4}|-[a-z]{0,4}b[a-z]{0,4} [^\s-]\S{0,200}+) \S{1,100}+ (?![>|&])"
    + _ARGUMENT
)
SECURE_STRING = r"""convertto-securestring (?:-string |-asplaintext )?(?=["'])""" + _ARGUMENT
AUTH_PAIR = r"""auth(?: ?= ?)?\([^\n,()]{1,100}+, ?(?=["'])""" + _ARGUMENT
GH_SECRET = r"secret set [^\n]{1,200}? (?:--body|-b)[ =]" + _ARGUMENT
FOREIGN_VARIABLE = (
    r"_(?:senha|contrasena|clave|passwort|kennwort|wachtwoord|mdp|haslo|parola)=(\w{4,200}+)(?!\S)"
)
SEED_PHRASE = (
    r"(?:mnemonic|(?:seed|recovery)[ _]phrase)(?: is)?\W{1,9}"
    r"((?:(?!(?:the|and|are|for|that|with|you)\b)[a-z]{3,8}\b ?){12,24}(?<! ))"
)
PIPED_PASSWORD = (
    r"echo (?:-n )?([\"']?)([^\n\"'|]{1,200}?)\1 ?\| ?"
    r"(?:sudo -s\b|(?:sudo )?chpasswd|[^\n|]{0,200}?--(?:password-stdin|with-token))"
)
