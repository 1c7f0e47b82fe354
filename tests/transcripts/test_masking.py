import base64
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode.transcripts.masking.echoes import Echoes
from mempalace_source_opencode.transcripts.masking.masker import MARKER, Masker, mask_echoes

from ..helpers import made_up_secrets as made_up

TOKEN = made_up.token(Random(1), ("github-token", "ghp_", (made_up.ALNUM, 36)))
KEY_LINE = made_up.draw(Random(1), made_up.BASE64, 64)
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


def mask(text, **settings):
    return Masker(**settings).mask(text)


@pytest.mark.parametrize("shape", made_up.TOKEN_SHAPES, ids=lambda shape: shape[0])
def test_the_marker_names_the_provider(shape):
    token = made_up.token(Random(0), shape)
    assert mask(f"Use {token}, please.") == f"Use [masked:{shape[0]}], please."


@pytest.mark.parametrize("seed", range(3))
def test_no_made_up_secret_leaks(seed):
    assert [sample.text for sample in made_up.samples(seed) if sample.leaks_from(mask(sample.text))] == []


PASTES = [
    paste for seed in range(10) for paste in made_up.pastes(Path(__file__).with_name("pastes.txt"), seed)
]


def test_secrets_are_known_by_their_look_and_a_cue():
    """Now and then a drawn value reads like a name, so each paste may slip through in one draw of five."""
    missed = Counter(
        at % (len(PASTES) // 10) for at, paste in enumerate(PASTES) if paste.leaks_from(mask(paste.text))
    )
    assert [PASTES[at].text for at, times in missed.items() if times > 2] == []


def test_hashes_ids_names_paths_and_public_keys_stay():
    assert [
        mask(paste.text) for paste in PASTES if not paste.secrets and mask(paste.text) != paste.text
    ] == []


@pytest.mark.parametrize("row", ["‹m80›⏎", "‹b60›⏎", "ada ‹l30›⏎", "‹s90›⏎", "‹s20›;", "a=‹m24›&"])
def test_a_long_list_under_a_cue_does_not_take_the_message_with_it(row):
    """One mask must not expose the next row, pass after pass."""
    masked = mask(made_up.filled(f"Why is this slow?⏎password: {row * 60}⏎Thanks", Random(0)))
    assert masked.startswith("Why is this slow?")
    assert masked.endswith("Thanks")


def test_encoded_data_stays_though_a_password_is_spoken_of():
    data = Random(0).randbytes(3000)
    for encoded in (base64.b64encode(data), base64.encodebytes(data)):
        text = f"The icon beside the password field will not load:\n\n{encoded.decode()}"
        assert mask(text) == text


@pytest.mark.parametrize(
    ("place", "secret", "kind"),
    [
        ("DB_PASSWORD=§\nDB_HOST=db", "hunter2", "password"),
        ("POSTGRES_PASSWORD=§", "postgres", "password"),
        ('{"password": "§", "user": "ada"}', "correct horse", "password"),
        ('{"password": "§"}', 'say \\"friend\\" 1', "password"),
        ("password: §\nport: 1", "correct horse battery", "password"),
        ("password: |\n  §\n", "hunter2", "password"),
        ("my password is §.", "hunter2", "password"),
        ("İİİ ß password=§", "pässwörd1", "password"),
        ("${DB_PASSWORD:-§}", "hunter2", "password"),
        ("mysql -u root -p§ shop", "hunter2", "password"),
        ("curl \\\n  -u ada:§ https://example.com", "hunter2", "password"),
        ("https://ada:§@example.com/a@b", "p@ss/w0rd", "password"),
        ("https://example.com/?password=§&next=1", "hunter2", "password"),
        ("--set db.password=§,db.name=shop", "otter", "password"),
        ("ENV ADMIN_PASSWORD §", "otter", "password"),
        ("openssl rsa -passin pass:§ -in a.pem", "otter", "password"),
        ("machine example.com login ada password §", "otter", "password"),
        ("get(url, auth=('ada', '§'))", "otter", "password"),
        ("htpasswd -b users ada §", "otter", "password"),
        ('ConvertTo-SecureString "§" -AsPlainText', "otter", "password"),
        ("password: §, then enter", "20481632", "password"),
        ("gh secret set DEPLOY --body §", "otter", "secret"),
        ('{"type": "oauth", "refresh": "§"}', KEY_LINE, "token"),
        ('{"type": "api", "key": "§"}', made_up.draw(Random(1), made_up.HEX, 64), "api-key"),
        ("SECRET_KEY = '§'", "insecure-a(b$c{d}e%4x!k9#z", "secret"),
        ("password: §", "password1", "password"),
        ("password: §", "ab<cd9xyz", "password"),
        ("password: § # old", "correct horse", "password"),
        ("SESSION_SECRET=§", "keyboard-cat", "secret"),
        ("GITHUB_TOKEN=§", TOKEN, "github-token"),
        ('-H "Authorization: Bearer §" -v', KEY_LINE, "authorization"),
        ("API_KEY=§ make", KEY_LINE * 100, "api-key"),
        ("https://hooks.slack.com/services/§", "T0AB/B0CD/" + TOKEN[4:28], "webhook"),
        ("Before\n§\nAfter", f"{BEGIN}\n{KEY_LINE}\nAb1=\n{END}", "private-key"),
        ("§\n\nWhy does this fail?", f"{BEGIN}\n{KEY_LINE}\n{KEY_LINE[:9]}", "private-key"),
        ("§", f"{BEGIN}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n{KEY_LINE}", "private-key"),
    ],
    ids=lambda value: value[:30],
)
def test_only_the_secret_is_masked(place, secret, kind):
    assert Masker().mask(place.replace("§", secret)) == place.replace("§", f"[masked:{kind}]")


@pytest.mark.parametrize(
    "text",
    [
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "key: 123e4567-e89b-12d3-a456-426614174000",
        "cache_key = '3f786850e387550fdab836ed7e6dc881de23001b'",
        "token = get_token(request)",
        "password: string",
        "password: Option<String>, token: Vec<u8>",
        "--- PASS: TestLogin2 (0.00s)",
        "sort key: 2024-01-01T00:00:00Z",
        "key=ses_" + KEY_LINE[:26].replace("+", "a").replace("/", "b"),
        "password: Optional[str] = None",
        "password = os.environ['DB_PASSWORD']",
        "const apiKey = process.env.OPENAI_API_KEY;",
        "connect(user=user, password=password)",
        "user, password = pair",
        "if password1 != password2:",
        'input("Password: ") or fail("empty")',
        'url = "?password=" + entered + "&x=1"',
        '{"password": "Enter your password"}',
        "password: The password of the account.",
        "max_tokens=4096, eos_token='</s>'",
        "DB_PASSWORD=${DB_PASSWORD} API_KEY=$KEY TOKEN=$(gh auth token)",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "API_KEY=your-api-key-here",
        "API_KEY=<your key>",
        "API_KEY=\nDEBUG=1",
        "ANTHROPIC_API_KEY=sk-ant-...",
        "GITHUB_TOKEN=ghp_" + "x" * 36,
        "PASSWORD_FILE=/run/secrets/db",
        "PWD=/home/ada/project",
        'Authorization: Bearer $TOKEN, or "Authorization: Bearer <token>"',
        "postgres://user:password@localhost and http://localhost:3000/@ada",
        "git@github.com:ada/app.git ssh://git@example.com:22/app",
        "mkdir -p src && docker run -p 80:80 -u 1000:1000 app && mysql -u root -p shop",
        "Use the --password flag, or --token to sign in.",
        "fetch(url, { credentials: 'include' })",
        "pip install sk-learn-extensions-for-python3",
        f"A key starts with {BEGIN} and ends with {END}.",
        "Wrap it in a `<private>` tag, and the rest stays.",
        "connection failed host=<private> port=443\nWhy?",
        "10:22:33.123 nsurlsessiond[412] Resolving <private> for task\nWhy?",
        "SSID: <private>\nBSSID: <private>\nWhy?",
        "```\nopened <private> for reading\n```\nWhy?",
        "Cannot reach <private>, retrying (<private>)",
        "List<Private> items = new ArrayList<Private>(); Rsa<Private>::generate(2048)",
        "Paste <private key> here; </private> closes the tag.",
    ],
)
def test_ordinary_text_survives(text):
    assert mask(text) == text


def test_both_halves_of_an_aws_key_are_masked():
    key_id = "AKIA" + made_up.draw(Random(0), made_up.UPPER, 16)
    assert mask(f"ada,{key_id},{KEY_LINE[:40]}") == "ada,[masked:aws-key],[masked:secret]"


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a `<private>` b `</private>` c", "a `§` c"),
        ("a <private>b\nc</private> d", "a § d"),
        ("a <PRIVATE>b</Private> c <private>d</private>", "a § c §"),
        ("a <private>b <private>c</private> d</private> e", "a § e"),
        ("a <private>b <private>c</private> d\n\ne", "a §"),
        ("my address is <private> 12 Elm Road\nOslo", "my address is §"),
        ("Notes: <private>\nmy diagnosis", "Notes: §"),
        ("pin=<private>otter", "pin=§"),
        ("地址<private>北京", "地址§"),
        ("host=<private> failed\n<private> my diagnosis", "host=<private> failed\n§"),
        ("List<Private> a; <private>b</private> c", "List<Private> a; § c"),
        ("<private>a host=<private> b</private> c", "§ c"),
        ("<private>a key=<private> b</private> c</private> d", "§ d"),
        ("key=<private> b</private> c", "key=§ c"),
    ],
)
def test_private_text_is_always_removed(text, expected, enabled):
    assert mask(text, enabled=enabled) == expected.replace("§", "[masked:private]")


