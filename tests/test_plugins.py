from .helpers.home import ROOT
from .helpers.pipeline import drawers


def test_the_documented_plugin_works_from_outside(home):
    site = home.path / "site"
    home.run("uv", "pip", "install", "--quiet", "--target", site, ROOT / "examples/notes_plugin")
    (chats := home.path / "chats").mkdir()
    (chats / "1773000000000.chat").write_text(
        "When does Project Bluebird ship?\nIn May. DB_PASSWORD=hunter2x\n"
    )
    # MemPalace takes PYTHONPATH out of sys.path.
    start = (
        f"import site; site.addsitedir({str(site)!r}); from mempalace_source_opencode.cli import main; main()"
    )
    home.run("python", "-c", start, "sync", chats)
    (drawer,) = drawers()
    assert drawer["text"] == "> When does the project ship?\n\nIn May. DB_PASSWORD=[masked:password]"
    assert drawer["wing"] == "chats"
