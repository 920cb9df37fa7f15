"""A run's transcripts as rows to train on: chats for supervised fine-tuning, and preference pairs."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from toolgauge.config.values import parse_config
from toolgauge.conversation.history import NO_REPLY, chat_by_turn, name_in_history, offered_tools, opening
from toolgauge.conversation.scripted import play
from toolgauge.conversation.tool_prompt import DEFAULT_TOOL_PROMPT, read_tool_prompt
from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.records import SCORED, Episode, Example, Json, ToolMode, Turn
from toolgauge.core.resources import Resources
from toolgauge.core.toolbox import UNRECORDED
from toolgauge.errors import EngineError
from toolgauge.io.hashing import digest
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.store.reader import StoredRun

Rows = Iterator[tuple[Example, Json]]


class EvaluatedExamples:
    """Examples to keep out of training. Each is known by what the user says in it, and by its cluster."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._keys = {key for example in examples for key in self._keys_of(example)}

    @staticmethod
    def _keys_of(example: Example) -> tuple[str, str]:
        said = [message.get("content") for message in example.history if message["role"] == "user"]
        return example.cluster_id, digest(said, example.turns)

    def __contains__(self, example: Example) -> bool:
        return not self._keys.isdisjoint(self._keys_of(example))


def _chat(run: StoredRun, example: Example, episode: Episode, tool_prompt: str = DEFAULT_TOOL_PROMPT) -> Json | None:
    """Return an episode as a chat with its tools, or None if it would teach something wrong."""
    if len({turn.offered for turn in episode.turns}) > 1:
        return None  # a chat has one list of tools, and would teach refusing with the tool at hand
    if any(call.result == UNRECORDED for turn in episode.turns for call in turn.calls):
        return None
    system, tools = opening(example.system, offered_tools(example, episode.turns[0]), episode.tool_mode, tool_prompt)
    if (sent := episode.openings.get(0)) and sent["role"] == "system":  # in the wording of its day
        system = [sent]
    recorded = run.metadata.tasks[example.task].recorded_results
    *_, (_, whole) = chat_by_turn(example, episode, episode.tool_mode, recorded)
    chat: Json = {"messages": [*system, *whole]}
    if tools:
        chat["tools"] = tools
    return chat


def _ends_in_calls(turn: Turn) -> bool:
    return turn.status == "completed" and bool(turn.steps[-1].calls)


def _is_worth_teaching(turn: Turn, has_recorded_results: bool) -> bool:
    """False if a turn holds an empty reply or a failed call, as even a successful one can."""
    if turn.unparsed or not (turn.answer or _ends_in_calls(turn)):
        return False
    # An error that a case recorded is not the model's doing.
    return all(call.ran and (has_recorded_results or not call.tool_error) for call in turn.calls)


def successes(run: StoredRun) -> Rows:
    """Yield a chat for each episode in which the model made no mistake."""
    for example, episode, scores in run.scored_transcripts():
        recorded = run.metadata.tasks[example.task].recorded_results
        clean = all(_is_worth_teaching(turn, recorded) for turn in episode.turns)
        if clean and all(row["success"] for row in scores) and (chat := _chat(run, example, episode)):
            yield example, chat


def _in_todays_words(bound: BoundTask, stored: Example) -> Example:
    """Draw a stored example again, since an oracle reads the prompt, and knows only its present wording."""
    if bound.task.finite and stored.index >= (bound.natural_size or 0):  # a case has been deleted since
        return stored
    redrawn = bound.example(stored.seed, stored.index)
    return redrawn if redrawn.example_id == stored.example_id else stored


def _right_episode(bound: BoundTask, example: Example, mode: ToolMode) -> Episode | None:
    episode = play(bound, example, mode, "oracle").episode()
    if episode.status not in SCORED:
        raise EngineError(str(episode.turns[-1].error))
    is_right = example.judged and all(grade(bound, example, turn).success for turn in episode.turns)
    return episode if is_right else None


