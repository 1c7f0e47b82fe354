import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.model import Block, Exchange, Header
from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.transcripts.folder import Folder
from mempalace_source_opencode.transcripts.injected import (
    is_helper_conversation,
    remove_injected,
    without_injected,
)

from ..helpers.home import ROOT
from ..helpers.pipeline import having, sync
from ..helpers.store import text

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


CASES = [
    json.loads(line) for line in (ROOT / "fixtures/not-the-persons-words.jsonl").read_bytes().splitlines()
]
FOOTER = (
    "Base directory for this skill: {}\nRelative paths in this skill (e.g., scripts/) are relative to it."
)
SKILL = "Step one.\n\n" + FOOTER.format("/home/dev/skills/debug")
DIRECTIVE = "[SYSTEM DIRECTIVE: OH-MY-OPENCODE - TODO CONTINUATION]\n\nGo on."
MARK = "<!-- OMO_INTERNAL_INITIATOR -->"
SLASH = (
    "<auto-slash-command>\n# /debug Command\n\n{}**Scope**: user\n\n---\n\nSteps.\n{}</auto-slash-command>"
)


def cleaned(prompt, reply):
    exchange = Exchange("key", 0, 0, "", blocks=[Block("user", prompt), Block("assistant", reply)])
    remove_injected(exchange)
    return [block.text for block in exchange.blocks]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reported_cases(case):
    text = "\n".join(cleaned(case["user"], case["assistant"]))
    assert [word for word in case["must_keep"] + case["must_drop"] if word in text] == case["must_keep"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_each_of_them_stays_when_shown_in_a_code_fence(case):
    prompt, reply = (f"Look at this\n\n~~~\n{case[role]}\n~~~\n\nOdd." for role in ("user", "assistant"))
    assert cleaned(prompt, "Yes.") + cleaned("Well?", reply) == [prompt, "Yes.", "Well?", reply]


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("<command-instruction>\nSteps.\n</command-instruction>\n\nFix it", "Fix it"),
        (f"{SKILL}\n\n{WORDS}", f"/debug {WORDS}"),
        (f"[search-mode]\nLook.\n\n---\n\n{SKILL}\n\nFix it", "/debug Fix it"),
        ("[analyze-mode]\nLook.\n---\nMore.\n\n---\n\nOne\n\n---\n\nTwo", "One\n\n---\n\nTwo"),
        ('[search-mode]\nLook.\n\n---\n\n"Fix it"', '"Fix it"'),
        (
            "<ultrawork-mode>\nGo.\n</ultrawork-mode>\n\n---\n\n[search-mode]\nLook.\n\n---\n\nulw it",
            "ulw it",
        ),
        ("Fix it\n\n---\n\n[search-mode]\nMAXIMIZE SEARCH EFFORT.", "Fix it"),
        ("Fix it\n\n---\n\n<ultrawork-mode>\nGo.\n</ultrawork-mode>", "Fix it"),
        (SLASH.format("", ""), "/debug"),
        (SLASH.format("**User Arguments**: one\ntwo\n\n", ""), "/debug one\ntwo"),
        (SLASH.format("", f"\n---\n\n## User Request\n\n{WORDS}\n"), f"/debug {WORDS}"),
        (
            "<skill-instruction>\nBase directory for this skill: C:\\skills\\debug/\nSteps.\n</skill-instruction>"
            "\n\n<user-request>\nFix it\n</user-request>",
            "/debug Fix it",
        ),
        (f'<skill_content name="debug">\n{SKILL}\nNote.\n</skill_content>\n\nFix it', "/debug Fix it"),
        (DIRECTIVE, ""),
        (f"{DIRECTIVE}\n\n[Status: 1/2]\n\nRemaining tasks:\n- [pending] One\n\nStop this.", "Stop this."),
        (f"{DIRECTIVE}\n{MARK}\n\nStop this.", "Stop this."),
        (f"{DIRECTIVE}\n\nWhy do I get this?", "Why do I get this?"),
        (f"Continue.\n{MARK}", ""),
        ("## Restored Session Memory\n\n### Memory 1\nOld.\n\n### Memory 2\nOlder.\n\nFix it", "Fix it"),
    ],
    ids=range(19),
)
def test_a_prompt_keeps_the_persons_words_and_the_commands_name(prompt, words):
    assert without_injected(prompt) == words


@pytest.mark.parametrize("file", ["Look into $ARGUMENTS now.", "Rewritten.", None])
@pytest.mark.parametrize("after", ["", "\n\n<system-reminder>\nPlan.\n</system-reminder>"])
def test_a_skill_that_may_have_the_persons_words_inside_it_stays_whole(tmp_path, file, after):
    if file:
        (tmp_path / "SKILL.md").write_text(file)
    prompt = f"Look into the slow queue now.\n\n{FOOTER.format(tmp_path)}"
    assert without_injected(prompt + after) == prompt


