"""Drives a real OpenCode, of either generation, in a scratch home against the scripted model."""

import base64
import json
import os
import platform
import re
import secrets
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

from .home import ROOT, WINDOWS
from .model import Reply
from .processes import until

PROCESSOR = "x64" if platform.machine() in ("x86_64", "AMD64") else "arm64"
MACHINE = f"{'windows' if WINDOWS else sys.platform}-{PROCESSOR}"
PACKAGES = Path(os.environ.get("TEST_NODE_MODULES") or ROOT / "node_modules")
PROGRAM = "bin/opencode.exe" if WINDOWS else "bin/opencode"
BINARIES = {
    "1.19.5": PACKAGES / f"opencode-{MACHINE}" / PROGRAM,
    "2.2.5": PACKAGES / f"@opencode/cli-{MACHINE}" / PROGRAM,
}
NETWORK_USES = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE", "FREE_MODELS")
MODEL = {"providerID": "scripted", "modelID": "coder"}


class OpenCode:
    def __init__(self, version, home, model, binary=None):
        self.binary = Path(binary or BINARIES[version])
        assert self.binary.exists(), f"OpenCode {version} is missing. Run: npm install --no-package-lock"
        self.is_2 = version.startswith("2.")
        self.home, self.model = home, model
        self.config_folder = home.path / ".config/opencode"
        self.password = secrets.token_hex()
        self.env = {
            **{f"OPENCODE_DISABLE_{use}": "1" for use in NETWORK_USES},
            **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), model.url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
            "npm_config_offline": "true",
            "npm_config_registry": f"{model.url}/npm/",
        }
        self.configure()
        # OpenCode 1 installs this package before it loads any plugin, unless it seems to be there.
        installed = {"dependencies": {"@opencode-ai/plugin": version}}
        (self.config_folder / "node_modules").mkdir(exist_ok=True)
        (self.config_folder / "package.json").write_text(json.dumps(installed))
        (self.config_folder / "package-lock.json").write_text(json.dumps({"packages": {"": installed}}))

    def configure(self, **extra):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "unused"},
            "models": {"coder": {"tool_call": True, "limit": {"context": 200_000, "output": 8000}}},
        }
        config = {
            **dict.fromkeys(("model", "small_model"), "scripted/coder"),
            **dict.fromkeys(("autoupdate", "lsp", "formatter", "snapshot"), False),
            "share": "disabled",
            "provider": {"scripted": provider},
            "enabled_providers": ["scripted"],
            "permission": {"*": "allow"},
        }
        self.config_folder.mkdir(parents=True, exist_ok=True)
        (self.config_folder / "opencode.json").write_text(json.dumps(config | extra, indent=2))

    def start(self, project, *arguments, env=None):
        """Returns the process and a function for its output. A pipe would be held open by its children."""
        descriptor, log = tempfile.mkstemp(dir=self.home.path, suffix=".log")
        with open(descriptor, "w") as output:
            process = subprocess.Popen(
                [self.binary, *arguments],
                cwd=project,
                env={**self.home.env, **self.env, "PWD": str(project), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return process, lambda: Path(log).read_text("utf-8", "replace")

    def run(self, project, prompt, answer="Noted.", flags=(), env=None, standalone=True):
        """`opencode run`, to its end. Returns what it printed."""
        self.model.replies.append(Reply(answer))
        process, output = self.start(
            project, "run", *["--standalone"] * (self.is_2 and standalone), *flags, prompt, env=env
        )
        assert process.wait(120) == 0, output()
        assert answer in output()
        return output()

    def serve(self, project, env=None):
        return Server(self, project, env)


class Server:
    """`opencode serve`, which is what a window talks to."""

    def __init__(self, opencode, project, env=None):
        self.model, self.is_2, self.project = opencode.model, opencode.is_2, str(project)
        address = ("--hostname", "127.0.0.1", "--port", "0")
        password = {"OPENCODE_SERVER_PASSWORD": opencode.password}
        self.process, self.output = opencode.start(project, "serve", *address, env=password | (env or {}))
        self.url = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", self.output()))[0] + "/api" * self.is_2
        self.headers = {
            "authorization": "Basic " + base64.b64encode(f"opencode:{opencode.password}".encode()).decode(),
            "content-type": "application/json",
            "x-opencode-directory": urllib.parse.quote(self.project),
        }

    def call(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, self.headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=90) as answer:
            found = json.loads(answer.read() or "null")
        return found.get("data", found) if self.is_2 and isinstance(found, dict) else found

    def new_session(self):
        location = {"location": {"directory": self.project}} if self.is_2 else {}
        return self.call("POST", "/session", location)["id"]

    def say(self, session, prompt, *replies):
        """Returns the first request that the model was sent for this prompt."""
        if self.is_2:
            return self._turn(session, "prompt", {"text": prompt}, replies)
        return self._turn(session, "prompt_async", {"parts": [{"type": "text", "text": prompt}]}, replies)

    def command(self, session, name, arguments="", *replies):
        body = {"name": name, "text": arguments} if self.is_2 else {"command": name, "arguments": arguments}
        return self._turn(session, "command", body, replies)

    def control(self, session, name, arguments=""):
        """One of the commands that need no model. Returns what the person is shown."""
        if self.is_2:
            self.call("POST", f"/session/{session}/command", {"name": name, "text": arguments})
        else:
            self.command(session, name, arguments)
        return self.notices(session)[-1]

    def notices(self, session):
        """What a window shows and the model is not sent, oldest first."""
        messages = self.call("GET", f"/session/{session}/message")
        if not self.is_2:
            return [part["text"] for message in messages for part in message["parts"] if part.get("ignored")]
        waiting = [item["payload"] for item in self.call("GET", f"/session/{session}/inbox")]
        messages.sort(key=lambda message: message["time"]["created"])
        return [message["description"] for message in messages + waiting if message.get("description")]

    def _turn(self, session, route, body, replies):
        replies = [Reply(reply) if isinstance(reply, str) else reply for reply in replies or ["Noted."]]
        before = len(self.model.steps)
        self.model.replies += replies
        self.call("POST", f"/session/{session}/{route}", body)
        until(lambda: len(self.model.steps) >= before + len(replies), every=0.01)
        if not replies[-1].stalls:
            self.wait(session)
        return self.model.steps[before]

    def wait(self, session):
        if self.is_2:
            self.call("POST", f"/experimental/session/{session}/wait")
        else:
            until(lambda: session not in self.call("GET", "/session/status"), every=0.02)

    def abort(self, session):
        self.call("POST", f"/session/{session}/{'interrupt' if self.is_2 else 'abort'}")
        self.wait(session)

    def compact(self, session):
        route, body = ("compact", {}) if self.is_2 else ("summarize", MODEL)
        self.call("POST", f"/session/{session}/{route}", body)
        self.wait(session)

    def undo(self, session):
        messages = [
            message.get("info", message) for message in self.call("GET", f"/session/{session}/message")
        ]
        prompts = [message for message in messages if message.get("role", message.get("type")) == "user"]
        last = max(prompts, key=lambda message: message["time"]["created"])
        self.call("POST", f"/session/{session}/revert{'/stage' * self.is_2}", {"messageID": last["id"]})

    def delete(self, session):
        self.call("DELETE", f"/session/{session}")

    def stop(self):
        self.process.terminate()
        self.process.wait(60)
