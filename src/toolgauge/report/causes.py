"""The words for each cause of a failure, with one thing to try."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from toolgauge.core.records import Json
from toolgauge.store import older

FILTER = "cause"  # the name of a page's filter by cause


class Cause(NamedTuple):
    """How a report words one cause of failure.

    Attributes:
        title: What went wrong.
        advice: One thing to try. `{}` stands for the tool or argument that the cause concerns most often.
        edits_prompt: True if the advice is to edit a prompt or a tool, which only their owner can do.
    """

    title: str
    advice: str
    edits_prompt: bool = True


CAUSES = {
    "unasked_write": Cause(
        "It made an unasked write, which is a call that would change something",
        "Say in the description of {} to call it only when the user asks for exactly that.",
    ),
    "copied_example": Cause(
        "It copied a value from a tool's definition",
        "Take the example out of the description of {}, and say where the value comes from.",
    ),
    "invented_value": Cause(
        "It made up a value that is not in the conversation",
        "Say in the description of {} what form the value has, or which tool returns it.",
    ),
    "wrong_type": Cause("An argument has the wrong type", "Name the type of {} in its description too."),
    "confused_tools": Cause(
        "It confused two tools", "It called {}. Say in the description of each when to use the other."
    ),
    "needless_call": Cause(
        "It called a tool when none fits", "Say in the system prompt when to reply in words, and what {} is not for."
    ),
    "step_undone": Cause(
        "It stopped before making every expected call",
        "Say in the system prompt to keep going until the whole request is done. It left out {} most often.",
    ),
    "no_recovery": Cause(
        "It did not recover from a tool's error",
        "Say in the system prompt, or in the errors of {}, to correct the call and try again.",
    ),
    "no_call": Cause("It did not call the expected tool", "Describe {} in the words that your users' requests use."),
    "unknown_tool": Cause("It called a tool that does not exist", "Say in the system prompt that there is no {}."),
    "wrong_argument": Cause(
        "An argument is wrong or missing", "Say in the description of {} which value it takes, and in what form."
    ),
    # Any other failure is known only by the step at which it failed.
    "routing": Cause("The router did not offer the tool", "`toolgauge route TEXT` shows why.", edits_prompt=False),
    "decision": Cause(
        "It misjudged whether to call, or which tool to call", "Say in the system prompt when to use each tool."
    ),
    "call": Cause(
        "A call is broken", "Run `toolgauge doctor`, which checks the server's template and parser.", edits_prompt=False
    ),
    "arguments": Cause("A valid call has the wrong arguments", "Describe each argument of the tool."),
    "truncated": Cause(
        "The reply was cut off",
        "Read one. If the model was making progress, raise sampling.max_tokens.",
        edits_prompt=False,
    ),
    "format": Cause("The reply is empty, or in the wrong format", "Ask for the format at the end of the request."),
    "evidence": Cause(
        "The reply does not follow from the tools' results", "Say in the system prompt to answer from the results."
    ),
    "answer": Cause("The reply in words is wrong", "Say in the system prompt what such a reply must contain."),
}
# If the model should not have called a tool at all, it matters less what arguments it gave.
_WRONG_TOOL_CAUSES = ("unasked_write", "unknown_tool", "confused_tools", "needless_call")


def was_not_asked(score: Json) -> bool:
    """True if the turn counts as failed only because an earlier one failed. It then has no cause of its own."""
    return bool(score["status"] == "not_reached")


def causes_of(score: Json) -> dict[str, list[str]]:
    """Return each cause of a failed turn, with the tools or arguments that it concerns."""
    if was_not_asked(score):
        return {}
    if score["turn_causes"] is None:
        causes = older.causes_of(score)
    else:
        causes = msgspec.json.decode(score["turn_causes"], type=dict[str, list[str]])
    return causes or {score["failed_at"]: []}


def main_cause(causes: Collection[str]) -> str:
    """Choose the one of a turn's causes under which a screen lists it."""
    return min(causes, key=(*_WRONG_TOOL_CAUSES, *CAUSES).index)
