"""OpenCode's tables, with the columns that we know. A release may lack some. Credentials are in other tables."""

import sqlalchemy as sa


def _table(name: str, *columns: str) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


_SESSION = (
    *("id", "project_id", "workspace_id", "parent_id", "slug", "directory", "path", "title", "version"),
    *("share_url", "summary_additions", "summary_deletions", "summary_files", "summary_diffs", "metadata"),
    *("cost", "tokens_input", "tokens_output", "tokens_reasoning", "tokens_cache_read", "tokens_cache_write"),
    *("revert", "permission", "agent", "model"),
    *("time_created", "time_updated", "time_compacting", "time_archived"),
)
_CONTENT = ("id", "session_id", "time_created", "time_updated", "data")

session = _table("session", *_SESSION)
message = _table("message", *_CONTENT)
part = _table("part", *_CONTENT, "message_id")

session_v2 = _table(
    "session_v2",
    *_SESSION,
    *("fork_session_id", "fork_boundary", "idle_outcome", "resume_attempts"),
    *("time_busy", "time_idle", "time_viewed", "time_suspended"),
)
session_message = _table("session_message", *_CONTENT, "type", "seq")
session_part = _table("session_part", *_CONTENT, "message_id", "ordinal", "type", "call_id")

project = _table("project", "id", "worktree", "vcs")
event_sequence = _table("event_sequence", "aggregate_id", "seq")
event = _table("event", "aggregate_id", "seq", "type", "data")
kv = _table("kv", "key", "time_created")

# The columns without which a table is of no use to us.
NEEDED = {
    session: {"id", "time_created", "time_updated"},
    session_v2: {"id", "time_created", "time_updated"},
    message: {*_CONTENT},
    part: {"id", "session_id", "message_id", "data"},
    session_message: {"id", "session_id", "time_created", "type", "data"},
    session_part: {"session_id", "message_id", "ordinal", "data"},
    **{table: {*table.c.keys()} for table in (project, event_sequence, event, kv)},
}
