"""The small rotating log. It holds counts, ids and errors, never conversation text."""

import logging
import os
from logging.handlers import RotatingFileHandler

from ..support.atomic import lock
from ..support.locations import Places
from ..support.text import printable
from .request import Report


def log_run(places: Places, report: Report) -> None:
    summary = (
        f"exit {report.exit_code.value} ({report.route}) for {places.palace}: {report.conversations} conversations, "
        f"{report.drawers_written} drawers written, {report.drawers_removed} removed, {report.pending} pending"
    )
    with lock(places.log.with_suffix(".lock")):
        handler = RotatingFileHandler(places.log, maxBytes=256_000, backupCount=2, encoding="utf-8")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        for level, line in [("INFO", summary), *(("ERROR", error) for error in report.errors[:20])]:
            handler.handle(
                logging.makeLogRecord({"levelname": level, "msg": printable(" ".join(line.split()))})
            )
        handler.close()
        os.chmod(places.log, 0o600)
