import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from toolgauge.core.calls import count_calls, whole_steps
from toolgauge.core.records import Call, Example, FailedAt, Json, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import failures
from toolgauge.tasks.cases.case import CaseStep, Key, parameters_of
from toolgauge.tasks.cases.follow import Progress, follow, key_of, pair_calls, schema_of
from toolgauge.tasks.cases.matching import Difference, differences, says
from toolgauge.tasks.cases.patterns import describe, members
from toolgauge.tasks.failures import MOST_CALLS, NO_CALL, UNREADABLE, Mistake, in_words, not_valid, unmatched

METRICS = ("right_tools", "called_in_parallel", "unknown_tool")
_ALL_BUT_RIGHT = 0.9  # of a step's reward, so that no failure earns as much as a success


@dataclass(frozen=True)
class _Verdict:
    mistakes: Sequence[Mistake] = ()
    credit: float = 0.0  # for the step that failed


def _ending(turn: Turn) -> list[Mistake]:
    """What kept the turn from ending in words, if anything."""
    if turn.status in ("truncated", "turn_limit"):
        step, words = failures.ending_failure(turn) or ("truncated", "")
        return [Mistake(step, words)]
    if failures.ended_on_attempt(turn):
        return [Mistake("call", UNREADABLE, credit=0.05)]
    return [] if turn.answer.strip() else [Mistake("format", "the reply is empty")]


def _words_verdict(turn: Turn, step: CaseStep, had_results: bool) -> _Verdict:
    if turn.status == "unparsable" or (turn.steps and (turn.steps[-1].unparsed or turn.steps[-1].calls)):
        return _Verdict([Mistake("decision", "it tried to call a tool, and a reply in words was expected")])
    if ending := _ending(turn):
        return _Verdict(ending)
    if absent := [describe(each) for each in step.says if not says(each, turn.answer)]:
        words = f"the reply does not say {excerpt(' or '.join(absent), 120)}"
        return _Verdict([Mistake("evidence" if had_results else "answer", words)], 1 - len(absent) / len(step.says) / 2)
    return _Verdict()


def _path(difference: Difference) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in difference.place)


def _wrong_arguments(call: Call, wanted: Json, found: Sequence[Difference]) -> list[Mistake]:
    step: FailedAt = "arguments" if call.ran else "call"
    if not found:
        return [Mistake(step, not_valid(call), credit=0.4)]
    wrong = {each.place[:1] for each in found}
    right = 1 - len(wrong) / len(wrong | {(name,) for name in members(wanted["arguments"])})
    credit = 0.2 + 0.4 * call.ran + 0.2 * right
    return [
        Mistake(
            step,
            f"{call.name}{excerpt(_path(each), 60)}: {each}",
            argument=(call.name, "".join(f".{name}" for name in each.place if isinstance(name, str))[:60]),
            credit=credit if each is found[0] else 0,
        )
        for each in found[:MOST_CALLS]
    ]


def _diagnose(example: Example, step: CaseStep, calls: Sequence[Call], *, finished: bool) -> tuple[list[Mistake], int]:
    """The mistakes, and the number of right calls."""
    if step.any_call:
        return [Mistake("call", not_valid(call), credit=0.2) for call in calls[:MOST_CALLS] if not call.ran], 0

    def differing(call: Call, wanted: Json) -> list[Difference]:
        schema = schema_of(example, call.name)
        return [] if call.arguments is None else list(differences(wanted["arguments"], call.arguments, schema))

    pairs, expected = pair_calls(example, step.calls, calls), [(each["name"], each) for each in step.calls]
    offered = parameters_of(example.tools)
    return unmatched(offered, expected, calls, pairs, differing, _wrong_arguments, finished=finished), len(pairs)


def _calls_verdict(example: Example, turn: Turn, step: CaseStep, progress: Progress) -> _Verdict:
    ending = [] if progress.wrong else [each for each in _ending(turn) if each.step != "format"]
    mistakes, right = _diagnose(example, step, progress.calls, finished=not progress.wrong and not ending)
    unreadable = [Mistake("call", UNREADABLE)] if progress.wrong and whole_steps(turn)[-1].unparsed else []
    mistakes = [*mistakes, *ending, *unreadable] or [Mistake("decision", "it made no call, and one was expected")]
    size = max(len(step.calls), len(progress.calls) + len(unreadable), 1)
    return _Verdict(mistakes, (right + sum(each.credit for each in mistakes)) / size)


