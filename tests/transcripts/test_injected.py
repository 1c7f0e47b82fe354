import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.transcripts.injected import without_injected

HEADER = "[SYSTEM — MemPalace Context Load]\n"
WORDS = "Why does it fail?\n\n[log]\n    indented line\n\nThanks."
IDENTITY = f"Wake-up text (~90 tokens):\n{'=' * 50}\nI am Atlas.\n\nI help Ada.\n\n"
WAKE_UP = (
    f"{IDENTITY}## L1 — ESSENTIAL STORY\n\n[bugs]\n  - One  (a.md)\n  - Two\n\n"
    "[plans]\n  - Three\n  ... (more in L3 search)"
)
RECALL = "<mempalace-recall>\nOld talk.\n\nMore.\n</mempalace-recall>"


@pytest.mark.parametrize(
    "context",
    [
        "[MemPalace]: No memory yet.",
        "Some lines\nof an unknown form",
        WAKE_UP,
        WAKE_UP + "\n",
        IDENTITY + "## L1 — No memories yet.",
        "## L0 — IDENTITY\nNo identity configured.\n\nNo palace found. Run: mempalace mine <dir>",
        (WAKE_UP + "\n\n[more]\n  - drawer" * 300)[:4000] + "\n...[Memory Truncated]",
        f'[MemPalace Project Wing]\nUse wing="app" here.\n\n{WAKE_UP}',
        "On session start, call:\n\n1. a tool\n\nThen go on.\n<!-- MEMPALACE -->",
        "Spawn a background agent:\n\ntask()\n\nCollect it when the notification arrives.",
    ],
    ids=range(10),
)
@pytest.mark.parametrize("words", [WORDS, f'"{WORDS}"', "  indented", ""])
def test_a_context_load_ends_where_the_persons_words_begin(context, words):
    assert without_injected(f"{HEADER}{context}\n\n{words}") == words


@pytest.mark.parametrize(
    "block",
    [
        RECALL,
        "<system-reminder>A file is open.</system-reminder>",
        '<system_reminder source="memory">\nSave your work.\n</system_reminder>',
        "<memory_context>\n<memory>\nOld.\n</memory>\n</memory_context>",
        "[MemPalace Identity]\nAtlas\n[/MemPalace Identity]\n\n[MemPalace L1 : app]\nOld.\n[/MemPalace L1]",
        "<mempalace-recall>\nWe spoke of <mempalace-recall> and\n```\ncut-off code\n</mempalace-recall>",
        "<mempalace-recall>\nWe spoke of </mempalace-recall> once.\n</mempalace-recall>",
        f"<mempalace-recall>\n{RECALL}\nOuter.\n</mempalace-recall>",
    ],
    ids=range(8),
)
def test_a_block_goes_and_the_words_beside_it_stay(block):
    assert without_injected(block) == ""
    assert without_injected(f"{block}\n\n{WORDS}") == WORDS
    assert without_injected(f"{WORDS}\n\n{block}\n") == WORDS
    assert without_injected(f"First.\n{block}\nSecond.") == "First.\nSecond."


def test_quotes_from_opencode_run_stay_around_the_words():
    assert without_injected(f'"{HEADER}{WAKE_UP}\n\nFix it"') == '"Fix it"'
    assert without_injected(f'"{RECALL}\nFix it"') == '"Fix it"'
    assert without_injected(f'"Fix it\n{RECALL}"') == '"Fix it"'


def test_stacked_plugins_are_all_removed():
    assert without_injected(f"{RECALL}\n\n{HEADER}{WAKE_UP}\n\n{RECALL}\n{WORDS}") == WORDS


def test_a_code_fence_left_open_does_not_shelter_a_block():
    assert without_injected(f"Look:\n```\ncode\n\n{RECALL}") == "Look:\n```\ncode"


@pytest.mark.parametrize(
    "text",
    [
        "  plain words \n",
        "What does <system-reminder> mean, and why is </system-reminder> missing?",
        "Strip `<system_reminder>…</system_reminder>` from the text.",
        "<system-reminder> is a tag that I see.\nIt ends with </system-reminder>",
        "<system-reminder>x</system-reminder> shows up in my log. Why?",
        "<mempalace-recall>\nis never closed, so these are my words",
        f"I get this:\n```\n{RECALL}\n```\nWhy?",
        f"What is {HEADER}for?\n\nTell me.",
        "[SYSTEM — MemPalace Context Load] appears in my prompts.\n\nWhy?",
    ],
)
def test_a_mention_loses_no_words(text):
    assert without_injected(text) == text


def test_a_mention_before_a_real_block_is_kept():
    words = "<mempalace-recall> is a tag. What is it for?"
    assert without_injected(f"{words}\n\n{RECALL}") == words


PIECES = [HEADER, WAKE_UP, RECALL, "<system-reminder>", "</system-reminder>", "```", *'\n\n\r "a', "word"]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


@given(texts)
def test_removing_again_changes_nothing(text):
    words = without_injected(text)
    assert without_injected(words) == words


@given(st.text(min_size=1).filter(lambda words: words.strip() == words and words.strip('"')))
def test_any_words_come_back_verbatim(words):
    assert without_injected(f"{HEADER}{WAKE_UP}\n\n{words}\n\n{RECALL}") == words
