"""The manual keeps up with the product."""

import json
import re
import shlex
import tomllib
from contextlib import closing

import click
import msgspec
import pytest
from mempalace.knowledge_graph import KnowledgeGraph

from mempalace_source_opencode import cli, hookspecs
from mempalace_source_opencode.errors import Exit
from mempalace_source_opencode.palace.metadata import SCHEMA
from mempalace_source_opencode.settings import Settings, load_settings
from mempalace_source_opencode.support.host_config import config_file
from mempalace_source_opencode.sync.request import Report
from mempalace_source_opencode.transcripts.format import parse, render

from .helpers.home import BIN, ROOT, not_on_windows
from .helpers.readme import examples, follow_readme, write_example_history
from .helpers.recall import Memory

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGE = ROOT / "mempalace_source_opencode"


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_the_readmes_commands_work(home):
    follow_readme(home, BIN)


@not_on_windows("The examples have a POSIX shell's quoting.")
@pytest.mark.parametrize("name", [file.name for file in PAGES[1:] if examples(file)])
def test_the_output_that_a_page_shows_is_real(home, name):
    write_example_history(home)
    shown = examples(f"docs/{name}")
    if shown[0][0] != "mempalace-opencode sync":
        home.cli("sync")
    for command, output in shown:
        done = home.cli(*shlex.split(command)[1:])
        assert (done.stderr + done.stdout).strip() == output, command


def test_the_briefing_and_the_passage_shown_are_real(home):
    write_example_history(home)
    home.cli("sync")
    memory, text = Memory(), page("recall.md")
    with closing(KnowledgeGraph(str(memory.palace.graph))) as graph:
        graph.add_triple("shop_api", "database", "PostgreSQL", valid_from="2026-03-02")
    briefing, passage = re.findall(r"```text\n(.*?)\n```", text, re.DOTALL)
    answer = memory.ask(re.search(r'"(.*)"\sgets:', text)[1], directory="/home/you/shop-api")
    assert briefing in answer.briefing
    assert answer.text == passage


def test_troubleshooting_quotes_real_messages(home):
    rows = re.findall(r"^\| (`.*?) \|", page("troubleshooting.md"), re.MULTILINE)
    quoted = [message for row in rows for message in re.findall("`(.*?)`", row)]
    said = [file.read_text("utf-8") for file in PACKAGE.rglob("*.py")]
    said.append(home.run("mempalace", "mine", "--source", "opencode", code=2).stderr)
    said.append(
        home.run("mempalace", "mine", "--source", "x", "~", code=2).stderr.replace("'x'", "'opencode'")
    )
    assert len(quoted) > 10
    patterns = {message: ".*".join(map(re.escape, message.split("…"))) for message in quoted}
    assert [m for m, pattern in patterns.items() if not any(re.search(pattern, text) for text in said)] == []


def test_the_architecture_names_real_files_and_the_enforced_layers():
    text = page("architecture.md")
    named = re.findall(r"(?:`(\w+)` in )?`(?!tests/)(\w+/[\w/]+\.py)`", text)
    assert named
    for constant, file in named:
        assert not constant or f"\n{constant} = " in (PACKAGE / file).read_text("utf-8"), constant
        assert (PACKAGE / file).exists(), file
    table = text.partition("## Packages")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)))
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"][
        "contracts"
    ]
    assert listed == [package for layer in contracts[0]["layers"] for package in layer.split(" | ")]


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_each_command_and_option_is_documented(name):
    command = cli.main.get_command(click.Context(cli.main), name)
    section = re.search(rf"^## {name}\n(.*?)^## ", page("commands.md"), re.MULTILINE | re.DOTALL)[1]
    subcommands = getattr(command, "commands", {})
    parameters = [parameter for c in (command, *subcommands.values()) for parameter in c.params]
    parameters = [parameter for parameter in parameters if not getattr(parameter, "hidden", False)]
    options = [option for parameter in parameters for option in parameter.opts if option.startswith("--")]
    assert command.help
    assert [word for word in [*subcommands, *options] if word not in section] == []


def test_each_setting_is_documented_with_its_default():
    documented = dict(re.findall(r"^\| `(\w+)` \| `(.*?)` \|", page("settings.md"), re.MULTILINE))
    assert {name: json.loads(value) for name, value in documented.items()} == msgspec.to_builtins(Settings())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("commands.md", [f"| {code.value} |" for code in Exit]),
        ("commands.md", [f"`{field}`" for field in Report.__struct_fields__]),
        ("formats.md", [f"`{field}`" for field in SCHEMA]),
        (
            "plugins.md",
            [name for name, hook in vars(hookspecs).items() if hasattr(hook, f"{hookspecs.NAME}_spec")],
        ),
    ],
)
def test_exit_codes_fields_and_hooks_are_documented(name, words):
    assert words
    assert [word for word in words if word not in page(name)] == []


def test_the_example_transcript_is_as_we_write_it():
    (example,) = re.findall(r"```markdown\n(.*?)```", page("formats.md"), re.DOTALL)
    assert render(parse(example)) == example


def test_the_example_settings_are_valid(home):
    home.configure()
    blocks = [e for p in PAGES for e in re.findall(r"```json\n(.*?)```", p.read_text("utf-8"), re.DOTALL)]
    for example in (example for example in blocks if '"sources"' in example):
        config_file().write_text(example)
        assert load_settings() != Settings()


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {}
    for file in [*PAGES, ROOT / "CHANGELOG.md"]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", file.read_text("utf-8")):
            path = (file.parent / target).resolve() if target else file
            assert path.exists(), (file.name, target)
            linked.setdefault(file, set()).add(path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
                ], (file.name, anchor)
    assert set(PAGES[1:]) <= linked[PAGES[0]]
