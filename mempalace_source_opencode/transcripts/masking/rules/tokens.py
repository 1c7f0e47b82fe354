"""Tokens that providers mark with a prefix."""

from collections.abc import Iterator

from .values import Span, regex

_PROVIDER_TOKENS = {
    "anthropic-key": r"sk-ant-[\w-]{16,}",
    "openrouter-key": r"sk-or-v1-\w{20,}",
    "openai-key": r"sk-(?:proj|svcacct|admin|None)-[\w-]{16,}",
    "stripe-key": r"[sr]k_(?:live|test|prod)_\w{16,}|whsec_[\w+/=]{24,}",
    "github-token": r"gh[pousr]_[\w.-]{19,}\w|github_pat_\w{22,}",
    "gitlab-token": r"gl(?:pat|dt|rt|ptt|cbt|ft|imt|oas|agent|soat)-[\w-]{18,}(?:\.\w\w\.\w+)?",
    "aws-key": r"A(?:KIA|SIA|BIA|CCA)[A-Z0-9]{16}(?![A-Za-z0-9])|(?:ABSK|bedrock-api-key-)[\w+/=]{60,}",
    "google-key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{30,}|AQ\.Ab[\w-]{30,}",
    "slack-token": r"xox[abcdeoprs][-.][\w.%-]{16,}\w|xapp-\d-[\w-]{20,}",
    "npm-token": r"npm_[A-Za-z0-9]{30,}",
    "pypi-token": r"pypi-Ag[\w-]{40,}",
    "huggingface-token": r"hf_(?:oauth_)?[A-Za-z0-9]{30,}|api_org_[A-Za-z0-9]{30,}",
    "docker-token": r"dckr_[po]at_[\w-]{24,}",
    "sendgrid-key": r"SG\.[\w-]{20,24}\.[\w-]{30,}",
    "telegram-token": r"(?:(?<=/)bot)?\d{8,10}:AA[\w-]{30,}",
    "azure-key": r"[\w~.-]{3}\dQ~[\w~.-]{31,}",
    "private-key": r"AGE-SECRET-KEY-1[A-Z0-9]{40,}",
    "jwt": r"(?<![\w-]-)eyJ[\w-]{10,4000}+\.(?:[\w-]{8,}|(?=\.\w))(?:\.{1,2}[\w-]{8,}){0,3}",
    # Smaller providers' keys are known by their look, but for those that look like a hash or an id.
    "api-key": r"""
        (?: do[opr]_v1_ | shp[a-z]{2}_ | sbp_ | lsv2_\w\w_ | pul- | PMAK- | rubygems_ | xkeysib- | ctx7sk-
          | sntryu_ | dapi | SK | fc- | sk-lf- | pat[A-Za-z0-9]{14}\. ) (?=[0-9a-f-]{24}) [\w-]{32,}
        | NRAK-[A-Z0-9]{27} | (?:fw|rnd)_[A-Za-z0-9]{24,28}\b | ATATT[\w=-]{100,} | [0-9a-f]{32}-us\d{1,2}\b
    """,
}
_KINDS = list(_PROVIDER_TOKENS)
# A token starts a word, or follows an escape such as \n, %20 or a colour code.
_TOKEN_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;]\dm)|(?<=[\[;]\d\dm))"
_ANY_TOKEN = f"(?x){_TOKEN_START}(?:({')|('.join(_PROVIDER_TOKENS.values())}))"
# x for what tokens are made of, a space for white space, and a dot for the rest.
_TOKEN_CHARACTERS = bytes(
    ord("x" if chr(code).isalnum() or chr(code) in "_-~" else " " if code <= 32 else ".")
    for code in range(256)
)
_STAND_IN = r"(?i)[-_]x{8,}$|EXAMPLE$|[-_]your[-_]"
_LONG_RUN = b"x" * 20


def provider_tokens(text: str, narrow: bytes) -> Iterator[Span]:
    runs, end = narrow.translate(_TOKEN_CHARACTERS), 0
    while (run := runs.find(_LONG_RUN, end)) >= 0:
        start = max(end, runs.rfind(b" ", end, run), run - 60)
        end = runs.find(b" ", run)
        end = len(text) if end < 0 else end
        if not regex(r"[0-9]|[A-Z][a-z]{0,2}[A-Z]").search(text, start, end):
            continue
        for found in regex(_ANY_TOKEN).finditer(text, start, end):
            if not regex(_STAND_IN).search(found[0][:200]):
                yield *found.span(), _KINDS[(found.lastindex or 1) - 1]
