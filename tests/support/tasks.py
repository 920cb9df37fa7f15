"""Helpers for tests of a task."""

from contextlib import contextmanager

from toolgauge.config.compose import compose_config
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message
from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import bind, find_task, grade
from toolgauge.core.resources import Resources
from toolgauge.core.task import ToolCall
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.toolboxes import open_toolbox

_opened = []


def resources():
    """New ones, which are closed after the test, or after the module if one of its fixtures asks for them."""
    _opened.append(Resources())
    return _opened[-1]


@contextmanager
def closing_new_resources():
    older = len(_opened)
    yield
    while len(_opened) > older:
        _opened.pop().close()


def bound_task(name, **settings):
    return bind(name, find_task(f"toolgauge.tasks.{name}.TASK"), settings, resources())


def bound_tasks(*overrides):
    return bind_tasks(compose_config(list(overrides)), resources())


def first(bound, family):
    return next(example for example in bound.examples([1]) if example.family == family)


def agent_scores(bound, agent, mode, seeds=(1,)):
    """Each example and the score of each of its turns, controls aside."""
    return [
        (example, grade(bound, example, turn))
        for example in bound.examples(seeds)
        if not example.is_control(mode)
        for turn in play(bound, example, mode, agent).turns
    ]


class Cut(str):
    """A reply that reached the token limit."""


def converse(bound, example, *moves, mode="auto", toolbox=None):
    """Play these replies, each a text, a ToolCall, or a list of calls to make at once."""
    conversation, toolbox = Conversation(bound, example, mode), toolbox or open_toolbox(bound, example)
    for move in moves:
        message = {"content": move}
        if not isinstance(move, str):
            calls = [move] if isinstance(move, ToolCall) else move
            message = {"tool_calls": [{"function": {"name": c.name, "arguments": c.arguments}} for c in calls]}
        conversation.receive(Reply(read_message(message), cut_off=isinstance(move, Cut)))
        settle(conversation, toolbox)
    return conversation


def score_of(bound, example, *moves, mode="auto"):
    return grade(bound, example, converse(bound, example, *moves, mode=mode).turns[-1])
