"""The hooks that a plugin can implement. docs/plugins.md has an example."""

from pathlib import Path

import pluggy

from .model import Exchange, Header, Layer
from .settings import Settings

NAME = "mempalace_opencode"

hookspec = pluggy.HookspecMarker(NAME)
hookimpl = pluggy.HookimplMarker(NAME)


@hookspec
def find_layers(path: Path) -> list[Layer] | None:
    """The layers that you can read in this file or folder, if any."""


@hookspec
def filter_exchange(exchange: Exchange, settings: Settings) -> None:
    """Change an exchange in place before it is written. It may have been through the filter before."""


@hookspec(firstresult=True)
def choose_wing(header: Header, settings: Settings) -> str | None:
    """The wing for a conversation, or None to leave it to the project's own."""
