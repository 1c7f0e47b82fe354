"""Turns whatever went wrong in the worker into one line for the user."""

import logging

from ...errors import Failure
from ...support.text import printable, shorten
from .client import RUN_DOCTOR

NO_PALACE = "There is no palace at {}. Run `mempalace-opencode setup` to create it."


def one_line(problem: str) -> str:
    return printable(shorten(problem, 600))


def explain(error: Exception) -> str:
    if isinstance(error, Failure):
        return one_line(str(error))
    logging.error("Unexpected failure", exc_info=error)
    return one_line(f"{type(error).__name__}: {shorten(str(error), 200).rstrip('.')}. {RUN_DOCTOR}")
