"""A dry run's filing: the real cut, compared with the state in place of the palace."""

from collections import Counter
from collections.abc import Iterator

from ..palace.metadata import Row
from ..palace.reconcile import reconcile
from .backlog import Backlog
from .context import Context
from .request import WingCount


def rehearse(context: Context, backlog: Backlog, session_ids: list[str]) -> Iterator[list[Row]]:
    report = context.report
    holders = Counter(drawer_id for filed in context.state.now.filed.values() for drawer_id in filed.drawers)
    for group in backlog.groups(session_ids):
        for job in backlog.jobs(group):
            filed = set(backlog.filed(job.session_id).drawers)
            rows = [row for row in reconcile([job], {}).add if row.id not in holders]
            holders.update(drawer.id for drawer in job.drawers if drawer.id not in filed)
            holders.subtract(stale := filed.difference(job.wanted))
            report.drawers_removed += sum(not holders[drawer_id] for drawer_id in stale)
            report.drawers_written += len(rows)
            if job.wanted:
                count = report.wings.setdefault(job.wing, WingCount())
                report.conversations += 1
                count.conversations += 1
                count.drawers += len(rows)
            yield rows
