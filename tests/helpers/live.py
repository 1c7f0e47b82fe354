"""Plays the plugin's and the MCP client's part against the real relays and worker."""

import itertools
import json
import subprocess
import time

from mempalace_source_opencode.live.ipc.installation import Installation

from .processes import processes_of, until


class Relay:
    def __init__(self, live, role, env=None, folder=None):
        self.process = subprocess.Popen(
            live.installation.command("relay", role),
            env={**live.home.env, **(env or {})},
            cwd=folder or live.home.path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._ids = itertools.count(1)

    def send(self, **message):
        print(json.dumps({"id": next(self._ids), **message}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate(timeout=60)


class Window(Relay):
    """What the plugin sends."""

    def capture(self, session, **more):
        return self.send(ask="capture", session=session, **more)

    def file(self, session):
        answer = self.capture(session, wait=True)
        assert "up to date" in answer.get("text", ""), answer

    def control(self, session, name, argument=""):
        return self.send(ask="control", session=session, name=f"mempalace-{name}", argument=argument)

    def call(self, session, directory, tool, /, servers=None, **arguments):
        """What the agent gets from one of our tools."""
        place = {"session": session, "directory": str(directory), "servers": servers or {}}
        answer = self.send(ask="call", tool=f"mempalace_{tool}", arguments=arguments, **place)
        return answer.get("text") or f"Error: {answer['problem']}"

    def recall(self, session, directory, prompt="", **more):
        more = {"message": f"msg_{time.time_ns()}", "deadline": time.time() * 1000 + 600_000, **more}
        return self.send(ask="recall", session=session, directory=str(directory), prompt=prompt, **more)


class Agent(Relay):
    """What an MCP client sends."""

    def request(self, tool, **arguments):
        call = {"name": f"mempalace_{tool}", "arguments": arguments}
        return self.send(jsonrpc="2.0", method="tools/call", params=call)

    def call(self, tool, **arguments):
        response = self.request(tool, **arguments)
        assert "result" in response, response
        return json.loads(response["result"]["content"][-1]["text"])

    def texts(self):
        """The start of every drawer."""
        return [drawer["content_preview"] for drawer in self.call("list_drawers", limit=100)["drawers"]]

    def has(self, words):
        return any(words in text for text in self.texts())


class Live:
    def __init__(self, home):
        self.home = home
        self.plugin = home.path / ".config/opencode/plugins/mempalace-source-opencode.js"

    def set_up(self, *flags, **options):
        return self.home.cli("setup", "--yes", "--no-schedule", *flags, **options)

    @property
    def installation(self):
        return Installation.load(self.home.data / "plugin.json")

    def project(self, name="shop"):
        folder = self.home.path / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def window(self, **options):
        return Window(self, "plugin", **options)

    def agent(self, **options):
        return Agent(self, "mcp", **options)

    def worker(self):
        """The one that serves, once any that lost the race has gone."""
        return until(lambda: len(found := processes_of(self.home, "worker")) == 1 and found[0])

    def transcripts(self):
        return "\n".join(file.read_text("utf-8") for file in self.home.transcripts.rglob("*.md"))
