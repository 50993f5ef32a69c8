import io
import threading

import pytest

from fairjax._runtime import stages


class Screen(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.isatty, self.written = lambda: is_terminal, threading.Event()

    def write(self, text):
        self.written.set()
        return super().write(text)


@pytest.mark.parametrize(("wanted", "is_terminal"), [(True, True), (True, False), (False, True)])
def test_a_long_stage_shows_only_if_asked_on_a_terminal(wanted, is_terminal, monkeypatch):
    screen, is_due = Screen(is_terminal), wanted and is_terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(stages, "_DELAY", 0)
    with stages.shown(wanted), stages.stage("Reading"):
        screen.written.wait(60 if is_due else 0.1)
    assert ("Reading: 00:0" in screen.getvalue()) == is_due


def test_a_short_stage_that_fails_leaves_no_line_and_no_thread(monkeypatch):
    screen, before = Screen(True), {*threading.enumerate()}
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(stages, "_DELAY", 600)
    with pytest.raises(KeyError), stages.shown(), stages.stage("Reading"):
        raise KeyError
    assert not screen.getvalue() and {*threading.enumerate()} <= before
