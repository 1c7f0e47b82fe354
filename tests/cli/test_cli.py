"""Settings, mistakes and the terminal."""

import json
import os
from contextlib import suppress

import pytest

from mempalace_source_opencode.errors import UsageFailure
from mempalace_source_opencode.model import Header
from mempalace_source_opencode.settings import load_settings
from mempalace_source_opencode.support.host_config import config_file
from mempalace_source_opencode.support.path_matching import matches

from ..helpers.home import not_on_windows


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"exclude_project": ["x"]}, "exclude_project in .* Did you mean exclude_projects"),
        ({"on_delete": "remove"}, "on_delete .* keep or forget"),
        ({"redact": "maybe"}, "sources.opencode.redact in"),
        ({"redact_patterns": ["("]}, "redact_patterns"),
        ({"redact_patterns": ["a*"]}, "matches empty text"),
        ({"exclude_titles": [""]}, "an entry is empty"),
        ({"wings": {"api": "a/b"}}, "'a/b'"),
    ],
)
def test_a_wrong_setting_is_named(home, settings, message):
    home.configure(**settings)
    with pytest.raises(UsageFailure, match=message):
        load_settings()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_as_people_save_them_with_the_environment_on_top(home, monkeypatch, encoding):
    home.configure()
    given = {"type": "opencode", "Exclude_Titles": "diary", "REDACT": "No", "on_delete": "forget"}
    config_file().write_text(json.dumps({"Sources": {"OpenCode": given}}, indent=1), encoding, newline="\r\n")
    monkeypatch.setenv("MEMPALACE_SOURCE_OPENCODE_ON_DELETE", "KEEP")
    monkeypatch.setenv("MEMPALACE_SOURCE_OPENCODE_EXCLUDE_PROJECTS", '["a", "b"]')
    found = load_settings()
    assert (found.exclude_titles, found.redact, found.on_delete) == (["diary"], False, "keep")
    assert found.exclude_projects == ["a", "b"]


def test_a_broken_config_stops_the_sync_lest_exclusions_lapse(home, store):
    store.talk("one", "two")
    home.configure()
    config_file().write_text('{"sources": {"opencode": {"exclude_titles": ["talk"],}}}')
    assert "config.json" in home.cli("sync", code=2).stderr
    assert not home.data.exists()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["sync", "nowhere"], 1, "does not exist"),
        (["sync", "--session", "ses_typo"], 1, "No conversation has the id"),
        (["sync", "--since", "today", "--until", "7d"], 2, "Swap them"),
        (["sync", "--wing", "a/b"], 2, "Cannot use the wing"),
        (["sync", "--since", "3/4/2026"], 2, "2026-03-04 or 2026-04-03"),
        (["show", "../../x"], 1, "No transcript"),
        (["forget"], 2, "exactly one of"),
        (["forget", "ses_typo", "--yes"], 1, "No conversation has the id"),
    ],
)
def test_a_mistake_is_one_line(home, store, arguments, code, cause):
    store.talk("one", "two")
    (line,) = home.cli(*arguments, code=code).stderr.splitlines()
    assert cause in line
    assert not home.palace.exists()


def test_quiet_is_silent_and_the_log_has_the_run(home, store):
    store.talk("one", "two")
    done = home.cli("sync", "--quiet")
    assert done.stdout + done.stderr == ""
    assert "1 drawers written" in (home.state / "sync.log").read_text("utf-8")


@not_on_windows("Needs a POSIX terminal")
def test_a_terminal_gets_a_bar_with_the_time_left_and_a_summary(home):
    import termios

    home.unpack("v1.19.5")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    process = home.start("mempalace-opencode", "sync", stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            screen += chunk
    assert process.wait() == 0
    for words in (b"Filing", b"% |", b" left", b"shop_api", b"2 started by an agent"):
        assert words in screen


@pytest.mark.parametrize(
    "config",
    [
        {"sources": {"open_code": {"exclude_titles": ["x"]}}},
        {"source": {"opencode": {"redact": True}}},
        {"sources": {"work": {"type": "opencode", "exclude_titles": ["x"]}}},
        {"sources.opencode": {"exclude_titles": ["x"]}},
        {"opencode": {"exclude_titles": ["x"]}},
        {"exclude_projects": ["x"]},
        {"sources": [{"type": "opencode", "exclude_titles": ["x"]}]},
        {"sources": {"opencode": ["x"]}},
    ],
)
def test_settings_in_the_wrong_section_are_an_error(home, config):
    home.configure()
    config_file().write_text(json.dumps(config))
    with pytest.raises(UsageFailure, match="are not read"):
        load_settings()


def test_settings_in_the_folder_that_mempalace_does_not_use_are_an_error(home):
    home.configure(exclude_titles=["x"], host={"topic_wings": {"opencode": ["agent"]}})
    (legacy := home.path / ".mempalace").mkdir()
    (legacy / "config.json").write_text("{}")
    with pytest.raises(
        UsageFailure, match=r"\.config/mempalace/config\.json are not read.*hides your palace"
    ):
        load_settings()
    (home.palace.parent / "config.json").rename(legacy / "config.json")
    assert load_settings().exclude_titles == ["x"]


@pytest.mark.parametrize(
    "pattern",
    [
        *("~/real/[a] größe/*", "$HOME/real", "./real/*", "[a] gro\u0308ße", "real/**"),
        pytest.param("~/link/[A] GRÖSSE", marks=not_on_windows("A symbolic link needs a privilege")),
    ],
)
def test_a_path_pattern_as_people_write_it(home, pattern):
    (home.path / "real").mkdir()
    if "link" in pattern:
        (home.path / "link").symlink_to("real")
    assert matches(Header("s", 0, 0, directory=f"{home.path}/real/[a] größe"), pattern)
    assert not matches(Header("s", 0, 0, directory=f"{home.path}/really/a größe"), pattern)


def test_status_names_a_pattern_that_fits_nothing(home, store):
    store.talk("one", "two")
    home.configure(exclude_projects=["shop-api", "shop_api"], exclude_titles=["diary"])
    assert home.json("status")["unused_patterns"] == ["shop_api", "diary"]


def test_a_folder_of_both_projects_and_exports_is_not_guessed_at(home, store):
    exports = home.unpack("v1.19.5", to=home.path / "unpacked") / "exports"
    store.talk("one", "two", directory=exports / "shop")
    assert "both export files and projects" in home.cli("sync", exports, code=2).stderr


def test_output_survives_a_narrow_encoding(home, store):
    store.talk("one", "two", title="日本")
    home.cli("export")
    assert "\\u65e5" in home.cli("sessions", env={"PYTHONIOENCODING": "cp1252"}).stdout
