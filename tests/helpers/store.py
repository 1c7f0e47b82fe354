"""Writes an OpenCode database as 1.x does, or as 2.x does, with the schemas of the real ones in the fixtures."""

import itertools
import json
import sqlite3
import tarfile
import uuid
from contextlib import closing
from functools import cache
from pathlib import Path

from .home import ROOT

MARCH_2026 = 1_773_000_000_000


@cache
def _schema(release="v1.19.5"):
    """The statements that make each table and its indexes."""
    with tarfile.open(ROOT / f"fixtures/stores/{release}.tar.gz") as archive:
        image = bytearray(archive.extractfile(f"{release}/opencode.db").read())
    image[18:20] = b"\1\1"  # A database in memory cannot be in WAL mode.
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(bytes(image))
        query = "SELECT tbl_name, group_concat(sql, ';') FROM sqlite_master WHERE sql NOT NULL GROUP BY 1"
        return dict(database.execute(query))


def text(words, **flags):
    return {"type": "text", "text": words, **flags}


def tool(name, output="tooloutput", exit=0, error=None, **given):
    outcome = {"error": error} if error else {"output": output, "metadata": {"exit": exit}}
    state = {"status": "error" if error else "completed", "input": given, **outcome}
    return {"type": "tool", "tool": name, "state": state}


def _in_2x(info, parts):
    """A message's `data`. Its `patch` parts are dropped, as many are by the real migration."""
    said = [p for p in parts if p["type"] == "text" and not (p.get("synthetic") or p.get("ignored"))]
    if info["role"] == "user":
        return {"time": info["time"], "text": "\n\n".join(part["text"] for part in said)}
    content = []
    for part in parts:
        if part["type"] == "tool":
            state = dict(part["state"])
            if "output" in state:
                state["content"] = [text(state.pop("output"))]
            if "error" in state:
                state["error"] = {"type": "tool.execution", "message": state["error"]}
            content.append({"type": "tool", "name": part["tool"], "state": state})
        elif part in said:
            content.append(part)
    return {"time": info["time"], "model": {"providerID": "mock", "id": "coder"}, "content": content}


