"""Separates what was really said from what plugins, commands and a model's reasoning put into a message.

Filed recall would be recalled and filed again, and boilerplate buries the rest. But people also write about
these things, and a transcript may be the only copy. So a form is removed only where its program would put
it: whole, on lines of its own or at the message's edge, and not in a code fence.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ..model import Block, Exchange, Header, Role
from .exchanges import joined_by_speaker

# Raise it when a change to what is kept should reach the transcripts already written.
KEEPING_VERSION = 2

_MOST_LAYERS = 8
_PROMPTS: tuple[Role, ...] = ("user",)
_REPLIES: tuple[Role, ...] = ("assistant",)
_BOTH = _PROMPTS + _REPLIES


class Tag(NamedTuple):
    """A block between an opening and a closing tag."""

    roles: tuple[Role, ...]
    name: str
    brackets: str = "<>"
    # What the block must match, from its opening tag on, where the name alone proves too little.
    proof: str = ""
    # After "It looks like this:" it is an example.
    can_be_example: bool = False
    # The reply may go on in the line of the closing tag.
    is_reasoning: bool = False


class Shape(NamedTuple):
    """Text that a pattern matches from the start of a message. Only messages with the `hint` are tried.

    A group `unbounded` has no mark at one end: it is taken to reach the edge of its part.
    """

    roles: tuple[Role, ...]
    hint: str
    pattern: str
    # What takes its place, or None to leave it.
    kept: Callable[[re.Match[str]], str | None] = lambda found: ""


def _is_quoted(text: str, position: int) -> bool:
    """Whether what starts here is in a code fence, or is introduced as an example."""
    fences = len(re.findall(r"(?m)^ {0,3}(?:```|~~~)", text[:position]))
    return fences % 2 == 1 or _is_introduced(text, position)


def _is_introduced(text: str, position: int) -> bool:
    return text[max(0, position - 20) : position].rstrip().endswith((":", "："))


def _command(found: re.Match[str]) -> str:
    """The command as the person typed it."""
    parts = found.groupdict()
    name = re.split(r"[/\\]", (parts.get("name") or "").strip().rstrip("/\\"))[-1]
    words = (parts.get("words") or parts.get("arguments") or "").strip("\r\n")
    typed = " ".join(filter(None, (name and f"/{name}", words)))
    return typed + ("\n\n" if words else " ") if typed and found.end() < len(found.string) else typed


def _has_words_after(found: re.Match[str]) -> bool:
    """OpenCode puts the person's words after a template only if it has no place for them, such as `$ARGUMENTS`."""
    rest = found.string[found.end() :]
    tags = {form.name: form for form in FORMS if isinstance(form, Tag) and "user" in form.roles}
    return bool(_without_blocks(rest, tags, "").strip())


def _instruction(found: re.Match[str]) -> str | None:
    return _command(found) if found["request"] or _has_words_after(found) else None


def _skill(found: re.Match[str]) -> str | None:
    """It stays whole unless something shows that none of the person's words are inside it."""
    if _is_quoted(found.string, found.start("footer")):
        return None
    template, text = _template_in(found["name"].strip()), found["unbounded"].strip()
    if re.search(r"\$(?:ARGUMENTS|\d)", template):
        return None
    return _command(found) if template.endswith(text) or _has_words_after(found) else None


def _template_in(folder: str) -> str:
    file = Path(folder, "SKILL.md")
    try:
        is_local = not folder.startswith(("//", "\\\\")) and file.is_file()
        return file.read_bytes().decode(errors="replace").strip() if is_local else ""
    except OSError:
        return ""


def _before(found: re.Match[str]) -> str | None:
    return None if _is_quoted(found.string, found.end("words")) else found["words"]


def _unless_shown(found: re.Match[str]) -> str | None:
    """For a message that is known only by its last line, which a person may have pasted to ask about it."""
    opening = found.string.partition("\n")[0].rstrip()
    is_shown = opening.endswith((":", "?", "：", "？")) or _is_quoted(found.string, found.start("mark"))
    has_words_first = re.search(r"\n(?:\[SYSTEM DIRECTIVE|<system-reminder>)", found[0])
    return None if is_shown or has_words_first else ""


