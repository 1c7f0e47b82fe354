"""A run's report in words."""

from ..support.text import counted
from .request import Report


def _listed(counts: dict[str, int], pattern: str) -> str:
    ordered = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return ", ".join(pattern.format(name=name, number=number) for name, number in ordered)


def reasons(counts: dict[str, int]) -> str:
    return _listed(counts, "{number:,} {name}")


def summary(report: Report, *, export_only: bool = False) -> list[str]:
    if export_only:
        lines = [
            f"{'Would write' if report.dry_run else 'Wrote'} {counted(report.transcripts_written, 'transcript')}."
        ]
    elif report.conversations or report.drawers_written:
        filed = f"{counted(report.conversations, 'conversation')}, {counted(report.drawers_written, 'new drawer')}"
        lines = [f"{'Would file' if report.dry_run else 'Filed'} {filed}:"]
        width = max(map(len, report.wings))
        lines += [
            f"  {wing:<{width}}  {counted(count.conversations, 'conversation')}, {counted(count.drawers, 'drawer')}"
            for wing, count in sorted(report.wings.items(), key=lambda item: -item[1].drawers)
        ]
    elif report.route == "coalesced":
        lines = ["Another sync is running, and will take up what has changed."]
    else:
        lines = [] if report.pending or report.drawers_removed else ["Nothing new to file."]
    if report.drawers_removed:
        lines.append(
            f"{'Would remove' if report.dry_run else 'Removed'} {counted(report.drawers_removed, 'drawer')}."
        )
    if report.pending:
        lines.append(f"Pending: {counted(report.pending, 'conversation')}.")
    if report.left_out:
        lines.append(f"Conversations left out: {reasons(report.left_out)}.")
    if report.parts_left_out:
        lines.append(f"Parts left out: {_listed(report.parts_left_out, '{name} ({number:,})')}.")
    if report.masked:
        lines.append(f"Secrets masked: {_listed(report.masked, '{name} ({number:,})')}.")
    return lines + report.notes
