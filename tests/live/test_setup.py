"""`setup`, `doctor` and `uninstall`."""

import json
import shutil

import pytest

from ..helpers.processes import end_processes_of
from ..helpers.store import Store
from ..schedule.test_schedule import STAND_INS, write_script

CONFIG = """{
  // My own server, "mempalace-mcp": keep this comment.
  "mcp": {"mempalace": {"type": "local", "command": ["/opt/bin/mempalace-mcp"], /* why */},},
  "plugin": ["https://example.com/a//b", ["opencode-mempalace-persistence", {}]],
}"""


@pytest.fixture(autouse=True)
def history(live, no_schedulers):
    store = Store(live.home.store)
    store.talk("About the shop", "It is shopgold.", directory=live.project("shop"))
    store.talk("About the blog", "It is blogiron.", directory=live.project("blog"))
    store.close()


@pytest.fixture
def crontab(no_schedulers):
    write_script(no_schedulers / "crontab", STAND_INS["crontab"])
    return no_schedulers / "crontab.kept"


@pytest.fixture
def config(live):
    file = live.home.path / ".config/opencode/opencode.jsonc"
    file.parent.mkdir(parents=True)
    file.write_text(CONFIG)
    return file


def problems(live, code=1):
    findings = live.home.json("doctor", code=code)
    return {finding["link"]: finding["detail"] for finding in findings if finding["verdict"] == "problem"}


def test_setup_can_be_repeated_and_uninstall_keeps_the_data(live, crontab):
    live.home.cli("setup", input="y\n")
    written = live.plugin.stat().st_mtime_ns, crontab.read_text("utf-8")
    live.home.cli("setup", "--yes")
    assert (live.plugin.stat().st_mtime_ns, crontab.read_text("utf-8")) == written
    assert "mempalace" in crontab.read_text("utf-8")
    # Whether a cron daemon runs is up to the machine.
    assert set(problems(live, code=None)) <= {"timer"}

    live.home.cli("uninstall")
    assert not live.plugin.exists()
    assert "mempalace" not in crontab.read_text("utf-8")
    assert len(live.home.drawers()) == 2
    assert "shopgold" in live.transcripts()
    assert "Neither" in live.home.cli("uninstall").stdout


def test_nothing_is_changed_without_consent(live):
    before = set(live.home.path.rglob("*"))
    shown = live.home.cli("setup", input="n\n").stdout
    assert all(str(words) in shown for words in (live.plugin, live.home.palace, "timer", "every project"))
    assert "--yes" in live.home.cli("setup", code=2).stderr
    assert {path.name for path in set(live.home.path.rglob("*")) - before} <= {
        "opencode.db-shm",
        "opencode.db-wal",
    }


def test_one_project_pulls_in_no_other_history(live, crontab):
    shown = live.home.cli("setup", "--yes", "--project", live.project("shop")).stdout
    assert "no timer" in shown
    assert not crontab.exists()
    live.window().file("ses_unknown")
    assert [drawer["wing"] for drawer in live.home.drawers()] == ["shop"]
    assert "blogiron" not in live.transcripts()


def test_without_a_scheduler_the_rest_is_done(live):
    assert "No timer was installed" in live.home.cli("setup", "--yes", code=3).stderr
    assert live.plugin.exists()
    assert len(live.home.drawers()) == 2


def test_a_stock_server_is_replaced_only_if_wanted_and_the_config_is_never_touched(live, config):
    flags = ("--no-schedule", "--no-backfill")
    warned = live.home.cli("setup", *flags, input="y\nn\n").stderr
    assert "opencode-mempalace-persistence" in warned
    assert "example.com" not in warned
    assert live.installation.replaced == {}
    assert live.home.drawers() == []
    assert '"mempalace" keeps the palace' in problems(live)["neighbours"]

    live.home.cli("setup", *flags, input="y\ny\n")
    assert live.installation.replaced == {"mempalace": ["/opt/bin/mempalace-mcp"]}
    assert "filed twice" in problems(live)["neighbours"]
    assert config.read_text("utf-8") == CONFIG


@pytest.mark.parametrize(
    ("entry", "is_in_the_way"),
    [
        ({"command": ["python", "-m", "mempalace.mcp_server"]}, True),
        ({"command": ["C:\\bin\\mempalace-mcp.exe", "--palace={env:HOME}/.config/mempalace/palace"]}, True),
        ({"command": ["mempalace-mcp", "--palace", "/another"]}, False),
        ({"command": ["mempalace-mcp"], "environment": {"MEMPALACE_PALACE_PATH": "/another"}}, False),
        ({"command": ["mempalace-mcp", "--read-only"]}, False),
        ({"command": ["mempalace-mcp"], "environment": {"MEMPALACE_MCP_READ_ONLY": "1"}}, False),
        ({"command": ["mempalace-mcp"], "environment": {"MEMPALACE_EMBEDDING_DEVICE": "cuda"}}, False),
        ({"command": ["mempalace-mcp", "--backend", "sqlite_exact"]}, False),
        ({"command": ["mempalace-mcp"], "disabled": True}, False),
        ({"type": "remote", "url": "http://127.0.0.1:8765/mcp"}, False),
    ],
)
def test_only_a_server_that_would_hold_this_palace_is_offered(live, config, entry, is_in_the_way):
    config.write_text(json.dumps({"mcp": {"servers": {"memory": entry}}}))
    assert ("Replace the MCP entry" in live.home.cli("setup", input="n\n").stdout) == is_in_the_way


def test_doctor_sees_another_config_folder_and_the_projects_config(live):
    live.set_up("--no-backfill")
    profile = live.home.path / "profile"
    live.home.env["OPENCODE_CONFIG_DIR"] = str(profile)
    entry = {"command": ["mempalace-mcp", "--backend", "chroma"]}
    project = {"plugin": ["opencode-mempalace"], "mcp": {"memory": entry}}
    (live.home.path / "opencode.json").write_text(json.dumps(project), "utf-8")
    shown = live.home.cli("doctor", code=1).stdout
    assert f"{profile / 'plugins' / live.plugin.name} is missing" in shown
    assert "filed twice" in shown
    assert "options of its own (--backend chroma)" in shown

    live.set_up("--no-backfill")
    del live.home.env["OPENCODE_CONFIG_DIR"]
    live.set_up("--no-backfill")
    assert (profile / "plugins" / live.plugin.name).read_bytes() == live.plugin.read_bytes()
    live.home.cli("uninstall")
    assert not [*live.home.path.rglob(live.plugin.name)]


def test_a_broken_config_is_named(live, config):
    config.write_text("{oops")
    assert f"Cannot read {config}" in live.home.cli("setup", input="n\n").stderr


def test_doctor_names_each_broken_link_with_its_fix(live, no_schedulers):
    found = problems(live)
    assert set(found) == {"palace", "plugin"}
    assert all("mempalace-opencode setup" in fix for fix in found.values())

    live.set_up()
    assert problems(live, code=0) == {}
    end_processes_of(live.home)
    write_script(no_schedulers / "opencode", "echo 1.2.27")
    shutil.rmtree(live.plugin.parent)
    (live.home.palace / "chroma.sqlite3").write_bytes(b"not a database" * 100)
    found = problems(live)
    assert set(found) == {"opencode", "palace", "plugin", "worker"}
    assert "opencode upgrade" in found["opencode"]
    assert "worker.log" in found["worker"]
