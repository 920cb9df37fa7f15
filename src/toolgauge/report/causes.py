"""Why a turn failed, from the mistakes that its scorer noted, with one thing to try for each cause."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from toolgauge.core.calls import (
    CONFUSED_TOOLS,
    COPIED_EXAMPLES,
    GUESSED_VALUES,
    IN_PLACE_OF,
    INVENTED_VALUES,
    NO_CALL,
    UNASKED_WRITES,
    UNKNOWN_TOOLS,
    UNRECOVERED_ERRORS,
    WRONG_ARGUMENTS,
)
from toolgauge.core.records import Json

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
        "It copied a value from an example in the tool's schema",
        "Take the example out of the description of {}, and say where the value comes from.",
    ),
    "invented_value": Cause(
        "It gave a value that stands nowhere in the conversation",
        "Say in the description of {} what form the value has, or which tool returns it.",
    ),
    "guess": Cause(
        "It guessed where it should have asked", "Say in the description of {} to ask the user when it is not given."
    ),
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


def _of_tools(mistakes: Mapping[str, Sequence[str]], *, has_begun: bool) -> Iterator[tuple[str, str]]:
    for pair in mistakes.get(CONFUSED_TOOLS, ()):
        wanted, _, called = pair.partition(IN_PLACE_OF)
        if called == NO_CALL:
            yield "step_undone" if has_begun else "no_call", wanted
        elif called in mistakes.get(UNKNOWN_TOOLS, ()):
            continue
        elif wanted != NO_CALL:
            yield "confused_tools", f"{called} for {wanted}"
        elif not any(each.startswith(f"{called}.") for each in mistakes.get(GUESSED_VALUES, ())):
            yield "needless_call", called


def causes_of(score: Json) -> dict[str, list[str]]:
    """Each cause of a failed turn, with the tools or arguments that it concerns."""
    mistakes = msgspec.json.decode(score["turn_mistakes"] or "{}", type=dict[str, list[str]])
    kinds = {UNASKED_WRITES: "unasked_write", COPIED_EXAMPLES: "copied_example"}
    kinds |= {INVENTED_VALUES: "invented_value", GUESSED_VALUES: "guess", UNKNOWN_TOOLS: "unknown_tool"}
    kinds |= {UNRECOVERED_ERRORS: "no_recovery"}
    found = {cause: list(mistakes[kind]) for kind, cause in kinds.items() if mistakes.get(kind)}
    explained = [f"{each}." for kind in (COPIED_EXAMPLES, INVENTED_VALUES) for each in mistakes.get(kind, ())]
    for argument in mistakes.get(WRONG_ARGUMENTS, ()):
        if not any(each.startswith(f"{argument}.") for each in explained):
            found.setdefault("wrong_argument", []).append(argument)
    for cause, subject in _of_tools(mistakes, has_begun=bool(score["turn_right_labels"] or score["reward"])):
        found.setdefault(cause, []).append(subject)
    return found or {score["failed_at"]: []}
