"""Episodes as labelled lines of text, each turn with what was expected and the reason for its score."""

from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from toolgauge.conversation.history import offered_tools
from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.mistakes import Mistake
from toolgauge.core.records import SCORED, Call, Episode, Example, Json, Turn
from toolgauge.io import strictjson
from toolgauge.report.causes import CAUSES, FILTER, causes_of
from toolgauge.store.excerpts import expected_of
from toolgauge.store.metadata import TaskMetadata
from toolgauge.store.reader import StoredRun

Line = tuple[str, str]  # who or what, and the text
PAGE_CHARACTERS = 4000  # of any one text on a page
_LISTING_COLUMNS = ("turn_labels", "turn_right_labels", "turn_mistakes")
LABEL_COLUMNS = (*_LISTING_COLUMNS, "turn_causes")  # all that a page's filters are made from
CALLED_WRONGLY, BROKEN_CALL, TRIED_TO_WRITE = "misjudged when to call", "broken call", "tried to write"


class WrongValue(Struct, frozen=True):
    """One argument of a call, beside what was expected there."""

    argument: str
    expected: str
    actual: str


class ScoredTurn(Struct, frozen=True, kw_only=True):
    lines: list[Line]
    expected: str
    actual: str
    wrong_values: list[WrongValue] = []
    verdict: str  # success, the step that failed, control, unjudged or error
    tags: list[str] = []  # what else a page can filter it by
    labels: dict[str, list[str]] = {}  # the scorer's labels and mistakes, by filter
    status: str = ""
    reward: float | None = None
    reason: str
    metrics: dict[str, float] = {}


class Transcript(Struct, frozen=True, kw_only=True):
    example_id: str
    name: str | None
    task: str
    family: str
    seed: int
    tool_mode: str
    repeat: int
    opening: list[Line]  # the system prompt and the earlier messages
    turns: list[ScoredTurn]


def _call_lines(role: str, call: Call) -> Iterator[Line]:
    yield role, f"{call.name}({call.raw})"
    if not call.ran:
        yield "not run" if call.result is None else "not valid", str(call.error)
    if call.result is not None:
        yield "result", strictjson.dumps(call.result)


def _as_text(message: Json) -> str:
    calls = (f"{call['function']['name']}({call['function']['arguments']})" for call in message.get("tool_calls") or ())
    return f"{message['role']}: " + "\n".join(filter(None, [str(message.get("content") or ""), *calls]))


def _system_lines(example: Example, episode: Episode, index: int) -> list[Line]:
    """As it was sent in that turn. A template without a system role gets it in the first user message."""
    sent = episode.openings.get(index, {"role": "system", "content": example.system})
    return [("system" if sent["role"] == "system" else "first user", sent["content"])] if sent["content"] else []


def _tools_text(example: Example, turn: Turn) -> str:
    functions = (each["function"] for each in offered_tools(example, turn))
    return "\n".join(
        ": ".join(filter(None, [f["name"], " ".join(str(f.get("description") or "").split())])) for f in functions
    )


def _lines(example: Example, episode: Episode, turn: Turn) -> Iterator[Line]:
    at = turn.index
    if at and (system := _system_lines(example, episode, at)) != _system_lines(example, episode, at - 1):
        yield from system
    if at or not example.resumes:  # a turn that resumes has its request among the earlier messages
        yield "user", turn.user
    if turn.offered:
        is_described = at and turn.offered == episode.turns[at - 1].offered
        yield "tools", ", ".join(turn.offered) if is_described else _tools_text(example, turn)
    for step in turn.steps:
        if step.reasoning:
            yield "reasoning", step.reasoning
        if step.text or not step.calls:
            yield "assistant", step.text
        for call in step.calls:
            yield from _call_lines("call", call)
        for change in step.parser_changes:
            yield "parser", change
        if step.flags:
            yield "flags", ", ".join(step.flags)
    if turn.harness_call:
        yield from _call_lines("harness", turn.harness_call)
    if turn.error:
        yield "error", turn.error


def _shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}\n[{len(text) - limit:,} more characters: see `toolgauge show`]"


def _actual(turn: Turn) -> str:
    """Its calls and its last words."""
    calls, words = [f"{call.name}({call.raw})" for call in turn.calls], [step.text for step in turn.steps[-1:]]
    return "\n".join(filter(str.strip, [*calls, *words])) or "(nothing)"


def _listed(score: Json, column: str) -> dict[str, list[str]]:
    return msgspec.json.decode(score[column] or "{}", type=dict[str, list[str]])


def _wrong_values(score: Json) -> list[WrongValue]:
    mistakes = msgspec.json.decode(score["turn_diagnosis"] or "[]", type=list[Mistake])
    return [WrongValue(found.location, found.expected, found.actual) for found in mistakes if found.is_about_a_value]


def label_filter(kind: str) -> str:
    """The name of the page's filter for one kind of label or mistake."""
    return f"about-{kind}"


def labels_of(score: Json) -> dict[str, list[str]]:
    """By filter. A tag and a tool may have the same name."""
    found: dict[str, list[str]] = {}
    for kind, values in (pair for column in _LISTING_COLUMNS for pair in _listed(score, column).items()):
        found.setdefault(label_filter(kind), []).extend(values)
    if score["failed_at"] and not score["control"]:
        found[label_filter(FILTER)] = [CAUSES[each].title for each in causes_of(score)]
    return found


def tags_of(score: Json, task: TaskMetadata) -> list[str]:
    tags = {
        "truncated": score["status"] == "truncated",
        CALLED_WRONGLY: score.get(RIGHT_DECISION) == 0,
        BROKEN_CALL: score.get(VALID_CALLS) not in (None, 1),
        TRIED_TO_WRITE: score.get(UNASKED_WRITE),
        **{tag: score.get(metric) for metric, tag in task.flags.items()},
    }
    return [tag for tag, holds in tags.items() if holds]


def verdict_of(score: Json) -> str:
    if score["success"] is None:
        return "unjudged" if score["status"] in SCORED else "error"
    return "control" if score["control"] else score["failed_at"] or "success"


def _scored(
    example: Example, episode: Episode, turn: Turn, score: Json, task: TaskMetadata, limit: int | None
) -> ScoredTurn:
    labels = labels_of(score)
    return ScoredTurn(
        lines=[(role, _shortened(text, limit)) for role, text in _lines(example, episode, turn)],
        expected=_shortened(expected_of(example, turn.index), limit),
        actual=_shortened(_actual(turn), PAGE_CHARACTERS),  # the lines before it have the whole reply
        wrong_values=_wrong_values(score),
        verdict=verdict_of(score),
        tags=tags_of(score, task),
        labels=labels,
        status=score["status"],
        reward=score["reward"],
        reason=score["reason"] or "",
        metrics={name: score[name] for name in task.metrics if score.get(name) is not None},
    )


def load_transcripts(run: StoredRun, ids: Collection[str], limit: int | None = None) -> Iterator[Transcript]:
    """Every episode of these examples, with each text cut to `limit` characters."""
    tasks = run.metadata.tasks
    for example, episode, scores in run.scored_transcripts(ids):
        own = zip(episode.turns, scores, strict=False)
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
            turns=[_scored(example, episode, turn, score, tasks[example.task], limit) for turn, score in own],
        )