def _answers(found: re.Match[str]) -> str | None:
    """A transcript joins the steps of a reply, so past the first only the tag's own paragraph is sure to go."""
    first, *steps, last = found.string.split("</think>")
    is_talk = re.search(r"(?i)\btags?\b", first[-200:]) or not re.search(
        r"(?:\A|[\w\n.!?…)。！？])\Z", first[-1:]
    )
    if is_talk or "<think>" in found.string or _is_quoted(found.string, len(first)):
        return None
    if any(step.endswith((" ", "`", '"', "'")) or _is_quoted(step, len(step)) for step in steps):
        return found.string[len(first) + len("</think>") :].lstrip()
    answers = [step.strip().rpartition("\n\n")[0] for step in steps]
    return "\n\n".join(filter(None, [*answers, last.lstrip()]))


_LINES = r"(?:[^\n]++(?:\n|\Z))"
_RULE = r"\r?\n\r?\n---(?:\r?\n\r?\n|\s*\Z)"
_MODE = r"\[(?:search|analyze|ultrawork|team|hyperplan)-mode\]\r?\n"
_INTERNAL = r"(?:<!-- OMO_INTERNAL_[A-Z_]+ -->\s*+)++"
# Its text has blank lines of its own, so each known form is followed to its end.
_CONTEXT_LOAD = rf"""(?x) (?: \s*+ \[SYSTEM[ ][—–-][ ]MemPalace[ ]Context[ ]Load\]\r?\n
    (?: \[MemPalace[ ]Project[ ]Wing\]\n {_LINES}*+ \n )?
    (?: .{{3000,4000}}? \n\.\.\.\[Memory[ ]Truncated\]
      | .{{0,2000}}? \n<!--[ ]MEMPALACE[ ]-->
      | Spawn[ ]a[ ]background .{{0,2000}}? when[ ]the[ ]notification[ ]arrives\.
      | (?: (?:Wake-up[ ]text|\#\#[ ]L0) .{{0,4000}}? \n\n )?                 # `mempalace wake-up`
        \#\#[ ](?:L1|Palace[ ]is[ ]busy) {_LINES}++ (?: \n\[[^\n]*\]\n (?:[ ][ ]{_LINES})++ )*+
      | (?:Wake-up[ ]text|\#\#[ ]L0) {_LINES}++ \nNo[ ]palace[ ]found {_LINES}
      | {_LINES}*+ )
    \n{{0,2}} )++
"""
_DIRECTIVE = rf"""(?x) (?:(?:ultrawork|ulw)\s++)? \[SYSTEM[ ]DIRECTIVE:[ ]OH-MY-OPEN[^\]\n]*+\][ ]*+\r?\n
    (?: .*? (?-x:{_INTERNAL})
      | .*? ^\[Status:[^\n]*+ \s*+ (?:Remaining[ ]tasks:\s*+ (?:-[ ]{_LINES})*+ \s*+)?
      | .*? {_RULE}
      | (?P<unbounded> .* \n\n (?=[^\n]*[?？]\s*\Z) | .* ) )                  # Up to a question about it
"""
_SLASH_COMMAND = r"""(?x) <auto-slash-command>\s*+ \#[ ]/(?P<name>\S++)[ ]Command\b
    (?= (?: .{0,2000}? ^\*\*User[ ]Arguments\*\*:[ ]
            (?P<arguments>(?:(?!\n\*\*(?:Model|Agent|Scope)\*\*:|\n</auto-slash-command>).)*+) )? )
    (?> .*? (?: ^\#\#[ ]User[ ]Request\s*?\n | (?=^</auto-slash-command>) ) )
    (?P<words>.*?) ^</auto-slash-command> \s*+
"""
_INSTRUCTION = r"""(?x) <(?P<kind>command|skill)-instruction>\r?\n
    (?:Base[ ]directory[ ]for[ ]this[ ]skill:[ ](?P<name>[^\n]++))?+ (?>.*?</(?P=kind)-instruction>) \s*+
    (?: <session-context> (?>.*?</session-context>) \s*+ )?
    (?: <(?P<request>user-request|user-task)> (?P<words>.*?) </(?P=request)> \s*+ )?
"""
_SKILL = r"""(?x) (?P<unbounded>.*? \n\r?\n) (?P<footer>Base[ ]directory[ ]for[ ]this[ ]skill:[ ]) (?P<name>[^\n]++) \n
    Relative[ ]paths[ ]in[ ]this[ ]skill [^\n]*+ (?:\n\r?\n|\s*+\Z)
"""
# Up to the end of the last memory. Plain paragraphs after that may be the person's.
_MEMORIES = rf"""(?x) \#\#[ ](?:Relevant[ ]Memories[ ]from[ ]Previous[ ]Sessions|Restored[ ]Session[ ]Memory)\r?\n
    .* ^(?:-[ ]\[[SL]TM\]|\#\#\#[ ]Memory[ ]\d) [^\n]*+\n? {_LINES}*+ (?: \s*+ (?=\#|_|-[ ]|Tags:) {_LINES}++ )*+ \s*+
"""
_ECHOED_ID = r"<(dcp-message-id|acp)(?: [^<>\n]{0,200})?>[mb]\d+</\1>|§\d+§"

