"""What release 0.1.0 installed goes on working without `setup`."""

import json

from mempalace_source_opencode.live import plugin_file

from ..helpers.model import Model
from ..helpers.opencode import OpenCode
from ..helpers.processes import until
from ..helpers.released import released
from ..helpers.store import Store


def test_its_plugin_captures_recalls_and_is_refreshed_and_a_read_only_entry_is_so_again(live):
    shop, model = live.project(), Model()
    opencode = OpenCode("1.19.5", live.home, model)
    entry = {"type": "local", "command": ["mempalace-mcp"], "environment": {"MEMPALACE_MCP_READ_ONLY": "1"}}
    opencode.configure(mcp={"mempalace": entry})
    store = Store(live.home.path / "earlier")
    store.talk("Where do the invoices go?", "Invoices go to quartzledger.", directory=shop)
    store.close()
    released(live.home, "setup", "--yes", "--no-schedule")
    released(live.home, "sync", store.file.parent)
    assert live.installation.replaced == {"mempalace": ["mempalace-mcp"]}
    old = live.plugin.read_bytes()

    assert "problem" not in live.window().recall("ses_warm", shop)
    until(lambda: plugin_file.is_current(live.installation, live.plugin))
    live.plugin.write_bytes(old)
    opencode.run(shop, "Where do the invoices go?", "It is laterjade.")
    sent = model.steps[-1]
    model.close()
    assert "quartzledger" in json.dumps(sent.messages)
    assert "mempalace_mempalace_search" in sent.tools
    assert "mempalace_mempalace_add_drawer" not in sent.tools
    until(lambda: "laterjade" in live.transcripts())
