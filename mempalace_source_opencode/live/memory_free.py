"""Tells whether a run was started without memory."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from ..model import Header
from ..support.path_matching import canonical

# Not of the form MEMPALACE_…, which `setup` and the timer would record.
VARIABLE = "NO_MEMPALACE"

_RESUMES = re.compile(r"-[a-z]*[cs]|--(continue|session|fork|wizard)")
# A process's start is reckoned from the time of booting, which is not exact.
_SLACK_SECONDS = 60


def is_memory_free(directory: str, program: str, conversation: Callable[[], Header | None]) -> bool:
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
                is_here = canonical(directory) in map(canonical, filter(os.path.isdir, folders))
                if is_window and is_here and may_be_using(words, process.create_time(), conversation()):
                    return True
    return False


def may_be_using(words: list[str], started: float, conversation: Header | None) -> bool:
    """An interactive window can switch to any conversation, but a plain `opencode run` begins its own."""
    begins_its_own = words[:1] == ["run"] and not any(map(_RESUMES.match, words))
    return not (begins_its_own and conversation and conversation.created < (started - _SLACK_SECONDS) * 1000)
