"""The router's latency, and how routing and scoring grow with hostile input."""

import random
import statistics
import string
import time
from collections.abc import Callable
from functools import partial

from benchmarks.measure import report_target
from toolgauge.config.compose import compose_config
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message, read_reply
from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.resources import Resources
from toolgauge.logs.prompts import load_prompts
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.router import Router, load_catalog, typos
from toolgauge.toolboxes import open_toolbox

MEGABYTE = 10**6
# A hostile reply repeats one of these for a megabyte.
REPEATED = (
    "<result>",
    "<result>1</result>",
    "[",
    '{"a":',
    '"answer" ',
    "<think>",
    "<tool_call>",
    '"name"   ',
    "play <a>",
)

Work = Callable[[str], object]


def _cpu_seconds(work: Work, text: str) -> float:
    started = time.process_time()
    work(text)
    return time.process_time() - started


def _best_of_three(work: Work, text: str) -> float:
    return min(_cpu_seconds(work, text) for _ in range(3))


def _report_growth(name: str, work: Work, texts: list[str]) -> None:
    """Time the slowest of these texts at a megabyte, and at a tenth of that.

    Linear work takes ten times as long on the whole, and quadratic work a hundred times.
    """
    whole_seconds = {text: _best_of_three(work, text[:MEGABYTE]) for text in texts}
    slowest = max(texts, key=whole_seconds.get)
    whole_s = whole_seconds[slowest]
    tenth_s = _best_of_three(work, slowest[: MEGABYTE // 10])
    report_target(
        f"{name}, slowest input ({whole_s:.3f} s a megabyte), growth over a tenth", whole_s / tenth_s, at_most=20
    )


def _with_a_typo(rng: random.Random, prompt: str) -> str:
    words = prompt.split()
    position = rng.randrange(len(words))
    misspelt = typos.misspell(rng, words[position], rng.choice(typos.KINDS))
    if misspelt:
        words[position] = misspelt
    return " ".join(words)


def _time_decisions(rng: random.Random, prompts: list[str]) -> None:
    router = Router()
    misspelt = [_with_a_typo(rng, prompt) for prompt in prompts * 4]
    times_ms = [1000 * _cpu_seconds(router.route, prompt) for prompt in prompts + misspelt]
    median_ms = statistics.median(times_ms)
    percentile_99_ms = statistics.quantiles(times_ms, n=100)[-1]
    report_target(f"a decision (median {median_ms:.3f} ms), 99th percentile in ms", percentile_99_ms, at_most=1)


def _route_with_an_empty_cache(text: str) -> None:
    """Route with a new router, whose cache cannot hide the cost of words that it has not seen."""
    Router().route(text)


def _time_long_messages(rng: random.Random, prompts: list[str]) -> None:
    random_words = ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(125_000)]
    pastes = [
        " ".join(prompts) * 60,
        "my email and " * 80_000,
        "a" * MEGABYTE,
        "a@b/" * 250_000,
        " ".join(random_words),
    ]
    _report_growth("routing", _route_with_an_empty_cache, [f"show {paste}" for paste in pastes])


def _read_calls(text: str) -> None:
    """Read a server's reply that holds these calls, less the last one, which may be cut short."""
    whole_calls = text[: text.rindex("},{") + 1]
    body = '{"choices": [{"message": {"tool_calls": [' + whole_calls + "]}}]}"
    assert isinstance(read_reply(200, body.encode(), 1), Reply)


def _time_many_calls() -> None:
    call = '{"function": {"name": "f", "arguments": {"a": 1}}},'
    calls = call * (MEGABYTE // len(call) + 1)
    _report_growth("reading calls whose arguments are objects", _read_calls, [calls])


def _score(task: BoundTask, text: str) -> None:
    """Score `text` as the model's reply to the task's first example."""
    example = task.example(1, 0)
    conversation = Conversation(task, example, task.modes(["prompted"])[0])
    conversation.receive(Reply(read_message({"content": text})))
    settle(conversation, open_toolbox(task, example))
    grade(task, example, conversation.turns[0])


def _time_scoring() -> None:
    replies = []
    for piece in REPEATED:
        reply = piece * (MEGABYTE // len(piece))
        replies += [reply, f"<result>{reply}"]
    for name, task in bind_tasks(compose_config([]), Resources()).items():
        _report_growth(f"scoring {name}", partial(_score, task), replies)


def main() -> None:
    """Time the router, the reader of replies, and the scorer of each default task."""
    rng = random.Random(0)
    prompts = list(load_prompts(None, load_catalog()).labelled)
    _time_decisions(rng, prompts)
    _time_long_messages(rng, prompts)
    _time_many_calls()
    _time_scoring()
