import re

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
