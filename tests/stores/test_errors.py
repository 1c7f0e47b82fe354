"""The error lines that are kept of failed calls, and the output that is not."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.stores import decoding
from mempalace_source_opencode.stores.catalog import Catalog
from mempalace_source_opencode.stores.error_lines import in_message, in_output
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.transcripts.folder import Folder

from ..helpers.pipeline import sync, texts
from ..helpers.store import tool

ERRORS = r"""
ModuleNotFoundError: No module named 'carts'
sqlalchemy.exc.OperationalError: no such table: orders
AssertionError
check: unrecognized option '--wat'
E       assert 3 == 4
FAILED tests/test_cart.py::test_total - assert 3 == 4
=== 2 failed, 7 passed in 0.31s ===
src/cart.py:12: error: Incompatible return value type  [return-value]
src/cart.ts(4,7): error TS2322: Type 'string' is not assignable to type 'number'.
src/cart.ts:4:7 - error TS2322: Type 'string' is not assignable to type 'number'.
web:build: Type error: Property 'qty' does not exist on type 'Item'.
TypeError: Cannot read properties of undefined (reading 'qty')
Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'zod'
npm ERR! code ERESOLVE
12:5  error  'total' is never used  no-unused-vars
FAIL  src/cart.test.ts > adds up
(fail) cart > adds up [0.21ms]
error[E0382]: borrow of moved value: `cart`
thread 'main' panicked at src/main.rs:4:5
--- FAIL: TestTotal (0.00s)
panic: runtime error: index out of range [3] with length 3
cart.c:3:10: fatal error: money.h: No such file or directory
make: *** [Makefile:4: all] Error 2
Exception in thread "main" java.lang.IllegalStateException: closed
[ERROR] Failed to execute goal on project shop
BUILD FAILED in 2s
cart.rb:3:in 'total': undefined method 'qty' for nil (NoMethodError)
PHP Fatal error:  Uncaught Error: Class "Cart" not found in /app/a.php:3
ERROR:  relation "orders" does not exist
ERROR 1045 (28000): Access denied for user 'shop'@'localhost'
2026-03-08T20:00:01Z ERROR could not bind to port 5432
fatal: not a git repository (or any of the parent directories): .git
CONFLICT (content): Merge conflict in src/cart.py
bash: line 1: pnpm: command not found
zsh: permission denied: ./deploy.sh
curl: (7) Failed to connect to localhost port 8080
E: Unable to locate package carts
Error response from daemon: No such container: shop
""".strip().split("\n")

MENTIONS = [
    "src/a.py:45:    error: Any = None\nstatus = Exit.FAILED\nclass Late(OSError)\nfix: missing tax",
    "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1,3 +1,3 @@\n error: kept\n-ValueError: old\n+ValueError: new",
    '{\n  "error": "TypeError: x is not a function",\n  "status": "FAILED"\n}',
    '[{"level": "ERROR", "message": "fatal: no"}]',
    "Found 0 errors.\n12 passed, 0 failed\ntests/test_errors.py::test_failed_login PASSED",
    "    except ValueError:\n        raise KeyError('error: no')\n  error: string;\n  onError: retry,",
    "a1b2c3d Fix the error when a cart is empty\ncompiling error.rs\nwarning: unused variable",
]


@pytest.mark.parametrize("line", ERRORS)
def test_an_error_is_found_whatever_the_exit_status(line):
    assert in_output(f"starting\n  \x1b[31m{line}\x1b[0m\r\ndone now", "check 2>&1 | tail", failed=False) == [
        line
    ]


@pytest.mark.parametrize("output", MENTIONS)
def test_a_mention_is_no_error(output):
    assert in_output(output, "./report.sh", failed=False) == []


def test_showing_a_file_is_no_failure_unless_the_file_is_missing():
    log = "ERROR: disk full\nValueError: bad"
    assert in_output(log, "cd logs && grep -h 'a|b' app.log | tail -n 2", failed=False) == []
    missing = "cat: b.log: No such file or directory"
    assert in_output(f"{log}\n{missing}", "cat a.log b.log", failed=True) == [missing]


def test_a_failed_command_in_unknown_words_gives_its_last_sentence():
    output = "Lese Daten ein\nDatei fehlt im Ordner\nhunter2\nExited with code 1"
    assert in_output(output, "./import", failed=True) == ["Datei fehlt im Ordner"]
    assert in_output(output, "./import", failed=False) == []


def test_the_first_and_last_errors_are_kept_and_no_word_is_cut():
    lines = [f"error: number {number}" for number in range(100)]
    assert in_output("\n".join(lines), "make", failed=True) == lines[:3] + lines[-2:]
    (line,) = in_output("error: " + "sevench " * 1000, "make", failed=True)
    assert 1000 < len(line) < 2100
    assert set(line.split()) == {"error:", "sevench", "…"}


@pytest.mark.parametrize(
    "secret",
    [
        "-----BEGIN PRIVATE KEY-----\nc2Vj ERROR: cmV0\n-----END PRIVATE KEY-----",
        "<private>\nerror: cmV0\n</private>",
    ],
)
def test_no_line_is_taken_from_inside_a_secret(secret):
    assert in_output(f"error: cannot load:\n{secret}", "ssh-add", failed=True)[0] == "error: cannot load:"
    assert "cmV0" not in str(in_output(secret, "ssh-add", failed=True)) + str(in_message(secret))


def test_a_tools_error_is_kept_without_the_file_that_it_quotes():
    assert in_message("Failed to find expected lines in a.py:\ndef total():") == [
        "Failed to find expected lines in a.py:"
    ]
    assert in_message("The user rejected permission to use this specific tool call.") == []
    assert in_message("Tool execution aborted") == []


@pytest.mark.parametrize("generation", [1, 2])
def test_errors_reach_the_transcript_masked_and_never_a_drawer(home, store, generation):
    if generation == 2:
        store.migrate()
    session = store.session()
    failing = tool(
        "bash", "noise\nfatal: https://me:hunter2pass@example.com/ refused", command="git push | tail"
    )
    commands = [tool("bash", command=f"step {number}") for number in range(40)]
    store.turn(
        session, "Push.", failing, tool("read", error="File not found: a", filePath="a"), *commands, "No."
    )
    sync()
    (exchange,) = Folder(Places.of()).load(session).exchanges
    assert exchange.errors[0].startswith("git push | tail\nfatal: https://me:[masked:")
    assert exchange.errors[1:] == ["read a\nFile not found: a"]
    assert exchange.commands[-1] == "step 39"
    assert "fatal" not in str(texts())
    home.configure(keep_errors=False)
    sync()
    assert Folder(Places.of()).load(session).exchanges[0].errors == []


@pytest.mark.parametrize("name", ["v1.19.5", "v1.19.5/exports", "v2.2.5", "v2.2.5/exports"])
def test_real_stores_and_exports_give_their_errors(home, name):
    release, _, folder = name.partition("/")
    with Catalog([str(home.unpack(release) / folder)]) as catalog:
        copies = [conversation.read() for conversation in catalog.scan().conversations.values()]
    missing = "/home/dev/projects/shop-api/missing.py"
    errors = [error for copy in copies for message in copy.messages for error in message.errors]
    assert errors == [f"read {missing}\nFile not found: {missing}"]


@pytest.mark.parametrize("generation", [1, 2])
def test_a_huge_output_gives_its_errors_in_flat_memory(home, store, generation):
    if generation == 2:
        store.migrate()
    session = store.session()
    huge = "error: first\n" + "all is well\n" * 2_000_000 + "error: last"
    store.turn(session, "Build.", tool("bash", huge, command="make"))
    for _ in range(12):
        store.turn(session, "Again.", tool("bash", "quiet " * 200_000, command="make"))
    with Catalog([str(home.store)]) as catalog:
        catalog.scan()
        tracemalloc.start()
        copy = catalog.conversations[session].read()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert copy.messages[1].errors == ["make\nerror: first\nerror: last"]
    assert peak < 10 << 20


@given(
    st.lists(st.sampled_from(["\n", "\\", "n", '"', "é", "word"]), max_size=60).map("".join),
    st.integers(1, 40),
)
def test_a_streamed_output_is_valid_json_with_whole_lines(output, size):
    content = json.dumps({"state": {"output": output, "tool": output}}).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "OUTPUT_END", 16)
        kept = json.loads(
            decoding.without_bulk(content[at : at + size] for at in range(0, len(content), size))
        )
    assert kept["state"]["tool"] == output
    assert {*kept["state"]["output"].split("\n")} <= {"", *output.split("\n")}
