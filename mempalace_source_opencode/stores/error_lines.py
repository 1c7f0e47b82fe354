"""The few lines of a command's output, or of a tool's error, that say what went wrong.

Most failing commands are piped into `tail` or the like and exit with 0, so the shape of a line decides.
"""

import re
from collections.abc import Iterator

from .decoding import OUTPUT_END

# The first lines name the cause, and the last sum up.
_FIRST, _LAST = 3, 2
# Far more than is shown, so that masking sees a secret whole before the line is shortened.
_WIDTH = 1000

# Every line that `_ERROR` or `_TROUBLE` matches has one of these, in lower case. They are much quicker to find.
_CUES = (
    *(
        "err",
        "fail",
        "fatal",
        "panic",
        "exception",
        "not ",
        "no such",
        "denied",
        "refused",
        "fault",
        "unable",
    ),
    *("invalid", "time", "conflict", "rejected", "undefined", "e: ", "e   ", "***", "curl: ", "elifecycle"),
    *"✗✘✕✖×",
)
_CUE = re.compile("|".join(map(re.escape, _CUES)))
_ERROR = re.compile(
    r"""
    # Compilers, git, databases: `error: …`, `a.c:3:1: fatal error: …`, `a.ts(3,1): error TS2304: …`
      (?:^|[:\]]\s+|\s-\s)(?i:(?:\w+\ )?error|fatal|panic)(?:\[[\w-]+\]|\ [A-Z]*\d+(?:\ \(\w+\))?)?:(?:\s|$)
    # Exceptions.
    | (?:^|:\ |"\ |^Uncaught\ )(?:[\w$]+(?:\.|::))*(?:[A-Z]\w*)?(?:Error|Exception)(?:\ \[\w+\])?:\ \S
    | ^(?:Assertion|NotImplemented|Memory)Error$ | \ \((?:\w+::)*[A-Z]\w+Error\)$ | \bpanicked\ at\b
    # Test runners, linters and logs.
    | (?:^\W{0,5}|[\d\]Z:]\s+\[?)(?:FAIL|FAILED|FAILURE|ERROR|FATAL)\b(?!\s*=) | \ FAILED(?:$|\ in\ |\ +\[)
    | ^E(?::\ |\ {3}) | ^\(fail\) | ^not\ ok\ \d | ^[✗✘✕✖×]\  | ^\d+:\d+\s+error\s
    | ^(?:[=\ ]*|Tests?:?\s+|Found\ |.*\ passed,\ )[1-9]\d*\ (?:failed|failing|errors?)\b
    # Package managers and other tools.
    | ^npm\ (?:ERR!|error)\ (?!A\ complete\ log|syscall|errno|path) | ^ERR_[A-Z_]+ | ^ELIFECYCLE | ^error\ [A-Z]
    | ^g?make(?:\[\d+\])?:\ \*\*\* | ^curl:\ \(\d+\) | ^CONFLICT\ \( | ^!\ \[(?:remote\ )?rejected\]
    | ^(?:Failed\ to|Unable\ to|Cannot|Could\ not|Error\ response\ from|Segmentation\ fault)\b
    | undefined\ reference\ to | terminated\ command\ after\ exceeding\ timeout
    # The shell and the system.
    | :\ (?i:(?:command\ )?not\ found|no\ such\ file\ or\ directory|permission\ denied|connection\ refused
        |operation\ not\ permitted|connection\ timed\ out)(?:$|[:.]|\ \()
    | is\ not\ recognized\ as\ (?:an?|the)\b
    """,
    re.VERBOSE,
)
# Enough where the exit status has said that the command failed.
_TROUBLE = re.compile(
    r"(?i)(?<![\w/.-])(?:errors?|failed|failure|fatal|cannot|could not|unable to|not found|no such|denied"
    r"|refused|invalid|timed out)(?![\w/-]|\.\w)"
)
# JSON, source code, comments, lines that grep found, and the tags that OpenCode adds.
_QUOTED = re.compile(
    r"""["{<]|\[\s*["{]|//|/?\*\s|#\s|\d+\s*[|│]|(?:raise|throw|return|except|catch)\b"""
    r"""|\w+\??: (?:[^ ]+|.*["'`)\]}])[,;]$|.*[{(]$|[^\s:]+:\d+:(?:\s\s|(?!in )[^\s\d])"""
)
_HUNK = re.compile(r"^(?:@@ -\d.*\n(?:[-+ \\].*(?:\n|\Z)|\n(?=[-+ ]))*|[-+](?!-- FAIL).*)", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# A line from inside one of these could not be recognised for what it is.
_KEY = re.compile(r"-----BEGIN .*?(?:-----END [^\n]*|\Z)", re.DOTALL)
_PRIVATE = re.compile(r"<private>(?:.*</private>|.*)", re.DOTALL | re.IGNORECASE)
_EXIT_NOTICE = re.compile(r"(?:Command e|E)xited with code|\(no output\)")
# Commands that only show what is in files, or set the scene for one that does.
_VIEWER = re.compile(
    r"\s*(?:$|(?:cd|echo|printf|true|ls|find|cat|bat|nl|head|tail|less|sed|awk|cut|sort|uniq|wc|jq|diff|[ef]?grep|rg"
    r"|xargs\s+(?:grep|rg|cat)|git\s+(?:-C\s+\S+\s+|--no-pager\s+)*(?:diff|show|log|grep|blame|status))(?!\S))"
)
_STRING = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+"|\\.""", re.DOTALL)
# As in `rm: cannot remove …`. It counts only if the command names that program.
_COMPLAINT = re.compile(
    r"^ *(?:[\w./-]{0,200}/)?([\w.+-]{1,40}): (?!warning)(?=.{0,500}\b(?i:error|fail|cannot|can't|not |no such"
    r"|no module|denied|invalid|unrecognized|unknown|missing|unexpected|unterminated)).*",
    re.MULTILINE,
)
_WORD = re.compile(r"[\w.+-]+")
# The person stopped the call. Nothing went wrong.
_STOPPED = re.compile(
    r"(?:Error: )?(?:The user (?:rejected|dismissed|has specified)|Tool execution (?:was )?(?:aborted|interrupted)"
    r"|The operation was aborted|Interaction cancelled|(?:Step|Session) interrupted)"
)


