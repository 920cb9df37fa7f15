"""The router's latency, and how routing and scoring grow with hostile input"""

import random
import statistics
import string
import time
from collections.abc import Callable
from functools import partial

from benchmarks.measure import verdict
from toolgauge.config.compose import compose_config
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message, read_reply
from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.resources import Resources
from toolgauge.logs.prompts import load_prompts
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.router import Router, load_catalog, typos
from toolgauge.toolboxes import open_toolbox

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


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def _growth(name: str, work: Callable[[str], object], texts: list[str]) -> None:
    """Ten times the input takes ten times as long if work is linear, and a hundred if quadratic."""
    times = [[min(_seconds(work, text[:size]) for _ in range(3)) for size in (10**5, 10**6)] for text in texts]
    tenth, whole = max(times, key=lambda pair: pair[1])
    verdict(f"{name}, slowest input ({whole:.3f} s a megabyte), growth over a tenth", whole / tenth, 20)


def _score(bound: BoundTask, text: str) -> None:
    example = bound.example(1, 0)
    conversation = Conversation(bound, example, bound.modes(["prompted"])[0])
    conversation.receive(Reply(read_message({"content": text})))
    settle(conversation, open_toolbox(bound, example))
    grade(bound, example, conversation.turns[0])


def _read_calls(text: str) -> None:
    body = f'{{"choices": [{{"message": {{"tool_calls": [{text[: text.rindex("},{")]}}}]}}}}]}}'
    assert isinstance(read_reply(200, body.encode(), 1), Reply)


def main() -> None:
    rng, router = random.Random(0), Router()
    prompts = list(load_prompts(None, load_catalog()).labelled)
    misspelt = []
    for words in map(str.split, prompts * 4):
        at = rng.randrange(len(words))
        words[at] = typos.misspell(rng, words[at], rng.choice(typos.KINDS)) or words[at]
        misspelt.append(" ".join(words))
    cuts = statistics.quantiles([1000 * _seconds(router.route, text) for text in prompts + misspelt], n=100)
    verdict(f"a decision (median {cuts[49]:.3f} ms), 99th percentile in ms", cuts[98], 1)

    noise = " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(125_000))
    pastes = [" ".join(prompts) * 60, "my email and " * 80_000, "a" * 10**6, "a@b/" * 250_000, noise]
    # A new router each time, or its cache would hide the cost of words that it has not seen.
    _growth("routing", lambda text: Router().route(text), ["show " + text for text in pastes])

    call = '{"function": {"name": "f", "arguments": {"a": 1}}},'
    _growth("reading calls whose arguments are objects", _read_calls, [call * (10**6 // len(call) + 1)])

    replies = [head + unit * (10**6 // len(unit)) for unit in REPEATED for head in ("", "<result>")]
    for name, bound in bind_tasks(compose_config([]), Resources()).items():
        _growth(f"scoring {name}", partial(_score, bound), replies)