def test_turned_off_it_keeps_secrets():
    assert mask(f"{TOKEN} ACME-1", patterns=[r"ACME-\d"], enabled=False) == f"{TOKEN} ACME-1"


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"ACME-\d+", "see ACME-12.", "see §."),
        (r"door (\d+)", "door 1234 and 5", "door § and 5"),
        (r"pin (\d+)|ACME-\d+", "pin 1, ACME-2", "pin §, §"),
        (r"mask\w+|jwt.*", "masks [masked:jwt] stay", "§ [masked:jwt] stay"),
        (r"note:(.*)", "note:a[masked:jwt]b", "note:§[masked:jwt]§"),
        (r"\b\d", "id " + "1" * 1000 + " stays", "id §§§ stays"),
    ],
    ids=lambda value: value[:20],
)
def test_a_users_pattern(pattern, text, expected):
    assert mask(text, patterns=[pattern]) == expected.replace("§", "[masked:custom]")


def test_text_in_which_each_marker_exposes_another_secret_is_masked_whole():
    assert mask("password=1" + "password='" * 100) == "[masked:secret]"


def test_an_allowed_value_is_left_alone_but_not_a_longer_one():
    allow = ["hunter2", TOKEN, "redis://:otter7@cache"]
    text = f"PASSWORD=hunter2 TOKEN={TOKEN} redis://:otter7@cache"
    assert mask(text, allow=allow) == text
    assert mask("PASSWORD=hunter22", allow=allow) == "PASSWORD=[masked:password]"


