from types import SimpleNamespace

import pytest

from rowleak.cli import waiting
from rowleak.wording import time_left


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "5 s"), (12, "15 s"), (56, "1 min"), (125, "2 min"), (5000, "83 min"), (7000, "2 h")],
)
def test_the_time_left_is_rounded(seconds, words):
    assert time_left(seconds) == f"about {words} left"


def test_a_log_gets_each_stage_and_the_time_left(capsys, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(waiting, "time", clock)
    steps = [(1, "reading", 0.01), (40, "leaf", 0.25), (50, "leaf", 0.3), (80, "leaf", 0.8)]
    with waiting.own_progress_shown() as update:
        for now, stage, done in steps:
            clock.now = now
            update(stage, done)
    assert capsys.readouterr().err.splitlines() == [
        "  1% reading",
        " 25% leaf (about 2 min left)",
        " 80% leaf (about 20 s left)",
    ]
