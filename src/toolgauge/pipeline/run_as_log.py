"""Read a run's transcripts as a log, so that one model's calls can be the expected calls for another."""

from collections.abc import Iterator

from toolgauge.conversation.history import chat_by_turn, offered_tools
from toolgauge.core.messages import Message, read_messages
from toolgauge.core.records import Episode, Example, Turn
from toolgauge.logs.containers import Skip
from toolgauge.logs.record_parts import pop_skip_reasons
from toolgauge.logs.records import Recorded
from toolgauge.store.reader import StoredRun


def _count_usable_replies(turn: Turn) -> int:
    """Count the replies before the first that was broken, empty or cut off. The chat history hides such faults."""
    finished_replies = turn.steps if turn.status == "completed" else turn.steps[:-1]
    for count, reply in enumerate(finished_replies):
        is_broken = bool(reply.unparsed) or not all(call.ran for call in reply.calls)
        is_empty = not reply.calls and not reply.text
        if is_broken or is_empty:
            return count
    return len(finished_replies)


def _cut_after_replies(messages: list[Message], first_reply: int, count: int) -> list[Message]:
    """Keep only `count` of the replies from position `first_reply` on, each with the results of its calls."""
    turn_positions = range(first_reply, len(messages))
    reply_positions = [position for position in turn_positions if messages[position]["role"] == "assistant"]
    if count < len(reply_positions):
        return messages[: reply_positions[count]]
    return messages


def _conversations_of(run: StoredRun, example: Example, episode: Episode, place: str) -> Iterator[Recorded]:
    """Yield the conversation as it stood after each turn. The first turn that has an unusable reply is the last."""
    recorded_results = run.metadata.tasks[example.task].recorded_results
    chats = chat_by_turn(example, episode, "auto", recorded_results)
    for turn, (first_reply, chat) in zip(episode.turns, chats, strict=True):
        usable_replies = _count_usable_replies(turn)
        is_all_usable = turn.status == "completed" and usable_replies == len(turn.steps)
        tools = offered_tools(example, turn)
        messages = list(read_messages(_cut_after_replies(chat, first_reply, usable_replies)))
        yield Recorded(
            place=place,
            system=example.system,
            # The example's own object is used where it can be, since catalogs are cached by identity.
            tools=example.tools if tools == list(example.tools) else tuple(tools),
            messages=messages,
            skip_reasons=pop_skip_reasons(messages),
            unread=None if is_all_usable else "a reply was broken, empty, cut off or lost",
            first_reply=first_reply,
            is_exact=True,
            cluster=example.cluster_id,
        )
        if not is_all_usable:
            return


def read_run(run: StoredRun, skip: Skip) -> Iterator[Recorded]:
    """Yield a conversation for each turn of a run, leaving out the episodes whose tool mode gave no choice."""
    for example, episode in run.transcripts():
        place = f"{run.name}, example {example.example_id}"
        if episode.tool_mode in ("auto", "prompted"):
            yield from _conversations_of(run, example, episode, place)
        else:
            skip("the tool mode left the model no choice", place, episode.tool_mode)
