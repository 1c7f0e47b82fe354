import sys

from mempalace_source_opencode.support.text import command_line


def test_a_command_to_paste_is_quoted_for_the_systems_shell(monkeypatch):
    words = ["sync", "C:\\store", "it's $5"]
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(words) == "sync C:\\store 'it''s $5'"
    monkeypatch.setattr(sys, "platform", "linux")
    assert command_line(words) == """sync 'C:\\store' 'it'"'"'s $5'"""