FORMS: tuple[Tag | Shape, ...] = (
    # Recall: ours, and other memory plugins'.
    Tag(_BOTH, "mempalace-recall"),
    Tag(_BOTH, "memory_context"),  # opencode-mem
    Tag(_BOTH, "opencode-mem-context"),
    Tag(_BOTH, "claude-mem-context"),
    Tag(_BOTH, "hindsight_memories"),
    Tag(_BOTH, "MemPalace Identity", "[]"),  # opencode-mempalace-persistence
    Tag(_BOTH, "MemPalace Recall", "[]"),
    Tag(_BOTH, "MemPalace L1", "[]"),
    Shape(_PROMPTS, "MemPalace Context Load]", _CONTEXT_LOAD),  # opencode-mempalace and its forks
    Shape(_PROMPTS, " Memor", _MEMORIES),  # psychmem, opencode-mem
    # Modes and nudges: oh-my-openagent's, unless another is named.
    Shape(_PROMPTS, "[SYSTEM DIRECTIVE: ", _DIRECTIVE),
    Shape(_PROMPTS, "<!-- OMO_INTERNAL_", rf"<system-reminder>(?>.*?^{_INTERNAL})"),
    Shape(_PROMPTS, "<!-- OMO_INTERNAL_", rf"(?>(?P<unbounded>.*?)^(?P<mark>{_INTERNAL}))\Z", _unless_shown),
    Shape(_PROMPTS, "[BACKGROUND TASK", rf'\[BACKGROUND TASK COMPLETED\] Task "{_LINES}\s*+'),
    Shape(_PROMPTS, "-mode]", rf"{_MODE}.*?{_RULE}"),
    Shape(
        _PROMPTS,
        "-mode]",
        rf"(?P<words>.*?){_RULE}{_MODE}(?:MAXIMIZE SEARCH|ANALYSIS MODE)(?P<unbounded>.*)",
        _before,
    ),
    Shape(
        _PROMPTS, "-mode>", rf"<((?:ultrawork|search|analyze|hyperplan)-mode)>\r?\n.*?^</\1>(?:{_RULE}|\s*+)"
    ),
    Shape(
        _PROMPTS, "-mode>", rf"(?>(?P<words>.*?){_RULE}<(ultrawork-mode)>\n).*?^</\2>(?:{_RULE})?", _before
    ),
    Tag(_PROMPTS, "EXTREMELY_IMPORTANT", proof=r"(?i).{0,400}(?:superpowers|skills)", can_be_example=True),
    Tag(_PROMPTS, "system-reminder"),  # OpenCode, and many plugins
    Tag(_PROMPTS, "system_reminder"),
    # Skills and commands, expanded.
    Shape(_PROMPTS, "<auto-slash-command>", _SLASH_COMMAND, _command),
    Shape(_PROMPTS, "-instruction>", _INSTRUCTION, _instruction),
    Shape(
        _PROMPTS,
        "<skill_content",
        r'<skill_content name="(?P<name>[^"\n]++)">\n.*?^</skill_content>\s*+',
        _command,
    ),
    Shape(_PROMPTS, "Base directory for this skill: ", _SKILL, _skill),
    # Tags that a model saw in its prompt, and echoed.
    Tag(_REPLIES, "system-reminder", can_be_example=True),
    Tag(_REPLIES, "system_reminder", can_be_example=True),
    Tag(_BOTH, "dcp-system-reminder", can_be_example=True),  # opencode-dynamic-context-pruning
    Tag(_BOTH, "dcp-message-id"),
    Tag(_BOTH, "instruction", proof=r'<instruction name="(?:context|ctx|deferred)_'),  # magic-context
    Shape(_REPLIES, "", rf"(?:(?:{_ECHOED_ID})(?:\s++|\Z))++"),
    Shape(_REPLIES, "</dcp-", r"(?P<words>.*[.!?。]) ?<dcp-message-id>m\d+</dcp-message-id>\s*+\Z", _before),
    # Reasoning that a model's server did not take out.
    *(
        Tag(_REPLIES, name, can_be_example=True, is_reasoning=True)
        for name in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
    ),
    Tag(_REPLIES, "THINK", "[]", can_be_example=True, is_reasoning=True),
    Shape(
        _REPLIES, "</think>", "(?P<unbounded>.*?)</think>.*", _answers
    ),  # The server's template supplied the opening tag.
    Shape(_REPLIES, "<think>", rf"<think>(?! )(?!.*</think>)\n?{_LINES}*+\s*+\Z"),  # Cut short.
)

