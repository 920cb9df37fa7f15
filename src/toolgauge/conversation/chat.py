"""A stored episode as the chat messages that the model saw and wrote."""

import copy
from collections.abc import Iterator

from toolgauge.conversation.history import NO_REPLY, earlier_messages, round_of_calls
from toolgauge.core.records import Episode, Example, Json, ToolMode, Turn


def offered_tools(example: Example, turn: Turn) -> list[Json]:
    by_name = {schema["function"]["name"]: schema for schema in example.tools}
    return [by_name[name] for name in turn.offered]


def chat_by_turn(
    example: Example, episode: Episode, mode: ToolMode, recorded: bool
) -> Iterator[tuple[int, list[Json]]]:
    """After each turn: where its first reply stands, and all the messages so far, without the system prompt."""
    messages = copy.deepcopy(earlier_messages(example.history, mode))
    for turn in episode.turns:
        if turn.index or not example.resumes:
            messages.append({"role": "user", "content": turn.user})
        first_reply = len(messages)
        for step in turn.steps:
            if not step.calls:
                thought = {"reasoning_content": step.reasoning} if step.reasoning else {}
                messages.append({"role": "assistant", "content": step.text or NO_REPLY} | thought)
                continue
            reply, *results = round_of_calls(step, mode, len(messages) + 1, recorded=recorded)
            # The calls that end the conversation were never answered.
            messages += [reply] if turn is episode.turns[-1] and step is turn.steps[-1] else [reply, *results]
        yield first_reply, list(messages)
