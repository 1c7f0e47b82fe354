"""How a later process, such as the timer's or the plugin's, runs us with today's settings."""

import os
import re
import sys
from pathlib import Path

_SETTING = re.compile(
    r"MEMPAL(ACE)?_\w+|XDG_(CONFIG|DATA|STATE|CACHE)_HOME|WIN_PD_OVERRIDE_LOCAL_APPDATA"
    r"|OPENCODE_(DB|DISABLE_CHANNEL_DB)"
)
# What PostgreSQL's client, the model download and an HTTP embedder read.
_CONNECTION = re.compile(
    r"PG[A-Z]+|HF_\w+|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
)
# MemPalace's hooks set this for one child, which deletes the file that it names.
_FOR_ONE_PROCESS = "MEMPALACE_MINE_PID_FILE"

_PATH_NAME = re.compile(r".*(_(HOME|DIR|PATH|ROOT|FILE|BUNDLE|PALACE)|PGPASSFILE|PGSERVICEFILE)")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|REDACT_(ALLOW|PATTERNS)", re.IGNORECASE)
_ADDRESS_NAME = re.compile(r".*_(URL|URI|DSN)")
# A user name alone is no secret to PostgreSQL. Elsewhere it may be a token, and so may a query.
_SECRET_ADDRESS = re.compile(r"^(?!postgres(ql)?://[^:@]*@[^@]*$).*@|\?|password", re.IGNORECASE | re.DOTALL)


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
        if _SETTING.fullmatch(name) and not _may_be_secret(name, value)
    }


def whole_environment() -> dict[str, str]:
    """`carried_environment` plus credentials and connection settings. Only for a private file."""
    return {
        name: os.path.abspath(os.path.expanduser(value)) if _PATH_NAME.fullmatch(name) else value
        for name, value in sorted(os.environ.items())
        if is_setting(name) and value.strip() and not _is_ignored(name, value)
    }


def is_setting(name: str) -> bool:
    return name != _FOR_ONE_PROCESS and bool(_SETTING.fullmatch(name) or _CONNECTION.fullmatch(name))


def _is_ignored(name: str, value: str) -> bool:
    """A relative XDG folder is void by the specification. Made absolute, it would come into force."""
    return name.startswith("XDG_") and not os.path.isabs(os.path.expanduser(value))


def _may_be_secret(name: str, value: str) -> bool:
    return bool(
        _SECRET_NAME.search(name) or (_ADDRESS_NAME.fullmatch(name) and _SECRET_ADDRESS.search(value))
    )
