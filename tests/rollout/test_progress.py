import re

import pytest

from toolgauge.core.records import Episode
from toolgauge.rollout.progress import showing_progress

EPISODE = Episode("id", "task", "auto", 0, ())


def test_a_log_gets_a_line_now_and_then(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with showing_progress(100) as progress:
        for now[0] in range(1, 101):
            progress.count(EPISODE)
    assert re.findall(r"(\d+) of 100 episodes are done", capsys.readouterr().err) == ["31", "62", "93"]


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with showing_progress(2) as progress:
        progress.count(EPISODE)
        progress.show()
    assert "1/2" in capsys.readouterr().err


@pytest.mark.parametrize(("seconds_each", "warnings"), [(10, ["16"]), (1, [])])
def test_a_slow_run_says_early_and_once_how_long_it_will_take(capsys, monkeypatch, seconds_each, warnings):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with showing_progress(100) as progress:
        progress.restart_clock(concurrency=4)
        for done in range(1, 101):
            now[0] = done * seconds_each
            progress.count(EPISODE)
    said = capsys.readouterr().err
    assert re.findall(r"about (\d+) more minutes.*a smaller num_examples", said) == warnings


def test_the_log_line_and_the_warning_agree_on_the_time_left(capsys, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with showing_progress(101) as progress:
        progress.restart_clock(concurrency=1)
        now[0] = 36
        progress.count(EPISODE)
    said = capsys.readouterr().err
    assert "about 60 more minutes" in said
    assert "about 1:00:00 left" in said
