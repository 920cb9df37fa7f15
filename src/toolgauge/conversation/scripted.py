"""Conversations with a scripted agent: baselines, and the oracle's worked examples."""

from collections.abc import Callable, Sequence
from contextlib import closing

from toolgauge.conversation import markup
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message
from toolgauge.conversation.tool_prompt import DEFAULT_TOOL_PROMPT
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example, Json, ToolMode
from toolgauge.core.task import ToolCall, View
from toolgauge.errors import InputError, located
from toolgauge.io import strictjson
from toolgauge.toolboxes import open_toolbox

_DRAWS_PER_SHOT = 200


def _as_message(move: str | ToolCall | Sequence[ToolCall], mode: ToolMode) -> Json:
    if isinstance(move, str):
        return {"role": "assistant", "content": move}
    calls = [move] if isinstance(move, ToolCall) else move
    if mode == "prompted":
        return {
            "role": "assistant",
            "content": "\n".join(markup.write_call(call.name, call.arguments) for call in calls),
        }
    functions = ({"name": call.name, "arguments": strictjson.dumps(call.arguments)} for call in calls)
    listed = [{"id": str(number), "type": "function", "function": each} for number, each in enumerate(functions)]
    return {"role": "assistant", "content": None, "tool_calls": listed}


def _move(conversation: Conversation, agent: str) -> str | ToolCall | Sequence[ToolCall]:
    bound, example, turns = conversation.bound, conversation.example, tuple(conversation.turns)
    act = bound.agents[agent]
    key = example.key if agent == "oracle" and bound.oracle_uses_key else None
    calls = tuple(call for step in conversation.steps for call in step.calls)
    view = View(
        user=example.turns[len(turns)],
        tools=conversation.offer.tools,
        must_call=conversation.must_call,
        calls=calls,
        earlier=turns,
        key=key,
        system=example.system,
        history=example.history,
    )
    try:
        return act(view)
    except Exception as error:
        raise InputError(
            f"Agent {agent} of task {bound.name} raised {located(error)}, in mode {conversation.mode}."
        ) from error


def play(
    bound: BoundTask,
    example: Example,
    mode: ToolMode,
    agent: str,
    shots: Sequence[Json] = (),
    requests: list[Json] | None = None,
    tool_prompt: str = DEFAULT_TOOL_PROMPT,
) -> Conversation:
    """`requests` collects what a model would have been sent."""
    conversation = Conversation(bound, example, mode, shots, tool_prompt)
    with closing(open_toolbox(bound, example)) as toolbox:
        while not conversation.done:
            if requests is not None:
                requests.append(conversation.request())
            conversation.receive(Reply(read_message(_as_message(_move(conversation, agent), mode))))
            settle(conversation, toolbox)
    return conversation


def worked_examples(bound: BoundTask, mode: ToolMode, count: int, is_scored: Callable[[Example], bool]) -> list[Json]:
    """The messages that go before each question. They depend on no seed, so all examples share them."""
    chosen: dict[str, Example] = {}  # by cluster
    families = list(bound.families) if bound.task.takes_shots else []
    index = 0
    while len(chosen) < count and families:
        family = families.pop(0)
        draws = (bound.example(0, at, worked=True) for at in range(index, index + _DRAWS_PER_SHOT))
        fresh = (e for e in draws if e.family == family and e.cluster_id not in chosen and not is_scored(e))
        example = next(fresh, None)
        if example is None:
            raise InputError(
                f"Task {bound.name} has too few {family} examples to keep {count} apart from the scored ones. "
                "Lower `shots`."
            )
        if example.is_control(mode):
            continue  # even the oracle cannot answer it, so there is nothing to show
        chosen[example.cluster_id] = example
        families.append(family)
        index = example.index + 1
    history: list[Json] = []
    # Small models copy the nearest example, so the task's first family stands nearest, whatever the count.
    for example in reversed(chosen.values()):
        history = play(bound, example, mode, "oracle", history).history.messages
    return history
