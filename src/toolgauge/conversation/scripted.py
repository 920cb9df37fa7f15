"""Conversations with a scripted agent: shortcuts, the oracle, and the oracle's worked examples."""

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

_Move = str | ToolCall | Sequence[ToolCall]  # an answer in words, one call, or several
_DRAWS_PER_SHOT = 200


def _as_message(move: _Move, mode: ToolMode) -> Json:
    """Write an agent's move as the message that a server would return for it."""
    if isinstance(move, str):
        return {"role": "assistant", "content": move}
    calls = [move] if isinstance(move, ToolCall) else move
    if mode == "prompted":
        text = "\n".join(markup.write_call(call.name, call.arguments) for call in calls)
        return {"role": "assistant", "content": text}
    entries = []
    for number, call in enumerate(calls):
        function = {"name": call.name, "arguments": strictjson.dumps(call.arguments)}
        entries.append({"id": str(number), "type": "function", "function": function})
    return {"role": "assistant", "content": None, "tool_calls": entries}


def _next_move(conversation: Conversation, agent: str) -> _Move:
    """Show the agent the conversation so far, and return its move. Only the oracle may see the expected answer."""
    bound = conversation.bound
    example = conversation.example
    turns = tuple(conversation.turns)
    act = bound.agents[agent]
    sees_expected_answer = agent == "oracle" and bound.oracle_uses_key
    calls = tuple(call for step in conversation.steps for call in step.calls)
    view = View(
        user=example.turns[len(turns)],
        tools=conversation.offer.tools,
        must_call=conversation.must_call,
        calls=calls,
        earlier=turns,
        key=example.key if sees_expected_answer else None,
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
    """Let a scripted agent play an example to its end, and return the finished conversation.

    If `requests` is given, each request that a model would have been sent is appended to it.
    """
    conversation = Conversation(bound, example, mode, shots, tool_prompt)
    with closing(open_toolbox(bound, example)) as toolbox:
        while not conversation.done:
            if requests is not None:
                requests.append(conversation.request())
            message = _as_message(_next_move(conversation, agent), mode)
            conversation.receive(Reply(read_message(message)))
            settle(conversation, toolbox)
    return conversation


def _choose_worked_examples(
    bound: BoundTask, mode: ToolMode, count: int, is_scored: Callable[[Example], bool]
) -> list[Example]:
    """Draw up to `count` examples, from each family in turn. None is scored, and no two share a cluster."""
    by_cluster: dict[str, Example] = {}
    families = list(bound.families) if bound.task.takes_shots else []
    next_index = 0
    while len(by_cluster) < count and families:
        family = families.pop(0)
        for index in range(next_index, next_index + _DRAWS_PER_SHOT):
            example = bound.example(0, index, worked=True)
            if example.family == family and example.cluster_id not in by_cluster and not is_scored(example):
                break
        else:
            raise InputError(
                f"Task {bound.name} has too few {family} examples to keep {count} apart from the scored ones. "
                "Lower `shots`."
            )
        if example.is_control(mode):
            continue  # even the oracle cannot answer it, so this family has nothing to show
        by_cluster[example.cluster_id] = example
        families.append(family)
        next_index = example.index + 1
    return list(by_cluster.values())


def worked_examples(bound: BoundTask, mode: ToolMode, count: int, is_scored: Callable[[Example], bool]) -> list[Json]:
    """Return the messages of `count` examples as the oracle plays them, to go before each question.

    They depend on no seed, so all examples share them.
    """
    messages: list[Json] = []
    # Small models copy the nearest example, so the task's first family stands nearest, whatever the count.
    for example in reversed(_choose_worked_examples(bound, mode, count, is_scored)):
        messages = play(bound, example, mode, "oracle", messages).history.messages
    return messages
