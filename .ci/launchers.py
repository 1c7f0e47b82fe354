"""Writes the commands' launchers, which an installer on another system cannot do for this one."""

import sysconfig
from importlib.metadata import entry_points

from distlib.scripts import ScriptMaker

maker = ScriptMaker(None, sysconfig.get_path("scripts"))
maker.clobber, maker.variants = True, {""}
for command in entry_points(group="console_scripts"):
    if command.name.startswith("mempalace"):
        maker.make(f"{command.name} = {command.value}")
