"""Inspect AI, with its display off."""

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer
from inspect_ai.solver import TaskState, generate, use_tools
from inspect_ai.tool import ToolDef
from lookups import BASE_URL, CONCURRENCY, EXAMPLES, check, is_right, lookup_signal


async def lookup(record_id: str) -> str:
    """Look a signal up. Inspect AI needs a tool to be a coroutine."""
    return lookup_signal(record_id)


@scorer(metrics=[mean()])
def right() -> Scorer:
    """Score the final reply."""

    async def score(state: TaskState, target: Target) -> Score:
        return Score(value=float(is_right(state.output.completion, target.text)))

    return score


samples = [
    Sample(
        [ChatMessageSystem(content=example["system"]), ChatMessageUser(content=example["turns"][0])],
        target=str(example["key"]["answer"]),
    )
    for example in EXAMPLES
]
tool = ToolDef(
    lookup, "lookup_signal", "Look up the stored signal of a record.", {"record_id": "The id of the record."}
)
task = inspect_ai.Task(samples, solver=[use_tools(tool), generate()], scorer=right())
(log,) = inspect_ai.eval(
    task, "openai-api/openai/instant", model_base_url=BASE_URL, max_connections=CONCURRENCY, display="none"
)
check(log.results.scores[0].metrics["mean"].value)