def oracles(run: StoredRun, resources: Resources) -> Rows:
    """Yield a chat for each example and tool mode, as the oracle solves it."""
    config = parse_config(run.record.config)
    tasks = bind_tasks(config, resources)
    tool_prompt = read_tool_prompt(config.model.tool_prompt)
    for stored in run.examples():
        bound = tasks[stored.task]
        example = _in_todays_words(bound, stored)
        for mode in bound.modes(config.tool_modes):
            episode = _right_episode(bound, example, mode)
            if episode and (chat := _chat(run, example, episode, tool_prompt)):
                yield example, chat


def _stored_as_written(turn: Turn) -> bool:
    """True if a chat can hold the turn: it has no empty reply, no call that is not JSON, and was not cut off."""
    return (
        turn.status in ("completed", "turn_limit")
        and all(step.calls or step.text.strip() not in ("", NO_REPLY) for step in turn.steps)
        and all(call.arguments is not None and name_in_history(call) == call.name for call in turn.calls)
    )


def _route(turn: Turn) -> list[str]:
    """Return a hash of the calls and results of each reply. Its words need not be the oracle's."""
    return [
        digest([step.unparsed, *([call.name, call.arguments, call.result] for call in step.calls)])
        for step in turn.steps
    ]


def _split(messages: list[Json], replies: int) -> tuple[list[Json], list[Json]]:
    """Split the messages just before the last `replies` replies."""
    start = [place for place, message in enumerate(messages) if message["role"] == "assistant"][-replies]
    return messages[:start], messages[start:]


def _right_replies_shared(bound: BoundTask, example: Example, failed: Turn, oracle: Turn) -> int:
    """Count the model's first replies that the oracle can go on from. One may be wrong in its words alone."""
    ours = _route(failed)
    theirs = _route(oracle)
    shared = 0
    while shared < min(len(ours), len(theirs)) - 1 and ours[shared] == theirs[shared]:
        continued = replace(oracle, steps=(*failed.steps[: shared + 1], *oracle.steps[shared + 1 :]))
        if not grade(bound, example, continued).success:
            break
        shared += 1
    return shared


def _pair(run: StoredRun, bound: BoundTask, example: Example, failed: Episode, oracle: Episode) -> Json | None:
    """Make a preference pair from two episodes, both of which end with the turn that the model failed."""
    *earlier, ours = map(_route, failed.turns)
    *earlier_right, theirs = map(_route, oracle.turns)
    if earlier != earlier_right:
        return None  # the model took another route, after which the oracle's reply may be wrong
    if failed.turns[-1].steps[-1].calls and ours == theirs[: len(ours)]:
        return None  # it was stopped on the right route, so no reply of its own is wrong
    wrong = _chat(run, example, failed)
    right = _chat(run, example, oracle)
    if not wrong or not right or wrong.get("tools") != right.get("tools"):
        return None
    shared = _right_replies_shared(bound, example, failed.turns[-1], oracle.turns[-1])
    prompt, rejected = _split(wrong.pop("messages"), len(ours) - shared)
    _, chosen = _split(right["messages"], len(theirs) - shared)
    # Of several replies, the first may be a harmless look, so only the whole is known to be wrong.
    if len(rejected) == 1:
        chosen = chosen[:1]
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected} | wrong


def pairs(run: StoredRun, resources: Resources) -> Rows:
    """Yield the oracle's reply against the model's, in the first turn that each episode failed."""
    tasks = bind_tasks(parse_config(run.record.config), resources)
    for example, episode, scores in run.scored_transcripts():
        at = next((at for at, row in enumerate(scores) if not row["success"]), None)
        if at is None or scores[at]["failed_at"] in (None, "routing") or example.is_control(episode.tool_mode):
            continue
        bound = tasks[example.task]
        failed = replace(episode, turns=episode.turns[: at + 1])
        reworded = _in_todays_words(bound, example).prompt_hash != example.prompt_hash
        if reworded or not all(map(_stored_as_written, failed.turns)):
            continue
        oracle = _right_episode(bound, example, episode.tool_mode)
        if oracle and (pair := _pair(run, bound, example, failed, replace(oracle, turns=oracle.turns[: at + 1]))):
            yield example, pair
