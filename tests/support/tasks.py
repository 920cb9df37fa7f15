"""Helpers for tests of a task."""

from toolgauge.grading import grade
from toolgauge.interface import ToolCall
from toolgauge.plan import bind, find_task
from toolgauge.rollout.conversation import Conversation
from toolgauge.rollout.reply import Reply, read_message
from toolgauge.rollout.scripted import play


def plan_of(name, **settings):
    return bind(name, find_task(f"toolgauge.tasks.{name}.TASK"), settings)


def first(plan, family):
    return next(example for example in plan.examples([1]) if example.family == family)


def agent_scores(plan, agent, mode, seeds=(1,)):
    """Each example and the score of each of its turns, controls aside."""
    return [
        (example, grade(plan, example, turn))
        for example in plan.examples(seeds)
        if not example.is_control(mode)
        for turn in play(plan, example, mode, agent).turns
    ]


def converse(plan, example, *moves, mode="auto"):
    """Play these replies, each a text or a ToolCall."""
    talk = Conversation(plan, example, mode)
    for move in moves:
        message = {"content": move}
        if isinstance(move, ToolCall):
            message = {"tool_calls": [{"id": "a", "function": {"name": move.name, "arguments": move.arguments}}]}
        talk.receive(Reply(read_message(message)))
    return talk


def score_of(plan, example, *moves, mode="auto"):
    return grade(plan, example, converse(plan, example, *moves, mode=mode).turns[-1])
