"""How a later process, such as the timer's or the plugin's, runs us with today's settings."""

import os
import re
import sys
from pathlib import Path

# Patterns are compiled on use, since every command imports this module.
_SETTING = (
    r"MEMPAL(ACE)?_\w+|XDG_(CONFIG|DATA|STATE|CACHE)_HOME|WIN_PD_OVERRIDE_LOCAL_APPDATA"
    r"|OPENCODE_(DB|DISABLE_CHANNEL_DB)"
)
# What PostgreSQL's client, the model download and an HTTP embedder read.
_CONNECTION = r"PG[A-Z]+|HF_\w+|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
# MemPalace's hooks set this for one child, which deletes the file that it names.
_FOR_ONE_PROCESS = "MEMPALACE_MINE_PID_FILE"

_PATH_NAME = r".*(_(HOME|DIR|PATH|ROOT|FILE|BUNDLE|PALACE)|PGPASSFILE|PGSERVICEFILE)"
_SECRET_NAME = r"(?i)KEY|TOKEN|SECRET|PASSW|CREDENTIAL|REDACT_(ALLOW|PATTERNS)"
_ADDRESS_NAME = r".*_(URL|URI|DSN)"
# A user name alone is no secret to PostgreSQL. Elsewhere it may be a token, and so may a query.
_SECRET_ADDRESS = r"(?is)^(?!postgres(ql)?://[^:@]*@[^@]*$).*@|\?|password"


def own_command() -> list[str]:
    """Runs this installation from any folder. Resolving the symlink would leave the virtual environment."""
    return [os.path.abspath(sys.executable), "-P", "-m", __package__.partition(".")[0]]


def without_console(python: str) -> str:
    """python.exe would open a window on every run."""
    windowless = os.path.join(os.path.dirname(python), "pythonw.exe")
    return windowless if os.path.isfile(windowless) else python


def xdg_config_home() -> Path:
    """MemPalace and OpenCode keep their settings here on every platform, unlike platformdirs."""
    named = os.path.expanduser(os.environ.get("XDG_CONFIG_HOME", ""))
    return Path(named) if os.path.isabs(named) else Path.home() / ".config"


def carried_environment() -> dict[str, str]:
    """The settings in force that lead to the same palace, store and folders. Safe to write anywhere."""
    return {
        name: value
        for name, value in whole_environment().items()
        if re.fullmatch(_SETTING, name) and not _may_be_secret(name, value)
    }


def whole_environment() -> dict[str, str]:
    """`carried_environment` plus credentials and connection settings. Only for a private file."""
    return {
        name: os.path.abspath(os.path.expanduser(value)) if re.fullmatch(_PATH_NAME, name) else value
        for name, value in sorted(os.environ.items())
        if is_setting(name) and value.strip() and not _is_ignored(name, value)
    }


def is_setting(name: str) -> bool:
    return name != _FOR_ONE_PROCESS and bool(re.fullmatch(_SETTING, name) or re.fullmatch(_CONNECTION, name))


def _is_ignored(name: str, value: str) -> bool:
    """A relative XDG folder is void by the specification. Made absolute, it would come into force."""
    return name.startswith("XDG_") and not os.path.isabs(os.path.expanduser(value))


def _may_be_secret(name: str, value: str) -> bool:
    return bool(
        re.search(_SECRET_NAME, name)
        or (re.fullmatch(_ADDRESS_NAME, name) and re.search(_SECRET_ADDRESS, value))
    )
