"""The rate and the time left that a run shows."""

import logging
from contextlib import contextmanager

import pytest
import rich.console

from emobench_assets.runs import progress


@contextmanager
def saying(say):
    yield
    say()


@pytest.mark.parametrize(
    ("waves", "shown"),
    [
        # A run that has found its pace: 100 in the last 10 of 20 seconds.
        ({1: 5, 11: 50, 20: 50}, "105/305, 10.0/s, 0:00:20 left"),
        # Waves far apart: 10 in the last 60 of 120 seconds.
        ({40: 5, 80: 5, 120: 5}, "15/305, 10.0/min, 0:29:00 left"),
    ],
)
def test_the_rate_is_that_of_the_latter_half_of_the_time(monkeypatch, caplog, waves, shown):
    now = 0
    monkeypatch.setattr(progress, "repeating", lambda say, _: saying(say))
    monkeypatch.setattr(progress, "Console", lambda **_: rich.console.Console(get_time=lambda: now))
    with caplog.at_level(logging.INFO, progress.log.name), progress.log_lines("m", 305) as advance:
        for second, replies in waves.items():
            now = second
            for _ in range(replies):
                advance()
    assert caplog.messages[-2] == f"m: {shown}" and ", took 0:0" in caplog.messages[-1]
