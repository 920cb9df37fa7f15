"""A run's transcripts as recorded conversations, so that one model's calls can be the key for another."""

from collections.abc import Iterator

from toolgauge.conversation.history import chat_by_turn, offered_tools
from toolgauge.core.messages import read_messages
from toolgauge.core.records import Turn
from toolgauge.logs.containers import Skip
from toolgauge.logs.records import Recorded, doubts_in
from toolgauge.store.reader import StoredRun


def _sound_steps(turn: Turn) -> int:
    """How many replies came before the first that was broken, empty or cut off. The history hides such faults."""
    whole = turn.steps if turn.status == "completed" else turn.steps[:-1]
    sound = [not step.unparsed and all(c.ran for c in step.calls) and bool(step.calls or step.text) for step in whole]
    return [*sound, False].index(False)


def read_run(run: StoredRun, skip: Skip) -> Iterator[Recorded]:
    for example, episode in run.transcripts():
        place = f"{run.name}, example {example.example_id}"
        if episode.tool_mode not in ("auto", "prompted"):
            skip("the tool mode left the model no choice", place, episode.tool_mode)
            continue
        chats = chat_by_turn(example, episode, "auto", run.metadata.tasks[example.task].recorded_results)
        for turn, (first_reply, messages) in zip(episode.turns, chats, strict=True):
            replies = [at for at in range(first_reply, len(messages)) if messages[at]["role"] == "assistant"]
            sound = _sound_steps(turn)
            is_whole = turn.status == "completed" and sound == len(turn.steps)
            tools = offered_tools(example, turn)
            read = list(read_messages(messages[: replies[sound]] if sound < len(replies) else messages))
            yield Recorded(
                place=place,
                system=example.system,
                tools=example.tools if tools == list(example.tools) else tuple(tools),
                messages=read,
                doubts=doubts_in(read),
                unread=None if is_whole else "a reply was broken, empty, cut off or lost",
                first_reply=first_reply,
                is_exact=True,
                cluster=example.cluster_id,
            )
            if not is_whole:
                break
