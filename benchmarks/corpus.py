"""A corpus of `opencode export` documents, as an OpenCode database and as the baseline's plain transcripts.

The corpus is a folder of `*.jsonl.gz` files with one document a line.
"""

import gzip
import json
from pathlib import Path

from tests.helpers.store import Store

_IDS = ("id", "sessionID", "messageID")


def load(folder, without=()):
    files = [file for file in sorted(Path(folder).glob("*.jsonl.gz")) if file.name not in without]
    return [json.loads(line) for file in files for line in gzip.open(file)]


def _data(item):
    return {key: value for key, value in item.items() if key not in _IDS}


def add_to_store(store, document):
    info = document["info"]
    store.db.execute("BEGIN")
    store.clock = info["time"]["created"] - 1000
    store.session(info["title"], info["directory"], info["projectID"], info.get("parentID"), info["id"])
    for message in document["messages"]:
        store.add_rows(info["id"], _data(message["info"]), map(_data, message["parts"]))
    store.event(info["id"], time_updated=info["time"]["updated"])
    store.db.execute("COMMIT")


def write_store(documents, folder):
    store = Store(folder)
    for document in documents:
        add_to_store(store, document)
    store.close()


def spoken_parts(message):
    parts = message["parts"]
    return [
        part
        for part in parts
        if part["type"] == "text" and not (part.get("synthetic") or part.get("ignored"))
    ]


def write_plain(documents, folder):
    """What other tools hand to `mempalace mine --mode convos`: `> prompt`, then the reply."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for document in documents:
        if document["info"].get("parentID"):
            continue
        turns = []
        for message in document["messages"]:
            words = "\n".join(part["text"] for part in spoken_parts(message)).strip()
            if words and message["info"].get("summary") is not True:
                turns.append(f"> {words}" if message["info"]["role"] == "user" else words)
        Path(folder, f"{document['info']['id']}.txt").write_text("\n\n".join(turns), encoding="utf-8")