_UNBOUNDED_HINTS = {form.hint for form in FORMS if isinstance(form, Shape) and "<unbounded>" in form.pattern}

# How the templates of our own commands begin.
_OWN_COMMANDS = (
    r"\[/mempalace-[a-z-]+\]",
    # Those of 0.1.0, which OpenCode's stores still hold.
    r"Load the mempalace skill and tell me briefly what it offers\.",
    r"Run `[^`\n]+ init --yes \.` in this project's root\. If this project already has a wing, keep that one",
    r"Call mempalace_mine with this project's wing on its root, or on the folder that I name here",
    r"Call mempalace_mine_session and report the result\.",
    r"Call mempalace_search, and quote the best hits with their dates and sources\. Search for:",
    r"Call mempalace_status and mempalace_kg_stats, and sum them up in a few lines\.",
)
_HELPER_TITLES = {"opencode-mem capture", "opencode-mem profile cleanup", "opencode-mem internal generation"}


def is_helper_conversation(header: Header) -> bool:
    """Whether a plugin started it for its own work, without naming a parent."""
    return header.title in _HELPER_TITLES


def is_own_command(words: str) -> bool:
    return bool(re.match(rf'\s*+"?(?:{"|".join(_OWN_COMMANDS)})', words))


def with_known_skill(previous: Exchange, exchange: Exchange) -> Exchange:
    """A skill that was once known to have none of the person's words stays a name when its file is gone."""
    for then, now in zip(previous.blocks[:1], exchange.blocks, strict=False):
        found = now.role == "user" and then != now and re.match(_SKILL, now.text, re.DOTALL)
        if found and then.text == _command(found) + now.text[found.end() :]:
            return replace(exchange, blocks=[then, *exchange.blocks[1:]])
    return exchange


def may_be_unbounded(exchange: Exchange) -> bool:
    return any(hint in block.text for block in exchange.blocks for hint in _UNBOUNDED_HINTS)


def remove_injected(exchange: Exchange, *, is_joined: bool = False) -> None:
    """`is_joined`: from a transcript, where a blank line may be the edge of a part with real words beyond it."""
    parts = list(takewhile(lambda block: block.role == "user", exchange.blocks))
    prompt = joined_by_speaker(
        Block("user", without_injected(part.text, is_joined=is_joined)) for part in parts
    )
    words = prompt[0].text if prompt else ""
    if is_own_command(words):
        # The reply quotes the palace. Filed, the quotation would outlive its source.
        exchange.blocks, exchange.files, exchange.commands, exchange.errors = [], [], [], []
        return
    exchange.blocks[: len(parts)] = prompt
    for block in exchange.blocks:
        if block.role == "assistant":
            block.text = without_injected(block.text, "assistant", words, is_joined=is_joined)


def without_injected(text: str, role: Role = "user", prompt: str = "", *, is_joined: bool = False) -> str:
    """The speaker's own words, verbatim. Applying it again changes nothing. A reply comes with its `prompt`."""
    # Plugins stack, each around the others' text, so removing one form can bring another to the edge.
    words = text
    for _ in range(_MOST_LAYERS):
        forms = [form for form in FORMS if role in form.roles and _may_apply(form, words, prompt)]
        shorter = _without_shapes(words, [form for form in forms if isinstance(form, Shape)], is_joined)
        shorter = _without_blocks(
            shorter, {form.name: form for form in forms if isinstance(form, Tag)}, prompt
        )
        if len(shorter) == len(words):
            return words
        words = shorter
    # No real stack is this deep. Leaving such text whole keeps the time linear and the result stable.
    return text


def _may_apply(form: Tag | Shape, text: str, prompt: str) -> bool:
    if isinstance(form, Tag):
        return f"/{form.name}" in text
    # Whoever asks about a tag gets an answer that mentions it.
    return form.hint in text and not (form.hint.endswith("think>") and "think>" in prompt)


