"""Other back ends and embedders, and a palace that two machines share."""

import json
import shutil
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..helpers.home import Home
from ..helpers.pipeline import assert_as_expected, having, paragraphs
from ..helpers.store import Store


def whole_job(home, **host):
    store = home.unpack("v1.19.5")
    home.configure(host=host)
    home.cli("sync", "--limit", 5)
    home.run("mempalace", "mine", "--source", "opencode", "~")
    assert_as_expected(store, home.drawers())
    assert "amberfox" in home.run("mempalace", "search", "store prices as floats or integer cents").stdout
    shutil.rmtree(home.state)
    assert home.json("sync")["embedded"] == 0
    home.configure(host=host, wings={"notes": "private"})
    home.cli("forget", "ses_d28bdd462ffe3uTHTmr6I6LdMC", "--yes")
    found = home.drawers()
    assert not having("amberfox", found)
    assert having("parsleyplain", found)[0]["wing"] == "private"
    home.cli("verify")
    assert home.json("status")["filed"] == 27


def test_sqlite_exact(home):
    whole_job(home, backend="sqlite_exact")
    assert not (home.palace / "chroma.sqlite3").exists()


def test_pgvector(home, postgres):
    whole_job(home, backend="pgvector", pgvector_dsn=postgres)
    assert not (home.palace / "chroma.sqlite3").exists()


def test_two_machines_share_a_palace(home, store, postgres):
    other = Home(home.path.parent / "other machine")
    for machine in (home, other):
        machine.configure(
            host={"backend": "pgvector", "pgvector_dsn": postgres, "pgvector_shared_namespace": "team"}
        )
    template = paragraphs("rule", 2)
    shared = store.talk("shared?", "shared.")
    store.turn(shared, "midway?", "begun")
    other.store.mkdir(parents=True)
    store.db.execute("VACUUM INTO ?", [str(other.store / "opencode.db")])
    store.message(shared, "assistant", "and finished")
    store.turn(shared, "only here?", "here.")
    own = store.talk(template, "ours.")
    home.cli("sync")

    def words():
        return sorted(
            drawer["text"].split()[1 if drawer["text"][0] == ">" else 0] for drawer in home.drawers()
        )

    before = words()
    assert other.json("sync")["drawers_written"] == 0
    with closing(Store(other.store, clock=store.clock + 10**6)) as theirs:
        theirs.turn(shared, "there?", "there.")
        theirs.talk(template, "theirs.")
    other.cli("sync")
    store.event(shared, title="Renamed")
    for machine in (home, other):
        shutil.rmtree(machine.state)
        machine.cli("sync")
    assert words() == sorted([*before, "there?", "theirs."])
    assert having("and finished", home.drawers())

    home.cli("forget", own, "--yes")
    assert words() == sorted({*before, "there?", "theirs."} - {"ours."})


class Embeddings(BaseHTTPRequestHandler):
    batches = []

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        self.batches.append(len(texts))
        vectors = [[1.0 + text.count(letter) for letter in "abcdefgh"] for text in texts]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)]}).encode()
        )

    def log_message(self, *_):
        pass


def test_an_openai_compatible_embedder_is_used_in_batches_and_may_be_down(home):
    store = home.unpack("v2.2.5")
    (home.path / ".cache/chroma").rename(home.path / "shared-models")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Embeddings, bind_and_activate=False)
    server.server_bind()
    url = f"http://127.0.0.1:{server.server_port}"
    home.configure(
        host={"embedding_model": "openai-compat", "embedding_api_url": url, "embedding_api_model": "m"}
    )
    assert "Embedding failed" in home.cli("sync", code=1).stderr
    assert "Embedding failed" in home.json("status")["last_error"]
    server.server_activate()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        report = home.json("sync")
        server.shutdown()
    assert_as_expected(store, home.drawers())
    assert sum(Embeddings.batches) == report["embedded"] > 10 * len(Embeddings.batches)
    assert not (home.path / ".cache/chroma").exists()

    home.configure(wings={"notes": "moved"})
    assert "Cannot open the palace" in home.cli("sync", code=1).stderr
