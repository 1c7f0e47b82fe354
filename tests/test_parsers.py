"""Properties of what we parse and cut ourselves."""

import json
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.errors import Unreadable, UsageFailure
from mempalace_source_opencode.model import Block, Exchange, Header, Transcript
from mempalace_source_opencode.palace.cutting import Cutter
from mempalace_source_opencode.stores.decoding import decode, without_bulk
from mempalace_source_opencode.stores.messages import InfoV1, MessageList, decode_part, decode_v2
from mempalace_source_opencode.support import dates
from mempalace_source_opencode.transcripts.exchanges import exchanges_of
from mempalace_source_opencode.transcripts.format import parse, render

TRICKY = [
    *(
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "\\",
        "> ",
        " ",
        "\t",
        "\u2028",
        "\x85",
        "- ",
        "# ",
        "```",
        "~~~",
        "-->",
        "。",
    ),
    *("<!-- end -->", "<!-- user -->", "<!-- exchange {} -->", "Ran:", "word ", "A sentence. "),
]
text = st.lists(st.sampled_from(TRICKY) | st.text(max_size=5), max_size=40).map("".join)
line = text.map(lambda words: words.replace("\n", ""))
time = st.integers(0, 3 * 10**13)
exchange = st.builds(
    Exchange, text, time, time, st.sampled_from("ab"), text,
    st.lists(st.builds(Block, st.sampled_from(["user", "assistant"]), text), max_size=4),
    st.lists(line, max_size=3), st.lists(line, max_size=3), st.lists(text, max_size=2), st.booleans(), st.booleans(),
)  # fmt: skip
transcript = st.builds(
    Transcript,
    st.builds(Header, text, time, time, text, text),
    st.just(["a", "b"]),
    st.lists(exchange, max_size=3),
    st.lists(line, max_size=2),
    st.booleans(),
    st.lists(exchange, max_size=1),
)


@given(transcript)
def test_a_transcript_parses_back_exactly(original):
    assert parse(render(original)) == original


@given(transcript)
def test_only_a_prompt_starts_an_exchange_for_the_hosts_miner(original):
    exchanges = original.exchanges + original.set_aside
    prompts = sum(block.role == "user" for exchange in exchanges for block in exchange.blocks)
    assert sum(line.strip().startswith(">") for line in render(original).split("\n")) == prompts


@given(transcript, st.data())
def test_a_damaged_transcript_is_refused_or_read(original, data):
    content = render(original)
    at = data.draw(st.integers(0, len(content) - 2))
    with pytest.raises(Unreadable):
        parse(content[:at])
    with suppress(Unreadable):
        damaged = parse(content[:at] + data.draw(text) + content[at + 1 :])
        assert render(damaged)


def test_a_transcript_saved_with_crlf_reads_the_same():
    original = Transcript(
        Header("s", 1, 2), ["a"], [Exchange("k", 1, 1, "a", "", [Block("user", "one\n\ntwo")])]
    )
    assert parse(render(original).replace("\n", "\r\n")) == original


