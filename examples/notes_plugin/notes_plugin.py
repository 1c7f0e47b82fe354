"""Reads `*.chat` files, whose lines are prompts and replies in turn, and uses the other two hooks as well."""

from mempalace_source_opencode.hookspecs import hookimpl
from mempalace_source_opencode.model import Block, Copy, Header, Listing, Message


class ChatFile:
    name = "chat"
    generation = 0

    def __init__(self, path):
        self.path = path

    def _header(self):
        # The time is part of an exchange's identity, so it must not move when the file grows.
        began = int(self.path.stem)
        return Header(f"chat_{began}", began, began, title="A chat", directory=str(self.path.parent))

    def listings(self, only, left_out):
        return [Listing(self._header(), fingerprint=str(self.path.stat().st_mtime_ns))]

    def read(self, session_id):
        header, messages = self._header(), []
        for number, line in enumerate(self.path.read_text(encoding="utf-8").splitlines()):
            role = "assistant" if number % 2 else "user"
            messages.append(Message(header.created + number, role, [Block(role, line)]))
        return Copy(header, messages)

    def watched(self):
        return [self.path]

    def close(self):
        pass


@hookimpl
def find_layers(path):
    return [ChatFile(file) for file in path.glob("*.chat")]


@hookimpl
def filter_exchange(exchange):
    for block in exchange.blocks:
        block.text = block.text.replace("Project Bluebird", "the project")


@hookimpl
def choose_wing(header):
    return "chats" if header.id.startswith("chat_") else None
