"""Holds the installed MemPalace to what palace/private/ expects of its private names."""

import json
import re
import sys

import pytest

from mempalace_source_opencode.palace.private import WRITING_TOOLS

from ..helpers.home import ROOT

# Each runs in a process of its own: loading MemPalace's server takes over stdout and reads the environment.
PRELUDE = """
import json, os, subprocess, sys, threading, time
from mempalace.config import MempalaceConfig
from mempalace_source_opencode.errors import Busy
from mempalace_source_opencode.palace import private
from mempalace_source_opencode.models.download import EMBEDDER

result = os.fdopen(os.dup(1), "w")
palace = MempalaceConfig().palace_path
EMBEDDER.fetch()
NOTE = dict(wing="w", room="r", content="A note.")

def request(tool, **arguments):
    return {"id": 1, "method": "tools/call", "params": {"name": "mempalace_" + tool, "arguments": arguments}}

def is_free():
    take = "import sys; from mempalace.palace import mine_palace_lock as l; l(sys.argv[1]).__enter__()"
    return subprocess.run([sys.executable, "-c", take, palace], capture_output=True).returncode == 0
"""


@pytest.fixture
def observe(home):
    """Runs a script and returns its `seen`."""

    def run(script):
        done = home.run(
            sys.executable, "-c", f"{PRELUDE}{script}\nprint(json.dumps(seen), file=result, flush=True)"
        )
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_no_other_module_imports_a_private_name():
    private_import = re.compile(r"from mempalace\b[\w.]*(\._\w+.* import|.* import [^\n]*\b_\w)")
    files = (ROOT / "mempalace_source_opencode").rglob("*.py")
    assert {file.parent.name for file in files if private_import.search(file.read_text("utf-8"))} == {
        "private"
    }


def test_we_know_every_tool_that_writes(observe):
    seen = observe("from mempalace import mcp_server\nseen = [*mcp_server._READ_ONLY_REFUSED_TOOLS]")
    assert sorted(seen) == sorted(WRITING_TOOLS)


def test_only_a_dry_run_hands_the_adapter_the_stand_in(observe):
    seen = observe("""
from mempalace.cli import main
from mempalace.sources import BaseSourceAdapter, register

seen = []
class Probe(BaseSourceAdapter):
    name = "probe"
    def ingest(self, *, source, palace):
        seen.append(private.is_dry_run_collection(palace.drawer_collection))
        return iter(())
    def describe_schema(self):
        return None

register("probe", Probe)
for flags in (["--dry-run"], []):
    sys.argv = ["mempalace", "mine", "--source", "probe", ".", *flags]
    main()
""")
    assert seen == [True, False]


def test_embedding_gives_the_vector_that_the_palace_would_store(observe):
    ours, theirs = observe("""
from mempalace.palace import get_collection
drawers, metadata = get_collection(palace), {"source_file": "opencode://ses_1", "title": "A title"}
drawers.upsert(ids=["1"], documents=["A text."], metadatas=[metadata])
stored = drawers.get(ids=["1"], include=["embeddings"]).embeddings[0]
seen = private.embed_documents(["A text."], [metadata])[0], [float(number) for number in stored]
""")
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_the_server_gives_the_lock_back_and_can_be_kept_off_the_palace(observe):
    seen = observe("""
from mempalace import mcp_server
server = private.McpServer(graph_in_palace=False)
seen = {"written": "drawer_id" in str(server.answer(request("add_drawer", **NOTE), is_mine=False))}
seen["free"] = is_free()

reader = threading.Thread(target=lambda: server.answer(request("list_drawers"), is_mine=False))
with server.exclusive_read():
    reader.start()
    reader.join(1)
    seen["reader waits"] = reader.is_alive()
reader.join()

from mempalace.palace import get_backend_for_palace, get_collection
get_collection(palace)
with server.excluded():
    server.reopen()
seen["closed"] = not get_backend_for_palace(palace)._clients
""")
    assert seen == dict.fromkeys(("written", "free", "reader waits", "closed"), True)


