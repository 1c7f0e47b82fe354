"""Secrets in URLs and HTTP headers."""

from collections.abc import Iterator

from .values import SECRET_WORDS, Span, is_literal, is_placeholder, looks_made_up, looks_random, regex

_URL_PASSWORD = r"""(?x)
    :// [^\s:/?\#"'`<>\[]{0,100}+ : (?!\d{1,5}[/?\#,\s])                 # a user, not a host and port
    ([^\s"`]{1,200}?) @ (?=[\w.\[${<-])
    (?! [^\s/@"',]{0,100}+@ | \w{1,30}+/\w{1,30}+@[a-z-]{1,60}+\. )      # people leave @ and / unescaped
"""
_URL_TOKEN = r"://([\w.~%-]{20,200}+)(?::|:x-oauth-basic)?@"
_WEBHOOK = (
    r"://(?:hooks\.slack\.com/(?:services|workflows|triggers)|(?:\w{1,10}\.)?discord(?:app)?\.com/api/webhooks"
    r"|[\w-]{1,60}\.webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks/catch)/([\w/@-]{12,})"
)


def urls(text: str, folded: str) -> Iterator[Span]:
    for found in regex(_URL_TOKEN).finditer(text):
        if looks_random(found[1]):
            yield *found.span(1), "token"
    for found in regex(_URL_PASSWORD).finditer(text):
        if not is_placeholder(found[1]) and found[1].lower() not in SECRET_WORDS:
            yield *found.span(1), "password"
    for found in regex(_WEBHOOK).finditer(text):
        if looks_random(found[1].rpartition("/")[2], 6) and not is_placeholder(found[1]):
            yield *found.span(1), "webhook"


_AUTHORIZATION = r"""(?x)
    authorization (?:\\?["'`]\]?)? [ \t]{0,9} (?:=>|[:=, ]) [ \t]{0,9} \\?["'`]?
    (?:bearer|basic|token|bot|api-?key|key|negotiate|ntlm|ssws|dpop) [ ]{1,9}
    ([\w.~+/=:|%!@-]{4,}+)
"""


def authorization_headers(text: str, folded: str) -> Iterator[Span]:
    for found in regex(_AUTHORIZATION).finditer(folded):
        value = text[found.start(1) : found.end(1)].rstrip(".:")
        if (looks_made_up(value) or (is_literal(value) and not value.istitle())) and not is_placeholder(
            value
        ):
            yield found.start(1), found.start(1) + len(value), "authorization"