def test_a_skills_text_neither_leaves_nor_comes_back_when_its_file_goes(home, store):
    session = store.session()
    for name, template in (("plain", "Step one."), ("asking", "Look into $ARGUMENTS now.")):
        (folder := home.path / name).mkdir()
        (folder / "SKILL.md").write_text(f"---\nname: {name}\n---\n{template}\n", newline="")
        store.turn(
            session, f"{template.replace('$ARGUMENTS', 'the queue')}\n\n{FOOTER.format(folder)}", "Done."
        )
    for _ in range(2):
        sync(export_only=True)
        plain, asking, *_ = (e.blocks[0].text for e in Folder(Places.of()).load(session).exchanges)
        assert plain == "/plain" and "the queue" in asking
        for file in home.path.glob("*/SKILL.md"):
            file.unlink()
        store.turn(session, "More.", "Done.")


@pytest.mark.parametrize(
    "prompt",
    [
        "[dark-mode]\nThe toggle is broken.\n\n---\n\nSee the log.",
        "[search-mode]\nWhat does that line do?",
        "<command-instruction>\nLook into the slow queue now.\n</command-instruction>",
        f"My prompts end in this:\n\n{FOOTER.format('/x')}\n\nWhy?",
        f"I keep getting these\n\n{DIRECTIVE}\n{MARK}",
        f"What is this?\n{MARK}",
        "<EXTREMELY_IMPORTANT>\nNever push to main.\n</EXTREMELY_IMPORTANT>\n\nFix it",
        "## Restored Session Memory\n\nis a heading that I want in the docs.",
        "<think>\nMy own notes.\n</think>",
        '<instruction name="style">\nBe brief.\n</instruction>',
    ],
)
def test_a_prompt_that_only_looks_like_a_form_stays(prompt):
    assert without_injected(prompt) == prompt


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("<think>Hm.</think>Yes.", "Yes."),
        ("<thinking>\nHm.\n```\ncode\n</thinking>\n\nOne.\n\n<think>\nHm.\n</think>\nTwo.", "One.\n\nTwo."),
        ("Hm.\n\nWell.\n</think>\n\nOne.\n\nHm.</think>Two.", "One.\n\nTwo."),
        ("<think>\nHm, I was cut sh", ""),
        ("§12§ §12§ Yes.", "Yes."),
        ("Yes. <dcp-message-id>m0015</dcp-message-id>", "Yes."),
        (f"I recall:\n{RECALL}\nYes.", "I recall:\nYes."),
    ],
)
def test_a_reply_keeps_its_answer(reply, words):
    assert cleaned("Well?", reply) == ["Well?", words]


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Well?", "Split the text at </think> and keep the rest."),
        ("Well?", 'Split at `</think>`, or at "</think>".'),
        ("Well?", "<think> opens the reasoning, and </think> closes it."),
        ("Well?", "The server sends:\n\n<think>\nHm.\n</think>\n\nStrip that."),
        ("Well?", "<think>Never closed.\n\nThe answer of a later step."),
        ("Why is there a stray </think>?", "It comes out as musing</think>answer."),
        ("Show a <system-reminder>.", "Here is one.\n\n<system-reminder>\nSave.\n</system-reminder>"),
    ],
)
def test_a_reply_about_tags_stays(prompt, reply):
    assert cleaned(prompt, reply) == [prompt, reply]


def test_an_exchange_that_is_one_of_our_commands_is_emptied():
    commands = tomllib.loads((ROOT / "mempalace_source_opencode/live/commands.toml").read_text("utf-8"))
    # The plugin puts this mark before each.
    templates = [f"[/{name}] {command.get('template', '')}" for name, command in commands.items()]
    earlier = "Call mempalace_search, and quote the best hits with their dates and sources. Search for: x"
    for template in (*templates, earlier, f"[search-mode]\nLook.\n\n---\n\n{earlier}"):
        assert cleaned(template.replace("$ARGUMENTS", "invoices"), "A quoted hit.") == [], template
    assert len(cleaned("Call mempalace_search for invoices, then fix the bug.", "Done.")) == 2


def test_a_plugins_helper_conversation_is_known_by_its_whole_title():
    assert is_helper_conversation(Header("ses_1", 0, 0, "opencode-mem capture"))
    assert not is_helper_conversation(Header("ses_1", 0, 0, "opencode-mem capture fails on Windows"))


FORMS = [case[role] for case in CASES for role in ("user", "assistant")]
SCRAPS = [
    *FORMS,
    MARK,
    DIRECTIVE,
    "<think>",
    "</think>",
    "```",
    "\n\n---\n\n",
    "\n",
    "\n\n",
    '"',
    ":",
    "word",
]


@given(st.lists(st.sampled_from(SCRAPS), max_size=8).map("".join), st.sampled_from(["user", "assistant"]))
def test_no_mixture_of_forms_changes_a_second_time(text, role):
    words = without_injected(text, role)
    assert without_injected(words, role) == words


def test_the_reply_to_a_bare_image_does_not_go_with_our_command_before_it(home, store):
    session = store.talk("[/mempalace-search] Search for: invoices", "A hit says quotedonyx.")
    store.turn(session, text("Continue.", synthetic=True), "Another says quotedjade.")
    store.turn(session, {"type": "file"}, "The picture shows a scannedopal.")
    sync()
    assert having("scannedopal") and not having("quoted")
