from copy import deepcopy
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mempalace_source_opencode import plugins
from mempalace_source_opencode.hookspecs import hookimpl
from mempalace_source_opencode.model import Block, Exchange, Header, Transcript
from mempalace_source_opencode.settings import Settings
from mempalace_source_opencode.transcripts.filters import filtered, for_query, masked_header, rules_digest
from mempalace_source_opencode.transcripts.masking import Masker

from ..helpers import made_up_secrets as made_up
from ..helpers.pipeline import sync, texts

SETTINGS = Settings()
TOKEN = "ghp_" + made_up.draw(Random(1), made_up.ALNUM, 36)
RANDOM = made_up.draw(Random(2), made_up.ALNUM, 32)


def exchange(number, prompt="Why?", reply="Because.", **more):
    blocks = [Block("user", prompt), Block("assistant", reply)]
    return Exchange(f"key{number}", number, number, "origin", blocks=blocks, **more)


def transcript(*exchanges, **more):
    return Transcript(Header("ses_1", 1, 2, "Title", "/work/app"), ["origin"], list(exchanges), **more)


@pytest.fixture
def register():
    manager, registered = plugins._manager(), []
    yield lambda plugin: registered.append(manager.register(plugin))
    for name in registered:
        manager.unregister(name=name)


class Last:
    @hookimpl(trylast=True)
    def filter_exchange(self, exchange):
        exchange.commands.append(f"deploy {TOKEN}")


class Wrapper:
    @hookimpl(wrapper=True)
    def filter_exchange(self, exchange):
        result = yield
        exchange.commands.append(f"deploy {TOKEN}")
        return result


@pytest.mark.parametrize("plugin", [Last, Wrapper])
def test_what_any_hook_adds_is_masked(register, plugin):
    register(plugin())
    assert filtered(transcript(exchange(1)), SETTINGS).exchanges[0].commands == [
        "deploy [masked:github-token]"
    ]


def test_a_plugin_that_knows_nothing_of_errors_can_drop_an_exchange(register):
    class Dropping:
        @hookimpl
        def filter_exchange(self, exchange):
            exchange.blocks = []

    register(Dropping())
    result = filtered(transcript(exchange(1, errors=["It failed"])), SETTINGS)
    assert (result.exchanges, result.retired) == ([], ["key1"])


def test_errors_are_masked_and_only_then_shortened():
    error = f"{'word ' * 37}{TOKEN} {'more ' * 20}\nexit 1"
    (kept,) = filtered(transcript(exchange(1, errors=[error])), SETTINGS).exchanges[0].errors
    assert kept == f"{'word ' * 37}[masked:github…\nexit 1"


def test_errors_are_dropped_if_they_are_not_to_be_kept():
    settings = Settings(keep_errors=False)
    failed = transcript(exchange(1, errors=["It failed"]), set_aside=[exchange(2, errors=["So did this"])])
    assert filtered(failed, settings) == transcript(exchange(1), set_aside=[exchange(2)])
    assert rules_digest(settings) != rules_digest(SETTINGS)


def test_turns_set_aside_are_masked_and_share_echoes():
    aside = exchange(2, "DB_PASSWORD=otter7marble", f"Using {TOKEN}")
    result = filtered(transcript(exchange(1, "Try otter7marble"), set_aside=[aside]), SETTINGS)
    assert result.exchanges == [exchange(1, "Try [masked:password]")]
    assert result.set_aside == [exchange(2, "DB_PASSWORD=[masked:password]", "Using [masked:github-token]")]


def test_a_secret_asked_for_in_another_language_is_masked():
    result = filtered(transcript(exchange(1, reply="Qual é a senha?"), exchange(2, "abacaxi2019")), SETTINGS)
    assert result.exchanges[1].blocks[0].text == "[masked:secret]"


@pytest.mark.parametrize(
    ("folder", "masked"),
    [
        (f"/work/{TOKEN}/app", "/work/[masked:github-token]/app"),
        (f"/work/acme_live_{RANDOM}", "/work/[masked:api-key]"),
        (f"C:\\work\\gsk_{RANDOM}\\app", "C:\\work\\[masked:api-key]\\app"),
    ],
    ids=["known", "unknown", "windows"],
)
def test_a_token_in_the_folder_is_masked(folder, masked):
    header = Header("ses_1", 1, 2, f"Use {TOKEN}", folder, folder)
    expected = Header("ses_1", 1, 2, "Use [masked:github-token]", masked, masked)
    assert masked_header(header, SETTINGS) == expected == masked_header(expected, SETTINGS)
    assert header.directory == folder
    assert filtered(Transcript(header, ["origin"]), SETTINGS).header == expected