def in_message(message: str) -> list[str]:
    """A tool's own error. After its first line it often quotes a file."""
    if _STOPPED.match(message):
        return []
    first, _, rest = _cleaned(message).strip().partition("\n")
    return _few([first.strip(), *_matching(rest, _ERROR)]) if first else []


def in_output(output: str, command: str, *, failed: bool) -> list[str]:
    output = _cleaned(output)
    lines, complaints = [*_matching(output, _ERROR)], _complaints(output, command)
    if not (lines or failed):
        return _few(complaints)
    if all(map(_VIEWER.match, re.split(r"&&|[|;\n]", _STRING.sub("''", command)))):
        return _few(
            complaints or [line for line in lines if "git " in command and line.startswith("fatal: ")]
        )
    # The last resort serves any tool in any language.
    return _few(
        lines or complaints or [*_matching(output, _TROUBLE)] or [*filter(_is_sentence, _lines(output))][-1:]
    )


def _complaints(output: str, command: str) -> list[str]:
    found = [*_COMPLAINT.finditer(output)] if ": " in output else []
    programs = {"sh", "bash", "zsh", *_WORD.findall(_STRING.sub("", command))} if found else ()
    return [line[0].strip() for line in found if line[1] in programs]


def _cleaned(text: str) -> str:
    if len(text) > 2 * OUTPUT_END:
        head, tail = text[:OUTPUT_END].rpartition("\n")[0], text[-OUTPUT_END:].partition("\n")[2]
        # A message's only line has to give its start.
        text = f"{head or _bounded(text[:OUTPUT_END])}\n{tail}"
    text = _KEY.sub("…", _COLOUR.sub("", text))
    return _PRIVATE.sub("…", text) if "</" in text and "</private>" in text.lower() else text


def _lines(text: str) -> list[str]:
    return [line.strip() for line in _HUNK.sub("", text.replace("\r\n", "\n")).splitlines()]


def _matching(text: str, pattern: re.Pattern[str]) -> Iterator[str]:
    lowered = text.lower()
    if not any(map(lowered.__contains__, _CUES)):
        return
    lines = [*filter(None, _lines(text))]
    for at, line in enumerate(lines):
        start = line[:_WIDTH]
        if _CUE.search(start.lower()) and pattern.search(start) and not _QUOTED.match(start):
            yield line
            if line.endswith(":"):
                yield from filter(_is_sentence, lines[at + 1 : at + 2])


def _is_sentence(line: str) -> bool:
    """A value on a line of its own may be a secret that only the lines around it give away."""
    return (" " in line or not line.isascii()) and not (
        _QUOTED.match(line[:_WIDTH]) or _EXIT_NOTICE.match(line)
    )


def _few(lines: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    del distinct[_FIRST:-_LAST]
    return [*filter(None, map(_bounded, distinct))]


def _bounded(line: str) -> str:
    """Cut between words. A word that runs on for as long again is left out."""
    if len(line) <= 2 * _WIDTH:
        return line
    words = line[: 2 * _WIDTH].rpartition(" ")[0]
    return words and f"{words} …"