def _without_shapes(text: str, shapes: Sequence[Shape], is_joined: bool) -> str:
    for shape in shapes:
        # `opencode run` puts a prompt in quotes.
        body = text.lstrip()
        quote = '"' if body.startswith('"') and body.endswith('"') and shape.roles == _PROMPTS else ""
        body = body[1:-1] if quote else body
        found = re.match(shape.pattern, body, re.DOTALL | re.MULTILINE)
        if found and is_joined and "\n\n" in (found.groupdict().get("unbounded") or ""):
            continue
        if found and (kept := shape.kept(found)) is not None:
            words = kept + body[found.end() :]
            text = f"{quote}{words}{quote}" if words.strip() else ""
    return text


def _without_blocks(text: str, tags: dict[str, Tag], prompt: str) -> str:
    kept, position = [], 0
    for start, end in _blocks(text, tags, prompt) if tags else ():
        kept.append(text[position:start])
        position = _after_line_breaks(text, end)
    if not kept:
        return text
    if text[position:].strip() in ("", '"'):
        # The line breaks before a closing block were the plugin's too.
        words = "".join(kept).rstrip("\r\n") + text[position:].strip()
        return "" if words.strip() in ("", '""') else words
    return "".join(kept) + text[position:]


def _after_line_breaks(text: str, position: int) -> int:
    breaks = re.compile(r"(?:[ \t]*+\r?\n)*+").match(text, position)
    return breaks.end() if breaks else position


def _blocks(text: str, tags: dict[str, Tag], prompt: str) -> Iterator[tuple[int, int]]:
    tag_or_fence = (
        rf"(?<!`)[<\[](/?)({'|'.join(tags)})(?: [^<>\]\n]{{0,200}})?[>\]]|(?<![^\n]) {{0,3}}(```|~~~)"
    )
    marks = [m for m in re.finditer(tag_or_fence, text) if m[3] or m[0][0] == tags[m[2]].brackets[0]]
    first = len(text) - len(text.lstrip().removeprefix('"'))
    last = len(text.rstrip().removesuffix('"'))
    closers = _closers(text, marks)
    asked_about = {name for name in tags if f"{name}>" in prompt}
    fence, end = "", 0
    for mark in marks:
        start = mark.start()
        if start < end:
            continue
        if mark[3]:
            fence = "" if fence == mark[3] else fence or mark[3]
        elif (closer := closers.get(start)) and (not fence or closer.end() >= last):
            tag = tags[mark[2]]
            is_example = _is_introduced(text, start) or (tag.name in asked_about and start != first)
            is_proven = re.compile(tag.proof, re.DOTALL).match(text, start, closer.end())
            starts_line = start in (first, end) or text[start - 1] == "\n"
            is_block = _stands_apart(tag, mark, closer, starts_line, ends_message=closer.end() >= last)
            if is_block and is_proven and not (tag.can_be_example and is_example):
                yield start, closer.end()
                end = closer.end()


def _stands_apart(
    tag: Tag, opener: re.Match[str], closer: re.Match[str], starts_line: bool, *, ends_message: bool
) -> bool:
    text = opener.string
    if _is_tall(text, opener) and _is_tall(text, closer):
        return starts_line or ends_message
    # "<tag> is what I see, and it ends with </tag>" is a sentence.
    if tag.is_reasoning:
        return starts_line and not text[opener.end()] == text[closer.start() - 1] == " "
    return starts_line and (ends_message or text[closer.end()] in "\r\n<") and text[opener.end()] != " "


def _is_tall(text: str, tag: re.Match[str]) -> bool:
    """Whether a line break parts the tag from the block's content."""
    return text.endswith("\n", 0, tag.start()) if tag[1] else text.startswith(("\n", "\r\n"), tag.end())


def _closers(text: str, marks: list[re.Match[str]]) -> dict[int, re.Match[str]]:
    """The closing tag for each opening tag's place."""
    closers = {}
    # Recalled text can mention these tags, paired or not, so tall tags are first paired among themselves.
    for tall_only in (False, True):
        opened: dict[str, list[int]] = {}
        for mark in marks:
            if mark[3] or (tall_only and not _is_tall(text, mark)):
                continue
            if not mark[1]:
                opened.setdefault(mark[2], []).append(mark.start())
            elif opened.get(mark[2]):
                closers[opened[mark[2]].pop()] = mark
    return closers
