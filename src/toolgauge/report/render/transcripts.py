"""Episodes as labelled lines of text, each turn with what was expected and the reason for its score."""

from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from toolgauge.conversation.history import offered_tools, result_text
from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.mistakes import Mistake
from toolgauge.core.records import SCORED, Call, Episode, Example, Json, Step, Turn
from toolgauge.report.causes import CAUSES, FILTER, causes_of
from toolgauge.store.excerpts import expected_of
from toolgauge.store.metadata import TaskMetadata
from toolgauge.store.reader import StoredRun

Line = tuple[str, str]  # who or what, and the text
PAGE_CHARACTERS = 4000  # of any one text on a page
# The columns of a score from which a page's filters are made.
LABEL_COLUMNS = ("turn_labels", "turn_right_labels", "turn_mistakes", "turn_causes")
CALLED_WRONGLY = "misjudged when to call"
BROKEN_CALL = "broken call"
TRIED_TO_WRITE = "tried to write"


class WrongValue(Struct, frozen=True):
    """One argument of a call, beside what was expected there."""

    argument: str
    expected: str
    actual: str


class ScoredTurn(Struct, frozen=True, kw_only=True):
    """One turn of a transcript, with its score."""

    lines: list[Line]
    expected: str
    actual: str
    wrong_values: list[WrongValue] = []
    verdict: str  # success, the step that failed, control, unjudged or error
    tags: list[str] = []  # what else a page can filter it by
    labels: dict[str, list[str]] = {}  # the scorer's labels and mistakes, by filter
    blamed: dict[str, list[str]] = {}  # those of them that the turn's failure counts against
    status: str = ""
    reward: float | None = None
    reason: str
    metrics: dict[str, float] = {}


class Transcript(Struct, frozen=True, kw_only=True):
    """One episode, as `toolgauge show` and the pages show it."""

    example_id: str
    name: str | None
    task: str
    family: str
    seed: int
    tool_mode: str
    repeat: int
    opening: list[Line]  # the system prompt and the earlier messages
    turns: list[ScoredTurn]


def _call_lines(role: str, call: Call, task: TaskMetadata) -> Iterator[Line]:
    yield role, f"{call.name}({call.raw})"
    if not call.ran:
        yield "not run" if call.result is None else "not valid", str(call.error)
    if call.result is not None:
        yield "result", result_text(call, recorded=task.recorded_results)


def _as_text(message: Json) -> str:
    """Show one of the messages that came before the episode."""
    parts = [str(message["content"])] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        parts.append(f"{call['function']['name']}({call['function']['arguments']})")
    return f"{message['role']}: " + "\n".join(parts)


def _system_lines(example: Example, episode: Episode, index: int) -> list[Line]:
    """Show the system prompt as it was sent in this turn. Without a system role, it is in the first user message."""
    sent = episode.openings.get(index, {"role": "system", "content": example.system})
    if not sent["content"]:
        return []
    return [("system" if sent["role"] == "system" else "first user", sent["content"])]


def _tools_text(example: Example, episode: Episode, turn: Turn) -> str:
    """List the tools on offer with their descriptions, or by name alone if the turn before had the same ones."""
    if turn.index and turn.offered == episode.turns[turn.index - 1].offered:
        return ", ".join(turn.offered)
    lines = []
    for tool in offered_tools(example, turn):
        name = tool["function"]["name"]
        description = " ".join(str(tool["function"].get("description") or "").split())
        lines.append(f"{name}: {description}" if description else name)
    return "\n".join(lines)


def _step_lines(step: Step, task: TaskMetadata) -> Iterator[Line]:
    if step.reasoning:
        yield "reasoning", step.reasoning
    if step.text or not step.calls:
        yield "assistant", step.text
    for call in step.calls:
        yield from _call_lines("call", call, task)
    for change in step.parser_changes:
        yield "parser", change
    if step.flags:
        yield "flags", ", ".join(step.flags)


def _lines(example: Example, episode: Episode, turn: Turn, task: TaskMetadata) -> Iterator[Line]:
    if turn.index:
        system = _system_lines(example, episode, turn.index)
        if system != _system_lines(example, episode, turn.index - 1):
            yield from system
    if turn.index or not example.resumes:  # a turn that resumes has its request among the earlier messages
        yield "user", turn.user
    if turn.offered:
        yield "tools", _tools_text(example, episode, turn)
    for step in turn.steps:
        yield from _step_lines(step, task)
    if turn.harness_call:
        yield from _call_lines("harness", turn.harness_call, task)
    if turn.error:
        yield "error", turn.error