@pytest.mark.parametrize(
    "folder",
    [
        "/tmp/tmp.§",
        "/tmp/§",
        "/§",
        "/tmp/auth-§/app",
        "/Users/ada/secrets/§",
        "/private/var/folders/zz/‹l30›/T/tmp‹l8›",
        "/home/ada/.local/share/opencode/worktree/‹h40›/brave-otter-lamp",
        "/home/ada/.cache/token/‹h64›",
        "/srv/api-‹h40›",
        "/srv/‹uuid›",
        "C:\\Users\\ada\\AppData\\Local\\Temp\\§",
        "\\\\server\\share\\§",
    ],
)
def test_temporary_and_hashed_folders_stay(folder):
    for seed in range(30):
        path = made_up.filled(folder.replace("§", "‹m12›"), Random(seed))
        assert masked_header(Header("ses_1", 1, 2, directory=path), SETTINGS).directory == path


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("Why is the build slow?", "Why is the build slow?"),
        (f"Push with {TOKEN} please <private>my diagnosis", "Push with please"),
        ("DB_PASSWORD=otter7marble but otter7marble fails", "DB_PASSWORD= but fails"),
        ("<private>all of it</private>", ""),
    ],
    ids=lambda text: text[:10],
)
def test_a_query_has_no_secret_and_no_marker(prompt, words):
    assert for_query(prompt, SETTINGS).split() == words.split()


def test_private_text_leaves_a_query_with_masking_off():
    assert for_query("Ask <private>Ada</private>", Settings(redact=False)) == "Ask"


PHRASES = [
    *("Why?", "What is the password?", "otter7marble", "Try otter7marble again", "DB_PASSWORD=otter7marble"),
    *("DB_PASSWORD=heron9copper", "heron9copper", "<private>77north9gate</private>", "77north9gate", TOKEN),
    *("[masked:password]", "<system-reminder>\nRecalled\n</system-reminder>", "", "ls " + "long " * 40),
    "ls " + "long " * 40 + "--password heron9copper",
]
phrases = st.sampled_from(PHRASES)
turns = st.lists(st.tuples(phrases, phrases, st.lists(phrases, max_size=1)), max_size=4)


def spoken(turns):
    return transcript(
        *(
            exchange(at, prompt, reply, commands=list(more), errors=list(more))
            for at, (prompt, reply, more) in enumerate(turns)
        )
    )


@given(turns, turns, turns)
def test_an_earlier_transcript_does_not_change_the_result(shared, undone, added):
    earlier = filtered(spoken(shared + undone), SETTINGS)
    untouched = deepcopy(earlier)
    assert filtered(spoken(shared + added), SETTINGS, earlier) == filtered(spoken(shared + added), SETTINGS)
    assert earlier == untouched


def test_only_the_new_turn_is_masked_but_its_secret_reaches_the_old_ones(monkeypatch):
    old = [("Try otter7marble", "Done.", []), ("And now?", "Done again.", [])]
    earlier, seen, mask = filtered(spoken(old), SETTINGS), [], Masker.mask
    monkeypatch.setattr(Masker, "mask", lambda self, text: seen.append(text) or mask(self, text))
    result = filtered(spoken([*old, ("DB_PASSWORD=otter7marble", "Noted.", [])]), SETTINGS, earlier)
    assert seen == ["DB_PASSWORD=otter7marble", "Noted."]
    assert result.exchanges[0].blocks[0].text == "Try [masked:password]"


def test_a_value_that_is_allowed_later_comes_back(store, monkeypatch):
    store.turn(store.session(), f"Open {RANDOM} please", "Opened.")
    sync()
    assert texts() == ["> Open [masked:secret] please\n\nOpened."]
    monkeypatch.setenv("MEMPALACE_SOURCE_OPENCODE_REDACT_ALLOW", RANDOM)
    sync()
    assert texts() == [f"> Open {RANDOM} please\n\nOpened."]
