"""A conversation's messages, grouped into exchanges."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..model import Block, Copy, Exchange, Message
from ..support.atomic import digest
from ..support.path_matching import is_under


def exchanges_of(copy: Copy) -> tuple[list[Exchange], list[str]]:
    """The exchanges that stand, not yet filtered, and the keys of those that were undone."""
    standing, undone = [], []
    keys: set[str] = set()
    for messages in _turns(copy.messages):
        first = messages[0]
        if first.role == "user" and not any(m.blocks or m.files or m.commands for m in messages):
            continue  # Its parts were pruned, or are still to be written.
        prompt = first.blocks[0].text if first.role == "user" and first.blocks else ""
        # Forks and migrations change a message's id, but not its time or words.
        key = digest(first.time, prompt, length=12)
        while key in keys:
            key = digest(key, length=12)
        keys.add(key)
        if kept := [message for message in messages if not message.undone]:
            reach = max(message.time for message in messages)
            standing.append(_exchange(key, reach, kept, copy.header.directory))
        else:
            undone.append(key)
    return standing, undone


def mark_lost_prompts(copy: Copy, earlier: Iterable[Exchange]) -> None:
    """Puts an empty prompt where one is gone, or its reply would be taken for more of the one before."""
    starts = {exchange.time: exchange.reach for exchange in earlier}
    for message in copy.messages:
        starts.pop(message.time, None)
    for start, reach in starts.items():
        at = bisect(copy.messages, start, key=lambda message: message.time)
        if at < len(copy.messages) and (reply := copy.messages[at]).role != "user" and reply.time <= reach:
            copy.messages.insert(at, Message(start, "user", undone=reply.undone, origin=reply.origin))
            copy.hollow.add(start)


def _turns(messages: list[Message]) -> Iterator[list[Message]]:
    turn: list[Message] = []
    for message in messages:
        if turn and message.role == "user":
            yield turn
            turn = []
        turn.append(message)
    if turn:
        yield turn


def _exchange(key: str, reach: int, messages: list[Message], directory: str) -> Exchange:
    first = messages[0]
    exchange = Exchange(key, first.time, reach, first.origin, lost=first.salvaged)
    for message in messages:
        exchange.model = message.model or exchange.model
        exchange.blocks += _blocks(message)
        exchange.files += message.files
        exchange.commands += message.commands
        exchange.errors += message.errors
    exchange.files = _distinct(_relative(file, directory) for file in exchange.files)
    exchange.commands = _distinct(map(first_line, exchange.commands))
    exchange.errors = _distinct(exchange.errors)
    return exchange


def _distinct(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, items)))


def joined_by_speaker(blocks: Iterable[Block]) -> list[Block]:
    spoken = (block for block in blocks if block.text.strip())
    return [
        Block(role, "\n\n".join(block.text for block in run))
        for role, run in groupby(spoken, lambda b: b.role)
    ]


def _blocks(message: Message) -> list[Block]:
    """A reply is filtered whole, as `<private>` runs to its end. A prompt's parts may each be a plugin's."""
    is_whole = message.role == "user" or len(message.blocks) < 2
    return message.blocks if is_whole else joined_by_speaker(message.blocks)


def _relative(file: str, directory: str) -> str:
    if directory and is_under(file, directory):
        return file[len(directory.rstrip("/\\")) + 1 :].replace("\\", "/")
    return file


def first_line(command: str) -> str:
    """The rest is usually the body of a file or a script."""
    first, _, rest = command.strip().replace("\\\n", " ").partition("\n")
    return f"{first} …" if rest else first
