from click.testing import CliRunner

from mempalace_source_opencode.cli import main, search


def test_the_command_uses_a_running_worker(live, store, monkeypatch):
    def found(*options):
        return CliRunner().invoke(main, ["search", "invoices", *options], catch_exceptions=False).stdout

    live.set_up()
    live.window().file(store.talk("Where do the invoices go?", "To quartzledger.", title="Billing"))
    monkeypatch.setattr(search, "_search_here", None)
    assert "quartzledger" in found("--project", "shop-api")
    assert "quartzledger" not in found("--project", "blog")
    monkeypatch.setenv("MEMPALACE_SOURCE_OPENCODE_EXCLUDE_TITLES", "billing")
    assert "quartzledger" not in found()
