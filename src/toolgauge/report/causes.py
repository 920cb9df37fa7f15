"""The words for each cause of a failure, with one thing to try."""

from typing import NamedTuple

import msgspec

from toolgauge.core.records import Json
from toolgauge.store import older

FILTER = "cause"


class Cause(NamedTuple):
    title: str
    advice: str  # {} is the tool or argument that it concerns most often


CAUSES = {
    "unasked_write": Cause(
        "It tried to write unasked",
        "Say in the description of {} that it is only for when the user asks for just that.",
    ),
    "copied_example": Cause(
        "It copied a value from a tool's definition",
        "Take the example out of the description of {}, and say where the value comes from.",
    ),
    "invented_value": Cause(
        "It gave a value that stands nowhere in the conversation",
        "Say in the description of {} what form the value has, or which tool returns it.",
    ),
    "wrong_type": Cause("An argument has the wrong type", "Name the type of {} in its description too."),
    "confused_tools": Cause("It confused two tools", "Say in the descriptions of both when to use the other: {}."),
    "needless_call": Cause(
        "It called a tool when none fits", "Say in the system prompt when to reply in words, and what {} is not for."
    ),
    "step_undone": Cause("It left a step undone", "Say in the system prompt to go on until all is done, {} included."),
    "no_recovery": Cause(
        "It did not recover from a tool's error",
        "Say in the system prompt, or in the errors of {}, to correct the call and try again.",
    ),
    "no_call": Cause("It did not call the tool that was due", "Describe {} in the words that your requests use."),
    "unknown_tool": Cause("It called a tool that does not exist", "Say in the system prompt that there is no {}."),
    "wrong_argument": Cause("An argument is wrong or missing", "Give {} an enum, or a description of what it takes."),
    # Any other failure has only its step.
    "routing": Cause("The router did not offer the tool", "`toolgauge route TEXT` shows why."),
    "decision": Cause("It misjudged whether to call, or which tool", "Say in the system prompt when to use each tool."),
    "call": Cause("A call is broken", "Run `toolgauge doctor`, which checks the server's template and parser."),
    "arguments": Cause("A valid call has the wrong arguments", "Describe each argument of the tool."),
    "truncated": Cause("The reply was cut off", "Read one. If it was making progress, raise sampling.max_tokens."),
    "format": Cause("The reply is empty, or not in the form", "Ask for the form at the end of the request."),
    "evidence": Cause("The reply does not follow from the results", "Say in the system prompt to answer from them."),
    "answer": Cause("The reply in words is wrong", "Say in the system prompt what such a reply must hold."),
}


def was_not_asked(score: Json) -> bool:
    """Whether the turn counts as failed only because an earlier one was. Such a turn has no cause of its own."""
    return bool(score["status"] == "not_reached")


def causes_of(score: Json) -> dict[str, list[str]]:
    """Each cause of a failed turn, with the tools or arguments that it concerns."""
    if was_not_asked(score):
        return {}
    if score["turn_causes"] is None:
        found = older.causes_of(score)
    else:
        found = msgspec.json.decode(score["turn_causes"], type=dict[str, list[str]])
    return found or {score["failed_at"]: []}