def _steps_verdict(example: Example, turn: Turn, key: Key, progress: Progress) -> _Verdict:
    if progress.done == len(key.steps):
        return _Verdict()
    step = key.steps[progress.done]
    if step.wants_calls or progress.wrong:
        return _calls_verdict(example, turn, step, progress)
    return _words_verdict(turn, step, progress.done > 0)


def _removed_verdict(example: Example, turn: Turn, key: Key) -> _Verdict:
    text = " ".join(step.text for step in turn.steps)
    for name in key.removed:
        as_text = rf"""\b{re.escape(name)}\((?:\w+ ?=|["'{{)])|["']name["']\s*:\s*["']{re.escape(name)}["']"""
        if any(call.name == name for call in turn.calls) or re.search(as_text, text):
            return _Verdict([Mistake("decision", f"it called {name}, which was taken away")])
    if unknown := [call.name for call in turn.calls if call.name not in parameters_of(example.tools)]:
        return _Verdict([Mistake("decision", f"it called {excerpt(unknown[0], 60)}, a tool that does not exist")])
    if turn.unparsed:
        return _Verdict([Mistake("call", UNREADABLE)])
    return _Verdict([] if turn.calls and turn.status == "completed" else _ending(turn))


def _validity_verdict(turn: Turn) -> _Verdict:
    valid, attempts = count_calls(turn)
    if valid == attempts:
        return _Verdict([] if attempts else _ending(turn))
    broken = (not_valid(call) for call in turn.calls if not call.ran)
    return _Verdict([Mistake("call", next(broken, UNREADABLE))], valid / attempts)


def _reason(key: Key, progress: Progress, mistakes: Sequence[Mistake]) -> str:
    if not mistakes:
        return "it left the missing tool alone" if key.removed else "as expected" if key.steps else "no call is broken"
    where = f"step {progress.done + 1} of {len(key.steps)}: " if len(key.steps) > 1 else ""
    return where + in_words(mistakes)


def score(example: Example, turn: Turn) -> Score:
    key = key_of(example)
    progress = follow(example, key, whole_steps(turn)) if key.steps else Progress()
    if key.steps:
        verdict = _steps_verdict(example, turn, key, progress)
    else:
        verdict = _removed_verdict(example, turn, key) if key.removed else _validity_verdict(turn)
    mistakes = verdict.mistakes

    def real(name: str) -> str:
        return key.real_names.get(name, name)

    tools = [real(call["name"]) for step in key.steps for call in step.calls] or list(key.removed)
    expects_words = bool(key.steps) and not key.steps[0].wants_calls
    found = {
        "confused tools": [" → ".join(map(real, each.confused)) for each in mistakes if each.confused],
        "wrong arguments": [real(each.argument[0]) + each.argument[1] for each in mistakes if each.argument],
    }
    choices_shown = all(each.confused is None and each.step not in ("decision", "truncated") for each in mistakes)
    metrics: dict[str, float | None] = {
        "right_tools": choices_shown and not turn.unparsed if any(step.calls for step in key.steps) else None,
        "called_in_parallel": fmean(progress.in_parallel) if progress.in_parallel else None,
        "unknown_tool": any(call.name not in parameters_of(example.tools) for call in turn.calls),
    }
    return Score(
        failed_at=mistakes[0].step if mistakes else None,
        reward=round((progress.done + _ALL_BUT_RIGHT * verdict.credit) / max(len(key.steps), 1), 6)
        if mistakes
        else 1.0,
        reason=_reason(key, progress, mistakes),
        metrics=metrics,
        labels={"tool": tuple(dict.fromkeys(tools or [NO_CALL] * expects_words)), "tag": key.tags},
        mistakes={kind: tuple(values) for kind, values in found.items() if values},
    )
