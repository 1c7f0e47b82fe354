"""Tells whether a run was started without memory."""

import os
from contextlib import suppress

from ..support.path_matching import canonical

# Not of the form MEMPALACE_…, which `setup` and the timer would record.
VARIABLE = "NO_MEMPALACE"


def is_memory_free(directory: str, program: str) -> bool:
    """OpenCode 2's shared service gives a plugin none of a window's variables, so we look for the window."""
    if not program:
        return bool(os.environ.get(VARIABLE))
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if canonical(process.exe()) == canonical(program) and process.environ().get(VARIABLE):
                words = process.cmdline()[1:]
                folders = (os.path.join(process.cwd(), word) for word in ("", *words))
                is_window = not {"serve", "--standalone"} & set(words)
                if is_window and canonical(directory) in map(canonical, filter(os.path.isdir, folders)):
                    return True
    return False
