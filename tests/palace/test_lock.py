from types import SimpleNamespace

import pytest

from mempalace_source_opencode.palace import lock


@pytest.mark.parametrize(("between", "gaps"), [(0.01, 4), (0.2, 0)])
def test_a_waiting_writer_gets_a_gap_unless_there_is_one_anyway(monkeypatch, between, gaps):
    clock, pauses = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(lock, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def pause(seconds):
        pauses.append(seconds)
        clock.now += seconds

    pacing = lock.Pacing(pause)
    for _ in range(10):
        with pacing.hold():
            clock.now += 0.3
        clock.now += between
    assert [seconds + between > lock._POLL_SECONDS for seconds in pauses if seconds] == [True] * gaps
