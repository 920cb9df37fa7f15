"""What to try after a run."""

import shlex
import zlib
from contextlib import suppress
from itertools import islice

import pyarrow.compute as pc

from toolgauge.core.records import Turn
from toolgauge.errors import InputError
from toolgauge.report.overview import Overview
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import EPISODES, OUTCOMES, RUN

_WORTH_ADVICE = 0.1  # of a task's turns
_READ = 12  # of the turns that were cut off
_TAIL = 600
_LOOP_COMPRESSES_TO = 0.25  # prose keeps about 0.6 of its size, and a table in JSON about 0.35


def _ids(run: StoredRun, most: int, **values: str) -> list[str]:
    """The first examples that have a failed turn with these values."""
    wanted = ~pc.field("success") & ~pc.field("control")
    for column, value in values.items():
        wanted &= pc.field(column) == value
    batches = run.file(OUTCOMES).batches(["example_id", "success", "control", *values])
    return list(islice((each for batch in batches for each in batch.filter(wanted)["example_id"].to_pylist()), most))


def _needs_more_tokens(turn: Turn, can_succeed: bool) -> bool:
    """Not if it filled the context, repeats itself, or shows no sign of being on its way to an answer."""
    if turn.error or not turn.steps:
        return False
    last = turn.steps[-1]
    tail = "".join([last.reasoning, last.text, *(call.raw for call in last.calls)]).encode()[-_TAIL:]
    if len(zlib.compress(tail)) < _LOOP_COMPRESSES_TO * len(tail):
        return False
    return can_succeed or bool(last.reasoning or last.calls or last.unparsed)


def _limit_key(run: StoredRun, task: str) -> str:
    config = run.record.config
    own = config["task"].get(task, {}).get("max_tokens")
    return f"task.{task}.max_tokens" if own and own < config["sampling"]["max_tokens"] else "sampling.max_tokens"


def token_limit_advice(run: StoredRun, view: Overview) -> list[str]:
    keys: dict[str, str] = {}
    for task, mode, figures in view.headlines:
        if task in keys or (figures["status.truncated"].mean or 0) < _WORTH_ADVICE or not run.has(RUN):
            continue
        ids = _ids(run, _READ, task=task, tool_mode=mode, status="truncated")
        with suppress(InputError):  # a clone has no data/
            episodes = (episode for _, episode in run.transcripts(ids) if episode.tool_mode == mode)
            turns = [turn for episode in episodes for turn in episode.turns if turn.status == "truncated"]
            if 2 * sum(_needs_more_tokens(turn, bool(figures["success"].mean)) for turn in turns) > len(turns):
                keys[task] = _limit_key(run, task)
    if not keys:
        return []
    settings = " and ".join(dict.fromkeys(keys.values()))
    return [f"Replies in {', '.join(keys)} were cut off while still making progress. Raise {settings}."]


def next_command(run: StoredRun, worst: tuple[str, str, str] | None) -> str:
    """`worst` is the task, the tool mode and the step of the commonest failure."""
    name = shlex.quote(run.name)
    if worst and run.has(EPISODES) and (ids := _ids(run, 1, task=worst[0], tool_mode=worst[1], failed_at=worst[2])):
        return f"toolgauge show {name} {ids[0]}"
    return f"toolgauge show {name} --all"
