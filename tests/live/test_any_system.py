"""One turn there and back, however slow the system is. `make test-windows` runs this under Wine."""

from ..helpers.processes import until
from .test_end_to_end import ANSWER, DECISION, QUESTION, RECALL


def test_the_last_turn_of_a_run_is_filed_and_recalled(live, opencode):
    live.set_up()
    shop, window = live.project(), live.window()
    opencode.run(shop, DECISION, ANSWER)
    until(lambda: "quartzledger" in live.transcripts(), 300)
    # A new conversation each time, because none is told the same thing twice.
    sessions = (f"ses_{number}" for number in range(1000))
    until(lambda: "quartzledger" in window.recall(next(sessions), shop, QUESTION).get("text", ""), 300, 1)

    # The plugin lets a prompt go without recall when that is late.
    server = opencode.serve(shop)
    prompts = (server.say(server.new_session(), QUESTION).prompt for _ in range(5))
    assert any("quartzledger" in prompt.partition(RECALL)[2] for prompt in prompts)
