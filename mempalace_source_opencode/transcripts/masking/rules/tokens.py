"""Tokens that providers mark with a prefix."""

from collections.abc import Iterator

from .values import Span, looks_random, regex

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
    "discord-token": r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
    "azure-key": r"[\w~.-]{3}\dQ~[\w~.-]{31,}",
    "private-key": r"AGE-SECRET-KEY-1[A-Z0-9]{40,}",
    "jwt": r"(?<![\w-]-)eyJ[\w-]{10,4000}+\.(?:[\w-]{8,}|(?=\.\w))(?:\.{1,2}[\w-]{8,}){0,3}",
    "api-key": r"""
        (?: sk- | sk_ | csk- | gsk_ | xai- | pplx- | r8_ | nvapi- | tvly- | fw_ | pcsk_ | lsv2_ | tgp_v1_
          | do[opr]_v1_ | shp(?:at|ca|pa|ss)_ | sbp_ | sb_secret_ | lin_api_ | ntn_
          | secret_ | figd_ | sntry[su]_ | gl(?:sa|c)_ | hv[sbr]\. | dp\.(?:pt|st|sa|ct)\. | pul- | PMAK-
          | ATATT | ATCTT | nf[pcou]_ | vc[pkiar]_ | pscale_ | tskey- | rubygems_ | sq0(?:atp|csp)- | NRAK-
          | xkeysib- | ph[xs]_ | fm2_ | rnd_ | ops_eyJ | napi_ | wandb_v1_ | cf[ua]t_ | ctx7sk-
        ) (?=[\w-]{0,24}?[A-Za-z0-9]{9}) [\w-]{24,} (?:[+/=][\w+/=-]{8,}|={1,2})?
        | [A-Za-z0-9]{14}\.atlasv1\.[\w-]{50,} | EAA[A-Z][A-Za-z0-9]{90,}+(?![+/=]) | sk\.eyJ[\w.-]{40,}[\w-]
        | dapi[0-9a-f]{32,} | (?:SK|key-|fc-)[0-9a-f]{32}\b | [0-9a-f]{32}-us\d{1,2}\b
        | re_[A-Za-z0-9]{8}_[A-Za-z0-9]{24}\b | pat[A-Za-z0-9]{14}\.[0-9a-f]{64}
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
            kind = _KINDS[(found.lastindex or 1) - 1]
            if _is_real_token(found[0], kind):
                yield found.start(), found.end(), kind
                if kind == "aws-key" and (secret := regex(_AWS_SECRET).match(text, found.end())):
                    yield secret.start(1), secret.end(1), kind


# The secret half has no prefix, but is usually pasted right after the id.
_AWS_SECRET = r"(?s).{0,60}?(?<![\w+/])(?![0-9a-f]{40})((?=[\w+/]{0,39}[A-Z])[A-Za-z0-9+/]{40})(?![\w+/])"


def _is_real_token(token: str, kind: str) -> bool:
    if regex(r"(?i)[-_]x{8,}$|EXAMPLE$|[-_]your[-_]").search(token[:200]):
        return False
    # Only the short and common prefixes also begin ordinary names, such as sk-learn or secret_manager.
    return kind not in ("api-key", "discord-token") or looks_random(token[-24:]) or looks_random(token)