class Store:
    """`clock` is the time of the next write, and may be set. Without `log`, the `event` table stays empty."""

    def __init__(self, folder, name="opencode.db", clock=MARCH_2026, log=True):
        self.file = Path(folder, name)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        is_new = not self.file.exists()
        self.db = sqlite3.connect(self.file, isolation_level=None, timeout=0, check_same_thread=False)
        self.db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA foreign_keys=ON")
        if is_new:
            self.db.executescript(f"BEGIN; {';'.join(_schema().values())}; COMMIT")
        self.log = log
        self._find_generation()
        self.clock = clock
        self._serial = itertools.count()

    def _find_generation(self):
        self.is_2 = bool(self.db.execute("SELECT 1 FROM sqlite_master WHERE name = 'session_v2'").fetchone())
        self._sessions, self._messages = (
            ("session_v2", "session_message") if self.is_2 else ("session", "message")
        )

    def close(self):
        self.db.close()

    def backup(self):
        with closing(sqlite3.connect(":memory:")) as copy:
            self.db.backup(copy)
            image = bytearray(copy.serialize())
        image[18:20] = b"\1\1"
        return bytes(image)

    def restore(self, backup):
        """In place. The clock runs on."""
        with closing(sqlite3.connect(":memory:")) as copy:
            copy.deserialize(backup)
            copy.backup(self.db)
        self._find_generation()

    def migrate(self):
        """As 2.x's first start does: the old rows stay, and pending undos are cleared in the copies."""
        tables = ";".join(
            _schema("v2.2.5")[name] for name in ("session_v2", "session_message", "session_part", "kv")
        )
        self.db.executescript(f"DROP TABLE session_message; {tables}; DELETE FROM event")
        shared = "id, project_id, parent_id, slug, directory, title, version, time_created, time_updated"
        self.db.execute(f"INSERT INTO session_v2 ({shared}) SELECT {shared} FROM session")
        contents = {
            session: self._contents(session) for (session,) in self.db.execute("SELECT id FROM session")
        }
        self._find_generation()
        self.db.execute("DELETE FROM event_sequence")
        for session, messages in contents.items():
            for message, info, parts in messages:
                self._add_2x(session, message, info["role"], _in_2x(info, parts))
        now = self.tick()
        self.insert(
            "kv", key="migration.v1-v2", value='{"phase":"completed"}', time_created=now, time_updated=now
        )

    def tick(self):
        self.clock += 1000
        return self.clock

    def new_id(self, prefix):
        return f"{prefix}_{self.clock % 2**36:09x}{next(self._serial):07x}"

    def insert(self, table, **row):
        self.db.execute(
            f"INSERT INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})", [*row.values()]
        )

    def event(self, session, kind="session.updated", data=None, **columns):
        """Count a write, and set columns of the session. Returns the count."""
        ((count,),) = self.db.execute(
            "INSERT INTO event_sequence (aggregate_id, seq) VALUES (?, 0) "
            "ON CONFLICT DO UPDATE SET seq = seq + 1 RETURNING seq",
            [session],
        )
        if self.log and not self.is_2:
            row = {"aggregate_id": session, "seq": count, "type": f"{kind}.1", "data": json.dumps(data or {})}
            self.insert("event", id=f"evt_{uuid.uuid4().hex}", **row)
        for name, value in columns.items():
            self.db.execute(f"UPDATE {self._sessions} SET {name} = ? WHERE id = ?", [value, session])
        return count

    def project(self, project, worktree):
        self.db.execute(
            "INSERT OR IGNORE INTO project (id, worktree, vcs, time_created, time_updated, sandboxes) "
            "VALUES (?, ?, ?, 0, 0, '[]')",
            [project, *(("/", None) if project == "global" else (worktree, "git"))],
        )
        return project

    def session(self, title="A talk", directory="/work/shop-api", project=None, parent=None, id=None):
        now = self.tick()
        session = id or self.new_id("ses")
        project = self.project(project or f"id-of-{directory}", str(directory))
        self.insert(
            self._sessions, id=session, project_id=project, parent_id=parent, slug="s", directory=str(directory),
            title=title, version="1.19.5", time_created=now, time_updated=now,
        )  # fmt: skip
        self.event(session, "session.created")
        return session

    def _add_2x(self, session, message, kind, data):
        time = data["time"]["created"]
        row = {"type": kind, "seq": self.event(session), "time_created": time, "time_updated": time}
        self.insert("session_message", id=message, session_id=session, data=json.dumps(data), **row)

    def add_rows(self, session, info, parts):
        message, time = self.new_id("msg"), info["time"]["created"]
        if self.is_2:
            self._add_2x(session, message, info["role"], _in_2x(info, parts))
            return message
        common = {"session_id": session, "time_created": time, "time_updated": time}
        self.insert("message", id=message, data=json.dumps(info), **common)
        for part in parts:
            self.insert("part", id=self.new_id("prt"), message_id=message, data=json.dumps(part), **common)
        return message

    def message(self, session, role, *parts, finished=True, **extra):
        now = self.tick()
        info = {"role": role, "time": {"created": now}, **extra}
        if role == "assistant":
            info |= {"providerID": "mock", "modelID": "coder"}
            info["time"] |= {"completed": now} if finished else {}
        message = self.add_rows(session, info, [text(p) if isinstance(p, str) else p for p in parts])
        self._written(session, message, now, time_updated=now)
        return message

    def _written(self, session, message, time, **columns):
        self.event(
            session, "message.updated", {"info": {"id": message, "time": {"created": time}}}, **columns
        )

    def turn(self, session, prompt, *reply):
        """A prompt first makes a pending undo final. Returns the id of the user's message."""
        (revert,) = self.db.execute(f"SELECT revert FROM {self._sessions} WHERE id = ?", [session]).fetchone()
        if revert:
            messages = self.messages(session)
            for message in messages[messages.index(json.loads(revert)["messageID"]) :]:
                self.delete_message(session, message)
            self.event(session, revert=None)
        if self.is_2:  # The prompt is queued and the run starts.
            self.event(session)
            self.event(session)
        message = self.message(session, "user", prompt)
        self.message(session, "assistant", *reply)
        return message

    def talk(self, prompt, reply, **session):
        session = self.session(**session)
        self.turn(session, prompt, reply)
        return session

    def messages(self, session, role=None):
        kind, order = ("type", "seq") if self.is_2 else ("json_extract(data, '$.role')", "time_created, id")
        query = f"SELECT id, {kind} FROM {self._messages} WHERE session_id = ? ORDER BY {order}"
        return [message for message, found in self.db.execute(query, [session]) if role in (None, found)]

    def _contents(self, session):
        """Each 1.x message's id, data and parts."""
        messages = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        parts = "SELECT data FROM part WHERE message_id = ? ORDER BY id"
        return [
            (message, json.loads(info), [json.loads(part) for (part,) in self.db.execute(parts, [message])])
            for message, info in self.db.execute(messages, [session]).fetchall()
        ]

    def undo(self, session, message, **where):
        self.event(session, revert=json.dumps({"messageID": message, **where}), time_updated=self.tick())

    def redo(self, session):
        self.event(session, revert=None, time_updated=self.tick())

    def edit(self, session, message, words):
        assert not self.is_2, "2.x cannot edit a message"
        self.db.execute(
            "UPDATE part SET data = ?, time_updated = ? WHERE message_id = ? AND json_extract(data, '$.type') = 'text'",
            [json.dumps(text(words)), self.tick(), message],
        )
        self.event(session)

    def delete_message(self, session, message):
        """2.x removes messages only for an undo, and counts that once."""
        self.db.execute(f"DELETE FROM {self._messages} WHERE id = ?", [message])
        if not self.is_2:
            self.event(session, "message.removed", {"messageID": message})

    def move(self, session, directory):
        project = self.project(f"id-of-{directory}", directory)
        self.event(session, directory=directory, project_id=project, time_updated=self.tick())

    def fork(self, session):
        query = f"SELECT title, directory, project_id FROM {self._sessions} WHERE id = ?"
        title, directory, project = self.db.execute(query, [session]).fetchone()
        fork = self.session(f"{title} (fork #1)", directory, project)
        if self.is_2:
            query = "SELECT type, data FROM session_message WHERE session_id = ? ORDER BY seq"
            for kind, data in self.db.execute(query, [session]).fetchall():
                self._add_2x(fork, self.new_id("msg"), kind, json.loads(data))
        else:
            for _, info, parts in self._contents(session):
                self._written(fork, self.add_rows(fork, info, parts), info["time"]["created"])
        return fork

    def delete(self, session):
        self.db.execute(f"DELETE FROM {self._sessions} WHERE id = ?", [session])
        self.db.execute("DELETE FROM event_sequence WHERE aggregate_id = ?", [session])