PIECES = [
    *" \n\"'`=:;,@&\\/-_.()[]{}<>$|1aZé\0\ud800\ufdd0",
    *("password", "DB_PASSWORD=", "token", "api_key", "secret: ", " is ", "--password ", "hunter2", "value"),
    *("https://", "ada:", "curl -u ", "mysql -p", "echo ", " | sudo -S", "Authorization: ", "Bearer "),
    *("Cookie: a=", "identified by '", "<private>", "</private>", "[masked:jwt]", "[masked:", "\\n"),
    *("htpasswd -b ", "auth=(", "secret set a -b ", "ENV ", "pass:", " password '"),
    *(
        "senha ",
        "密码是",
        "id ",
        "Xk3j9LqPzA8s",
        "Vel0city!Pine",
        "123456",
        "List<Private>",
        "10:22:33 ",
        "```",
    ),
    *(TOKEN, KEY_LINE, BEGIN, END),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
patterns = st.lists(
    st.sampled_from([r"\w+:", r"^.", r".$", r"a(.)", r"\b\w", r"(?<=\W)\S", r"\[.*\]", r"(?=a)", "(?s)m.+"]),
    max_size=2,
)


@given(texts, patterns, st.sampled_from([[], ["hunter2"]]), st.booleans())
def test_masking_again_changes_nothing(text, patterns, allow, enabled):
    mask = Masker(patterns, allow, enabled).mask
    masked = mask(text)
    assert mask(masked) == masked


@given(st.lists(texts, min_size=2, max_size=4))
def test_masking_echoes_only_ever_puts_markers_in_place_of_text(spoken):
    echoes = Echoes(secret for text in spoken for secret in Masker().secrets_in(text))
    for text in spoken:
        masked, position = mask_echoes(text, echoes), 0
        for kept in MARKER.split(masked)[::2]:
            assert kept in text[position:]
            position = text.index(kept, position) + len(kept)


@given(texts, texts)
def test_a_token_is_masked_whatever_surrounds_it(before, after):
    token = "ghp_" + TOKEN[:3:-1]
    assert token[-12:] not in mask(f"{before} {token} {after}")


@given(texts)
def test_words_before_a_secret_are_kept(text):
    assert mask(f"Kept words.\n\n{text}").startswith("Kept words.")