def test_a_mine_keeps_the_palace_between_its_files(observe):
    seen = observe("""
from mempalace import mcp_server
from mempalace.palace import mine_yield_point
server, seen, intruded = private.McpServer(graph_in_palace=False), {}, threading.Event()

def intrude():
    try:
        with server.excluded():
            seen["let in"] = True
    except Busy:
        seen["let in"] = False
    seen["written"] = "drawer_id" in str(server.answer(request("add_drawer", **NOTE), is_mine=False))
    intruded.set()

def mine(source):
    threading.Thread(target=intrude).start()
    while not intruded.wait(0.01):
        mine_yield_point()
    seen["free during"] = is_free()
    return {}

mcp_server.TOOLS["mempalace_mine"]["handler"] = mine
server.answer(request("mine", source="."), is_mine=True)
seen["free after"] = is_free()
""")
    assert seen == {"let in": False, "written": True, "free during": False, "free after": True}


def test_a_held_palace_refuses_a_write_in_the_way_that_we_retry_on(observe):
    error = observe("""
hold = "import sys; from mempalace.palace import mine_palace_lock as l\\nwith l(sys.argv[1]): input('held\\\\n')"
holder = subprocess.Popen([sys.executable, "-c", hold, palace], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
holder.stdout.readline()
seen = private.McpServer(graph_in_palace=False).answer(request("add_drawer", **NOTE), is_mine=False)["error"]
holder.communicate(b"\\n")
""")
    assert (error["code"], error["data"]["failure_kind"]) == (-32001, "peer_contention")
    assert "PID" in error["data"]["reason"]


@pytest.mark.parametrize("in_palace", [True, False])
def test_the_graph_is_where_we_say(home, observe, in_palace):
    observe(f"""
fact = request("kg_add", subject="a", predicate="is", object="b")
seen = private.McpServer(graph_in_palace={in_palace}).answer(fact, is_mine=False)
""")
    folder = home.palace if in_palace else home.path / ".mempalace"
    assert [file.parent for file in home.path.rglob("knowledge_graph.sqlite3")] == [folder]


def test_the_hub_answers_through_us_and_wants_its_token(observe):
    seen = observe("""
import urllib.error
from mempalace.hub_client import forward_json_rpc
server = private.McpServer(graph_in_palace=False)
threading.Thread(target=server.serve_as_hub, args=(lambda request: {"ours": True},), daemon=True).start()
from mempalace.server_registry import client_base_url, load_server_token, read_live_serverinfo
while not (info := read_live_serverinfo(palace)):
    time.sleep(0.05)
os.environ["no_proxy"] = "127.0.0.1"
url, token = client_base_url(info), {"Authorization": "Bearer " + load_server_token(palace)}
seen = [info["host"], forward_json_rpc(url, token, request("status"))]
try:
    forward_json_rpc(url, {}, request("status"))
except urllib.error.HTTPError as error:
    seen.append(error.code)
""")
    assert seen == ["127.0.0.1", {"ours": True}, 401]


def test_a_daemons_job_shows_its_options(observe):
    seen = observe("""
from mempalace.service import execute_job
from mempalace.sources import BaseSourceAdapter, register

seen = [private.daemon_job()]
class Probe(BaseSourceAdapter):
    name = "probe"
    def ingest(self, *, source, palace):
        seen.append(private.daemon_job()["wing"])
        return iter(())
    def describe_schema(self):
        return None

register("probe", Probe)
execute_job("mine", {"source": ".", "source_adapter": "probe", "wing": "shop"})
""")
    assert seen == [None, "shop"]


QUICK_IMPORT = """
import sys
from mempalace_source_opencode.palace.access import open_to_write
from mempalace_source_opencode.palace.metadata import Row
drawers = open_to_write(sys.argv[1])
drawers.add([Row("1", "A text.", {"wing": "w"})], [[1.0, 2.0]])
assert drawers.nearest([1.0, 2.0], 1)[0][0].text == "A text." and "grpc" not in sys.modules
from chromadb.api.rust import RustBindingsAPI
assert RustBindingsAPI.heartbeat.__doc__ is None, "the check, which also copies this, has run"
assert sys.modules["overrides.overrides"]._overrides.__name__ == "_overrides"
"""


def test_chroma_works_without_what_we_leave_out_of_its_import(home):
    home.run(sys.executable, "-c", QUICK_IMPORT, home.palace)