@given(st.lists(text, max_size=8).map("".join), st.integers(20, 200), st.integers(0, 100))
def test_cutting_keeps_every_character_once_and_in_order(words, size, together):
    pieces = list(Cutter(size).cut(words, together))
    assert all(0 < len(piece.strip()) <= len(piece) <= size and piece in words for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(words.split())


def test_cutting_keeps_a_code_block_whole_and_a_heading_with_its_text():
    code = "```python\n" + "x = 1\n\n" * 20 + "```"
    first, second = Cutter(200).cut(f"{'Some words. ' * 8}\n\n## Fix\n\n{code}")
    assert (first, second) == (("Some words. " * 8).strip(), f"## Fix\n\n{code}")


KEYS = st.sampled_from([
    *("type", "text", "state", "input", "metadata", "tool", "name", "status", "command", "filePath", "path"),
    *("patchText", "questions", "question", "answers", "files", "content", "time", "created", "completed"),
    *("end", "role", "summary", "model", "id", "prompt", "synthetic", "diffs", "output"),
])  # fmt: skip
WORDS = st.sampled_from(
    [
        "text",
        "tool",
        "patch",
        "subtask",
        "user",
        "assistant",
        "shell",
        "bash",
        "edit",
        "question",
        "completed",
    ]
)
scalar = (
    st.none()
    | st.booleans()
    | st.integers()
    | WORDS
    | st.text(st.characters(), max_size=5)
    | st.just('\\"\ud800')
)
document = st.recursive(
    scalar, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=25
)


def pruned(value):
    if isinstance(value, list):
        return [pruned(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: None if key == "diffs" else pruned(item) for key, item in value.items()}


@given(document, st.integers(1, 9), st.sampled_from([None, 1]))
def test_streaming_drops_the_bulk_and_nothing_else(value, size, indent):
    content = json.dumps(value, indent=indent).encode()
    chunks = [content[at : at + size] for at in range(0, len(content), size)]
    assert json.loads(without_bulk(chunks)) == pruned(json.loads(content))


@given(
    WORDS,
    st.dictionaries(KEYS, document, max_size=3),
    st.lists(st.tuples(WORDS, WORDS, document), max_size=3),
)
def test_any_message_is_refused_or_gives_text_that_can_be_stored(role, extra, raw_parts):
    parts = [{"type": kind, "tool": name, "text": name, "state": state} for kind, name, state in raw_parts]
    collected = MessageList(None)
    with suppress(msgspec.ValidationError):
        collected.add_v2("a", decode_v2(role, json.dumps({"content": parts, **extra}).encode(), 1))
    with suppress(msgspec.ValidationError):
        info = decode(json.dumps({**extra, "role": role}).encode(), InfoV1)
        collected.add_v1("b", 2, info, [decode_part(json.dumps(part | extra).encode()) for part in parts])
    exchanges, _ = exchanges_of(collected.as_copy(Header("s", 0, 0), Path("db")))
    assert b"\\u0000" not in msgspec.json.encode(exchanges).replace(b"\\\\", b"")


def moment(text, **options):
    return datetime.fromtimestamp(dates.parse_date(text, **options) / 1000)


@pytest.mark.parametrize(
    "spelling", ["2026-08-14", "14 Aug 2026", "AUGUST 14, 2026", "14.8.2026", "8/14/2026", "20260814"]
)
def test_spellings_of_a_day(spelling):
    assert (moment(spelling), moment(spelling, end=True)) == (datetime(2026, 8, 14), datetime(2026, 8, 15))


def test_the_end_of_a_month_a_year_and_a_moment():
    assert moment("Aug 2026", end=True) == datetime(2026, 9, 1)
    assert moment("2025", end=True) == datetime(2026, 1, 1)
    assert moment("2026-08-14 10:30", end=True) == datetime(2026, 8, 14, 10, 30)


@pytest.mark.parametrize(
    ("spelling", "days"),
    [
        ("7d", 7),
        ("2 weeks ago", 14),
        ("a day ago", 1),
        ("48H", 2),
        ("last week", 7),
        ("two weeks ago", 14),
        ("1.5d", 1.5),
    ],
)
def test_relative_dates(spelling, days):
    assert moment(spelling).timestamp() == pytest.approx(
        (datetime.now() - timedelta(days)).timestamp(), abs=60
    )


def test_a_time_of_day_and_a_zone():
    assert moment("yesterday 5pm") == moment("yesterday") + timedelta(hours=17)
    assert moment("yesterday", end=True) == moment("today")
    assert moment("2026-08-14 13:00 UTC+2") == moment("2026-08-14T11:00Z")


def test_a_date_without_a_year_or_a_weekday_is_in_the_past():
    assert moment("Dec 31") <= datetime.now()
    assert moment("last friday").weekday() == 4
    assert timedelta(0) < datetime.now() - moment("Friday") <= timedelta(8)


@pytest.mark.parametrize(
    "spelling",
    ["01/02/2026", "soon", "", "7", "3 parsecs ago", "999999y", "3m", "26-08-14", "2026-08-14 13:00 XYZT"],
)
def test_a_doubtful_date_is_refused(spelling):
    with pytest.raises(UsageFailure, match="Write"):
        dates.parse_date(spelling)
