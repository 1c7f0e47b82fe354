"""Loads our own plugins and the installed ones."""

from functools import cache
from importlib import import_module

import pluggy

from . import hookspecs
from .errors import Failure

_BUILT_IN = ("stores.database", "stores.trees", "stores.exports", "palace.wings")


@cache
def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hookspecs.NAME)
    manager.add_hookspecs(hookspecs)
    for name in _BUILT_IN:
        manager.register(import_module(f"{__package__}.{name}"))
    try:
        manager.load_setuptools_entrypoints(hookspecs.NAME)
    except Exception as error:
        # Going on without it could file what it was meant to keep out.
        raise Failure(f"A {hookspecs.NAME} plugin does not load: {error!r}. Mend or uninstall it.") from error
    return manager


def hooks() -> pluggy.HookRelay:
    return _manager().hook


def installed() -> list[str]:
    return sorted(f"{dist.project_name} {dist.version}" for _, dist in _manager().list_plugin_distinfo())
