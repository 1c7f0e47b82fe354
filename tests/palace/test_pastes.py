"""A huge paste gets a few drawers; prose gets all of its own."""

import base64
import random

import pytest

from mempalace_source_opencode.model import Block, Exchange, Header, Transcript
from mempalace_source_opencode.palace import pastes
from mempalace_source_opencode.palace.cutting import Cutter
from mempalace_source_opencode.palace.drawers import Deletions, cut, unfiled_passages

from ..helpers.pipeline import paragraphs

CUTTER = Cutter(800)
BYTES = random.Random(1).randbytes(90_000)


def lines(template):
    return "\n".join(template.format(n=n, s=f"{n % 60:02}") for n in range(3000))


PASTES = {
    "log": lines("2026-03-01T12:00:{s}Z INFO worker took job {n} from the queue and finished it"),
    "log of sentences": lines(
        "2026-03-01 12:00:{s} INFO The worker has finished job {n} without any trouble."
    ),
    "log without times": lines("   Compiling crate number {n} for the host"),
    "traces": lines(
        'Traceback:\n  File "/app/a.py", line {n}, in f\n    g(x[{n}])\n\nThen another occurred\n'
    ),
    "table": lines("{n},{s},19.{s},kg"),
    "json": lines('{{"id": {n}, "name": "widget", "tags": ["a", "b"]}},'),
    "base64": base64.b64encode(BYTES).decode(),
    "wrapped base64": base64.encodebytes(BYTES).decode(),
    "minified": lines("function f{n}(a,b){{return a?b[{n}]:void 0}};var c=new Map;").replace("\n", ""),
}
PROSE = {
    "English": paragraphs("rule", 100),
    "one line": lines("Order {n} was late, so we wrote to the buyer.").replace("\n", " "),
    "a list": lines("- Order {n} was late, so we wrote to the buyer."),
    "a meeting": lines("00:12:{s} Ada: I think that order {n} can wait until the buyer has written to us."),
    "Chinese": lines("第{n}个订单的价格以整数保存，因为浮点数会让合计出错。"),
    "Russian": lines("Заказ {n} опоздал, и мы написали покупателю.\n"),
    "Thai": "เราเก็บราคาเป็นจำนวนเต็มเพราะทศนิยมทำให้ยอดรวมผิด " * 1500,
    "Hindi": lines("आदेश {n} देर से आया, इसलिए हमने खरीदार को लिखा।"),
}


def filed_and_unfiled(prompt, reply="The pool is too small.", deleted=()):
    exchange = Exchange("key", 0, 0, "", blocks=[Block("user", prompt), Block("assistant", reply)])
    transcript, deletions = Transcript(Header("ses_1", 0, 0), [""], [exchange]), Deletions(deleted)
    return cut(transcript, CUTTER, "shop", deletions), unfiled_passages(exchange, CUTTER, "shop", deletions)


@pytest.mark.parametrize("kind", PASTES)
@pytest.mark.parametrize("gap", ["\n\n", "\n```\n"])
def test_a_paste_gets_a_few_drawers_and_the_words_around_it_get_theirs(kind, gap):
    words = ["Why does this crash?", "And here is the second run.", "It began on Monday."]
    drawers, unfiled = filed_and_unfiled(gap.join([words[0], PASTES[kind], words[1], PASTES[kind], words[2]]))
    assert len(drawers) <= 10
    for sentence in (*words, "The pool is too small."):
        assert any(sentence in drawer.text for drawer in drawers)
    assert max(map(len, unfiled)) <= CUTTER.size


@pytest.mark.parametrize("kind", PASTES)
def test_every_word_of_a_paste_is_in_a_drawer_or_a_passage(kind):
    drawers, unfiled = filed_and_unfiled("Print it.", reply=PASTES[kind])
    found = "".join("".join(text.split()) for text in (*(drawer.text for drawer in drawers), *unfiled))
    assert len(drawers) <= 10
    assert len(found) >= len("".join(PASTES[kind].split()))


@pytest.mark.parametrize("kind", PROSE)
def test_long_prose_is_filed_in_full(kind):
    assert pastes.sections(PROSE[kind]) == [(0, len(PROSE[kind]), True)]


def test_prose_beside_a_paste_is_filed_in_full():
    drawers, _ = filed_and_unfiled(f"{paragraphs('before', 9)}\n{PASTES['log']}\n{paragraphs('after', 9)}")
    text = "".join(drawer.text for drawer in drawers)
    assert all(f"{side}{n:03}" in text for side in ("before", "after") for n in range(9))


def test_a_piece_that_was_deleted_while_it_had_a_drawer_does_not_return(monkeypatch):
    with monkeypatch.context() as filed_in_full:
        filed_in_full.setattr(pastes, "HUGE", 10**9)
        (drawer,) = [drawer for drawer in filed_and_unfiled(PASTES["log"])[0] if "job 1500 " in drawer.text]
    unfiled = "".join(filed_and_unfiled(PASTES["log"], deleted=[drawer.id])[1])
    assert "job 1500 " not in unfiled
    assert "job 1550 " in unfiled
