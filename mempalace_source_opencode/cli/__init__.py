"""The `mempalace-opencode` command. Each subcommand is the `command` of the module of its name."""

from importlib import import_module
from typing import Any

import click

from .. import __version__
from ..errors import Exit, Failure
from ..support.process import prepare_streams
from .common import warn

COMMANDS = (
    "setup",
    "sync",
    "export",
    "status",
    "search",
    "sessions",
    "show",
    "recalled",
    "verify",
    "forget",
    "restore",
    "schedule",
    "doctor",
    "uninstall",
    "demo",
)


class _Commands(click.Group):
    """Imports only the command that runs, which keeps a sync with nothing to do quick."""

    def main(self, *args: Any, **options: Any) -> Any:
        prepare_streams()
        # On Windows, Click would turn `--title "Over*"` into the name of a file in the current folder.
        options["windows_expand_args"] = False
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when the reader has gone.
        except (Failure, OSError) as error:
            warn(f"mempalace-opencode: {error}")
            ctx.exit(error.exit_code if isinstance(error, Failure) else Exit.FAILED)
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(Exit.INTERRUPTED)


@click.group("mempalace-opencode", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Put your OpenCode conversations into MemPalace."""