def _shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}\n[{len(text) - limit:,} more characters: see `toolgauge show`]"


def _actual(turn: Turn) -> str:
    """Show what the model did: its calls and its last words."""
    parts = [f"{call.name}({call.raw})" for call in turn.calls]
    if turn.steps and turn.steps[-1].text.strip():
        parts.append(turn.steps[-1].text)
    return "\n".join(parts) or "(nothing)"


def _wrong_values(score: Json) -> list[WrongValue]:
    mistakes = msgspec.json.decode(score["turn_diagnosis"] or "[]", type=list[Mistake])
    return [WrongValue(found.location, found.expected, found.actual) for found in mistakes if found.is_about_a_value]


def label_filter(kind: str) -> str:
    """Return the name of the page's filter for one kind of label or mistake."""
    return f"about-{kind}"


def _labels_in(score: Json, columns: tuple[str, ...]) -> dict[str, list[str]]:
    labels: dict[str, list[str]] = {}
    for column in columns:
        for kind, values in msgspec.json.decode(score[column] or "{}", type=dict[str, list[str]]).items():
            labels.setdefault(label_filter(kind), []).extend(values)
    if score["failed_at"] and not score["control"]:
        labels[label_filter(FILTER)] = [CAUSES[cause].title for cause in causes_of(score)]
    return labels


def labels_of(score: Json) -> dict[str, list[str]]:
    """Return a turn's tools, tags, mistakes and causes, by the name of the page's filter for each."""
    return _labels_in(score, ("turn_labels", "turn_right_labels", "turn_mistakes"))


def blamed_labels_of(score: Json) -> dict[str, list[str]]:
    """Return a failed turn's labels, without the tools that it called correctly."""
    return _labels_in(score, ("turn_labels", "turn_mistakes"))


def tags_of(score: Json, task: TaskMetadata) -> list[str]:
    """Return the outcomes, besides its verdict, under which a page lists a turn."""
    tags = {
        "truncated": score["status"] == "truncated",
        CALLED_WRONGLY: score.get(RIGHT_DECISION) == 0,
        BROKEN_CALL: score.get(VALID_CALLS) not in (None, 1),
        TRIED_TO_WRITE: score.get(UNASKED_WRITE),
        **{tag: score.get(metric) for metric, tag in task.flags.items()},
    }
    return [tag for tag, holds in tags.items() if holds]


def verdict_of(score: Json) -> str:
    """Return a turn's result in a word: success, the step that failed, control, unjudged or error."""
    if score["success"] is None:
        return "unjudged" if score["status"] in SCORED else "error"
    if score["control"]:
        return "control"
    return str(score["failed_at"] or "success")


def _scored(
    example: Example, episode: Episode, turn: Turn, score: Json, task: TaskMetadata, limit: int | None
) -> ScoredTurn:
    return ScoredTurn(
        lines=[(role, _shortened(text, limit)) for role, text in _lines(example, episode, turn, task)],
        expected=_shortened(expected_of(example, turn.index), limit),
        actual=_shortened(_actual(turn), PAGE_CHARACTERS),  # the lines before it have the whole reply
        wrong_values=_wrong_values(score),
        verdict=verdict_of(score),
        tags=tags_of(score, task),
        labels=labels_of(score),
        blamed=blamed_labels_of(score) if score["success"] is False else {},
        status=score["status"],
        reward=score["reward"],
        reason=score["reason"] or "",
        metrics={name: score[name] for name in task.metrics if score.get(name) is not None},
    )


def load_transcripts(run: StoredRun, ids: Collection[str], limit: int | None = None) -> Iterator[Transcript]:
    """Yield every episode of these examples, with each text cut to `limit` characters."""
    tasks = run.metadata.tasks
    for example, episode, scores in run.scored_transcripts(ids):
        scored_turns = zip(episode.turns, scores, strict=False)
        opening = [
            *_system_lines(example, episode, 0),
            *(("earlier", _as_text(message)) for message in example.history),
        ]
        yield Transcript(
            example_id=example.example_id,
            name=example.name,
            task=example.task,
            family=example.family,
            seed=example.seed,
            tool_mode=episode.tool_mode,
            repeat=episode.repeat,
            opening=[(role, _shortened(text, limit)) for role, text in opening],
            turns=[_scored(example, episode, turn, score, tasks[example.task], limit) for turn, score in scored_turns],
        )
