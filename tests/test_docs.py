"""The manual keeps up with the product."""

import json
import re

import click
import msgspec
import pytest

from mempalace_source_opencode import cli, hookspecs
from mempalace_source_opencode.errors import Exit
from mempalace_source_opencode.palace.metadata import SCHEMA
from mempalace_source_opencode.settings import Settings, load_settings
from mempalace_source_opencode.support.host_config import config_file
from mempalace_source_opencode.sync.request import Report
from mempalace_source_opencode.transcripts.format import parse, render

from .helpers.home import BIN, ROOT
from .helpers.readme import follow_readme

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_the_readmes_commands_work(home):
    follow_readme(home, BIN)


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
    examples = [e for p in PAGES for e in re.findall(r"```json\n(.*?)```", p.read_text("utf-8"), re.DOTALL)]
    for example in (example for example in examples if '"sources"' in example):
        config_file().write_text(example)
        assert load_settings() != Settings()


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {}
    for file in PAGES:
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
