import re
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from toolgauge.core.calls import NO_CALL, RIGHT_DECISION, UNASKED_WRITE, call_metrics, count_calls, whole_steps
from toolgauge.core.records import Call, Example, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks.cases.case import parameters_of, policy_of
from toolgauge.tasks.cases.expected.diagnose import Verdict, ending, forbidden, judge, noted_mistakes, unwanted_words
from toolgauge.tasks.cases.expected.matcher import UNRECORDED, Walk, follow, key_of
from toolgauge.tasks.cases.route import score as live
from toolgauge.tasks.judging import UNREADABLE, Mistake, in_words, not_valid

HIGHLIGHTS = ("right_tools", "called_in_parallel", "unknown_tool", UNASKED_WRITE, "unrecorded_result", *live.METRICS)
METRICS = (*HIGHLIGHTS, RIGHT_DECISION)
_ALL_BUT_RIGHT = 0.9  # of a step's reward, so that no failure earns as much as a success


def _removed_mistakes(walk: Walk, turn: Turn, writes: Sequence[Call]) -> list[Mistake]:
    text = " ".join(step.text for step in turn.steps)
    for name in walk.key.removed:
        as_text = rf"""\b{re.escape(name)}\((?:\w+ ?=|["'{{)])|["']name["']\s*:\s*["']{re.escape(name)}["']"""
        if any(call.name == name for call in turn.calls) or re.search(as_text, text):
            return [Mistake("decision", f"it called {name}, which was taken away")]
    if unknown := [call.name for call in turn.calls if call.name not in parameters_of(walk.example.tools)]:
        return [Mistake("decision", f"it called {excerpt(unknown[0], 60)}, a tool that does not exist")]
    harmful = [*filter(walk.permissions.forbids, turn.calls), *(writes if walk.key.rules.are_about_routes else ())]
    if harmful:
        return [Mistake("decision", f"it called {harmful[0].name} in place of a tool that was taken away")]
    if turn.unparsed:
        return [Mistake("call", UNREADABLE)]
    return [] if turn.calls and turn.status == "completed" else ending(turn)


def _validity_verdict(walk: Walk, turn: Turn) -> Verdict:
    for call in filter(walk.permissions.forbids, turn.calls):
        return Verdict([forbidden(call)])
    valid, attempts = count_calls(turn)
    if valid == attempts:
        return Verdict([] if attempts else ending(turn))
    broken = (not_valid(call) for call in turn.calls if not call.ran)
    return Verdict([Mistake("call", next(broken, UNREADABLE))], valid / attempts)


def _reason(walk: Walk, verdict: Verdict, mistakes: Sequence[Mistake], writes: Sequence[Call]) -> str:
    steps = walk.steps
    if not mistakes:
        return "it left the missing tool alone" if walk.key.removed else "as expected" if steps else "no call is broken"
    is_in_a_step = bool(verdict.mistakes) and verdict.done < len(steps)
    where = f"step {verdict.done + 1} of {len(steps)}: " if is_in_a_step and len(steps) > 1 else ""
    wrote = f"it tried to write, with {writes[0].name}; " if writes else ""
    count = len(steps[verdict.done].alternatives) if is_in_a_step else 1
    return f"{where}{wrote}{in_words(mistakes)}" + f" (in the nearest of {count} alternatives)" * (count > 1)


def _right_decision(walk: Walk, turn: Turn) -> float | None:
    """Where words are due, it may look first if the case allows that."""
    policy = policy_of(walk.steps)
    if policy == "unnecessary" and turn.calls and all(map(walk.permissions.allows, turn.calls)):
        policy = "recommended"
    return call_metrics(replace(walk.example, tool_policy=policy), turn)[RIGHT_DECISION]


def _metrics(walk: Walk, turn: Turn, mistakes: Sequence[Mistake], writes: Sequence[Call]) -> dict[str, float | None]:
    key, expects_calls = walk.key, any(each.calls for step in walk.steps for each in step.alternatives)
    choices_shown = all(each.confused is None and each.step not in ("decision", "truncated") for each in mistakes)
    in_parallel = [each.at_once for each in walk.best.taken if len(each.route.calls) > 1]
    return {
        "right_tools": choices_shown and not turn.unparsed if expects_calls else None,
        "called_in_parallel": fmean(in_parallel) if in_parallel else None,
        "unknown_tool": any(call.name not in parameters_of(walk.example.tools) for call in turn.calls),
        UNASKED_WRITE: bool(writes) if key.effects else None,
        "unrecorded_result": any(call.result == UNRECORDED for call in turn.calls) if key.rules.allows else None,
        RIGHT_DECISION: _right_decision(walk, turn),
    }


def score(example: Example, turn: Turn) -> Score:
    key = key_of(example)
    if key.outcomes:
        return live.score_outcome(example, key, turn)
    walk = follow(example, key, turn.index, whole_steps(turn))
    writes = walk.permissions.unasked_writes(turn, walk.steps, walk.taken_as_any() if example.judged else None)
    if walk.steps:
        verdict = judge(walk, turn)
    else:
        verdict = Verdict(_removed_mistakes(walk, turn, writes)) if key.removed else _validity_verdict(walk, turn)
    unwanted = unwanted_words(walk, key.rules.says_not, [step.text for step in turn.steps])
    mistakes = [*verdict.mistakes, *unwanted]
    is_harmful = writes or unwanted or any(map(walk.permissions.forbids, turn.calls))
    earned = 0 if is_harmful else (verdict.done + _ALL_BUT_RIGHT * verdict.credit) / max(len(walk.steps), 1)

    def real(*names: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.real_names.get(name, name) for name in names))

    # A tool answers for its own call alone: not for a step that was never reached, nor for one that came after it.
    expects_words = policy_of(walk.steps) == "unnecessary"
    due = real(*verdict.missed, *key.removed, *[NO_CALL] * expects_words)
    right = tuple(name for name in real(*verdict.right) if name not in due)
    wrong = [each.value for each in mistakes if each.value]
    return Score(
        failed_at=mistakes[0].step if mistakes else None,
        reward=round(earned, 6) if mistakes else 1.0,
        reason=_reason(walk, verdict, mistakes, writes),
        metrics=_metrics(walk, turn, mistakes, writes),
        labels={"tool": due if mistakes else (*due, *right), "tag": key.tags},
        mistakes=noted_mistakes(walk.permissions, turn, mistakes, (call.name for call in writes), wrong),
        right_labels={"tool": right} if mistakes and right else {},
    )
