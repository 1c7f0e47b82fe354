"""A plain `sync` with nothing to do is answered before the command line is parsed."""

import sys

from mempalace_source_opencode.support.locations import Places
from mempalace_source_opencode.sync.health import read_summary, summary_file

from ..helpers.processes import until


def test_it_answers_as_the_command_proper_does_and_only_when_idle(home, store):
    def plain_sync(**options):
        done = home.run(
            sys.executable, "-X", "importtime", "-m", "mempalace_source_opencode", "sync", **options
        )
        return done.stdout, " click\n" in done.stderr

    store.talk("three", "four", parent=store.talk("one", "two"))
    until(lambda: not plain_sync()[1])
    summary = summary_file(Places.of())
    last_success = read_summary(summary).health.last_success
    printed, parsed = plain_sync()
    assert not parsed and read_summary(summary).health.last_success != last_success
    assert "left out" in printed and printed == home.cli("sync", "--wait", "10").stdout

    assert plain_sync(env={"MEMPALACE_SOURCE_OPENCODE_ON_DELETE": "perhaps"}, code=2) == ("", True)
    store.talk("five", "six")
    assert "Filed 1 conversation" in plain_sync()[0]
