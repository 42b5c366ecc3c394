import io
import sys
import time

from fitline.cli import console


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_sees_the_reading_and_then_the_fitting(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(console, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setenv("TERM", "xterm")
    with console.progress_bar() as advance:
        for done, word in ((5, "Reading"), (10, "Fitting")):
            advance(done, 10)
            deadline = time.monotonic() + 20
            while word not in terminal.getvalue():
                assert time.monotonic() < deadline
                time.sleep(0.01)
