"""Writes an OpenCode 1.x database as OpenCode does, with the schema of the real one in the fixtures."""

import itertools
import json
import sqlite3
import tarfile
from contextlib import closing
from functools import cache
from pathlib import Path

from .home import ROOT

MARCH_2026 = 1_773_000_000_000


@cache
def _schema():
    with tarfile.open(ROOT / "fixtures/stores/v1.19.5.tar.gz") as archive:
        image = bytearray(archive.extractfile("v1.19.5/opencode.db").read())
    image[18:20] = b"\1\1"  # A database in memory cannot be in WAL mode.
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(bytes(image))
        return ";".join(
            sql for (sql,) in database.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
        )


def text(words, **flags):
    return {"type": "text", "text": words, **flags}


def tool(name, **given):
    return {
        "type": "tool",
        "tool": name,
        "state": {"status": "completed", "input": given, "output": "tooloutput"},
    }


class Store:
    """`clock` is the time of the next write, and may be set."""

    def __init__(self, folder, name="opencode.db", clock=MARCH_2026):
        self.file = Path(folder, name)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        is_new = not self.file.exists()
        self.db = sqlite3.connect(self.file, isolation_level=None, timeout=0, check_same_thread=False)
        self.db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA foreign_keys=ON")
        if is_new:
            self.db.executescript(f"BEGIN; {_schema()}; COMMIT")
        self.clock = clock
        self._serial = itertools.count()

    def close(self):
        self.db.close()

    def tick(self):
        self.clock += 1000
        return self.clock

    def new_id(self, prefix):
        return f"{prefix}_{self.clock % 2**36:09x}{next(self._serial):07x}"

    def insert(self, table, **row):
        self.db.execute(
            f"INSERT INTO {table} ({','.join(row)}) VALUES ({','.join('?' * len(row))})", [*row.values()]
        )

    def event(self, session, **columns):
        """Count a write, and set columns of the session."""
        self.db.execute(
            "INSERT INTO event_sequence (aggregate_id, seq) VALUES (?, 0) ON CONFLICT DO UPDATE SET seq = seq + 1",
            [session],
        )
        for name, value in columns.items():
            self.db.execute(f"UPDATE session SET {name} = ? WHERE id = ?", [value, session])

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
            "session", id=session, project_id=project, parent_id=parent, slug="s", directory=str(directory),
            title=title, version="1.19.5", time_created=now, time_updated=now,
        )  # fmt: skip
        self.event(session)
        return session

    def add_rows(self, session, info, parts):
        message, time = self.new_id("msg"), info["time"]["created"]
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
        self.event(session, time_updated=now)
        return message

    def turn(self, session, prompt, *reply):
        """A prompt first makes a pending undo final. Returns the id of the user's message."""
        (revert,) = self.db.execute("SELECT revert FROM session WHERE id = ?", [session]).fetchone()
        if revert:
            messages = self.messages(session)
            for message in messages[messages.index(json.loads(revert)["messageID"]) :]:
                self.delete_message(session, message)
            self.event(session, revert=None)
        message = self.message(session, "user", prompt)
        self.message(session, "assistant", *reply)
        return message

    def talk(self, prompt, reply, **session):
        session = self.session(**session)
        self.turn(session, prompt, reply)
        return session

    def messages(self, session, role=None):
        rows = self.db.execute(
            "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", [session]
        )
        return [message for message, data in rows if role in (None, json.loads(data)["role"])]

    def undo(self, session, message, **where):
        self.event(session, revert=json.dumps({"messageID": message, **where}), time_updated=self.tick())

    def redo(self, session):
        self.event(session, revert=None, time_updated=self.tick())

    def edit(self, session, message, words):
        self.db.execute(
            "UPDATE part SET data = ?, time_updated = ? WHERE message_id = ? AND json_extract(data, '$.type') = 'text'",
            [json.dumps(text(words)), self.tick(), message],
        )
        self.event(session)

    def delete_message(self, session, message):
        self.db.execute("DELETE FROM message WHERE id = ?", [message])
        self.event(session)

    def move(self, session, directory):
        project = self.project(f"id-of-{directory}", directory)
        self.event(session, directory=directory, project_id=project, time_updated=self.tick())

    def fork(self, session):
        query = "SELECT title, directory, project_id FROM session WHERE id = ?"
        title, directory, project = self.db.execute(query, [session]).fetchone()
        fork = self.session(f"{title} (fork #1)", directory, project)
        for message in self.messages(session):
            (info,) = self.db.execute("SELECT data FROM message WHERE id = ?", [message]).fetchone()
            parts = self.db.execute(
                "SELECT data FROM part WHERE message_id = ? ORDER BY id", [message]
            ).fetchall()
            self.add_rows(fork, json.loads(info), [json.loads(part) for (part,) in parts])
        return fork

    def delete(self, session):
        self.db.execute("DELETE FROM session WHERE id = ?", [session])
        self.db.execute("DELETE FROM event_sequence WHERE aggregate_id = ?", [session])
