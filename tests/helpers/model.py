"""A scripted model that speaks OpenAI's chat protocol on loopback and keeps what it is sent."""

import json
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TITLE = "A scripted title"
SUMMARY = "## Objective\n- Carry on.\n\n## Next Move\n1. None."


@dataclass
class Reply:
    text: str = ""
    tool: str | None = None
    arguments: dict = field(default_factory=dict)
    # Keeps the answer unfinished, for a test to abort it.
    stalls: bool = False


@dataclass
class Sent:
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    def texts(self, role):
        contents = (message.get("content") or "" for message in self.messages if message["role"] == role)
        return [c if isinstance(c, str) else "\n".join(part.get("text", "") for part in c) for c in contents]

    @property
    def system(self):
        return "\n".join(self.texts("system"))

    @property
    def prompt(self):
        return self.texts("user")[-1]

    @property
    def is_title(self):
        return not self.tools and "title" in self.system[:400].lower()


class Model(ThreadingHTTPServer):
    """Gives `replies` in order to the agent's steps. As the HTTPS proxy, it notes and refuses all else."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.steps = []
        self.titles = []
        self.refused = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply_to(self, sent):
        if sent.is_title:
            self.titles.append(sent)
            return Reply(TITLE)
        if "## Objective" in sent.prompt and SUMMARY not in sent.prompt:
            return Reply(SUMMARY)
        self.steps.append(sent)
        return self.replies.pop(0) if self.replies else Reply("Noted.")

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.refused.append(self.path)
        self.send_error(404)

    do_CONNECT = do_GET

    def do_POST(self):
        reply = self.server.reply_to(Sent(json.loads(self.rfile.read(int(self.headers["content-length"])))))
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.emit({"role": "assistant", "content": reply.text})
            if reply.tool:
                function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
                call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
                self.emit({"tool_calls": [call]})
            if reply.stalls:
                self.server.closing.wait()
            self.emit({}, "tool_calls" if reply.tool else "stop")
            self.wfile.write(b"data: [DONE]\n\n")

    def emit(self, delta, finish=None):
        chunk = {"id": "scripted", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
