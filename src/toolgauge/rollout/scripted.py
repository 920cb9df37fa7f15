"""Conversations with a scripted agent: baselines, and the oracle's worked examples."""

from collections.abc import Callable, Sequence

from toolgauge import strictjson
from toolgauge.errors import InputError, located
from toolgauge.interface import View
from toolgauge.plan import Plan
from toolgauge.records import Example, Json, ToolMode
from toolgauge.rollout import markup
from toolgauge.rollout.conversation import Conversation
from toolgauge.rollout.reply import Reply, read_message

_DRAWS_PER_SHOT = 200


def play(plan: Plan, example: Example, mode: ToolMode, agent: str, shots: Sequence[Json] = ()) -> Conversation:
    act = plan.agents[agent]
    key = example.key if agent == "oracle" and plan.task.oracle_uses_key(plan.settings) else None
    talk = Conversation(plan, example, mode, shots)
    while not talk.done:
        calls = tuple(call for step in talk.steps for call in step.calls)
        user = example.turns[len(talk.turns)]
        try:
            move = act(View(user, talk.offer.tools, talk.must_call, calls, tuple(talk.turns), key))
        except Exception as error:
            raise InputError(f"Agent {agent} of task {plan.name} raised {located(error)}, in mode {mode}.") from error
        message: Json = {"role": "assistant", "content": None}
        if isinstance(move, str):
            message["content"] = move
        elif mode == "prompted":
            message["content"] = markup.write_call(move.name, move.arguments)
        else:
            function = {"name": move.name, "arguments": strictjson.dumps(move.arguments)}
            message["tool_calls"] = [{"id": "scripted", "type": "function", "function": function}]
        talk.receive(Reply(read_message(message)))
    return talk


def worked_examples(plan: Plan, mode: ToolMode, count: int, is_scored: Callable[[Example], bool]) -> list[Json]:
    """The messages that go before each question. They depend on no seed, so all examples share them."""
    chosen: dict[str, Example] = {}  # by cluster
    families = list(plan.families)
    index = 0
    while len(chosen) < count and families:
        family = families.pop(0)
        draws = (plan.example(0, at, worked=True) for at in range(index, index + _DRAWS_PER_SHOT))
        fresh = (e for e in draws if e.family == family and e.cluster_id not in chosen and not is_scored(e))
        example = next(fresh, None)
        if example is None:
            raise InputError(
                f"Task {plan.name} has too few {family} examples to keep {count} apart from the scored ones. "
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
        history = play(plan, example, mode, "oracle", history).history
    return history
