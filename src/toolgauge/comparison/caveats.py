"""What makes two runs unlike, or their scores less sure, without deciding the verdict."""

import difflib
from collections.abc import Iterator

import msgspec
import pandas as pd

from toolgauge.comparison.facts import CostRise, CountFact, Fact, NamedFact, OtherShots, RunFact
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.side import Side
from toolgauge.core.metric import LATENCY
from toolgauge.metrics.score_table import spread_of

_COSTS_MORE = 1.5  # times the baseline's median
_NOTICEABLE = {"completion_tokens": 5, LATENCY: 0.05}  # the smallest rise in each cost that is worth a warning


class PromptDifference(msgspec.Struct, frozen=True):
    """How two runs' chat templates render the same test conversation. A bad conversion often changes the template.

    Attributes:
        parts: What happens to a part of a request on each side, for the parts where that differs.
        request: The name of a test request whose prompts differ.
        lines: Each stretch of that prompt that differs, as each side has it.
    """

    parts: dict[str, tuple[str, str]] = {}
    request: str = ""
    lines: tuple[tuple[str, str], ...] = ()


def _differing_lines(before: str, after: str) -> Iterator[tuple[str, str]]:
    old = before.splitlines(keepends=True)
    new = after.splitlines(keepends=True)
    for kind, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield "".join(old[old_start:old_end]), "".join(new[new_start:new_end])


def prompt_difference(pairs: Pairs) -> PromptDifference:
    """Compare what the two runs' preflight checks saw of their chat templates."""
    a = pairs.a.record.prompt if pairs.a.record else None
    b = pairs.b.record.prompt if pairs.b.record else None
    if not (a and b):
        return PromptDifference()
    parts = {part: (fate, b.fates[part]) for part, fate in a.fates.items() if b.fates.get(part, fate) != fate}
    for name, prompt in reversed(a.rendered.items()):
        if b.rendered.get(name, prompt) != prompt:
            return PromptDifference(parts, name, tuple(_differing_lines(prompt, b.rendered[name])))
    return PromptDifference(parts)


def _of_own_template(side: Side, other: Side, fates: dict[str, str]) -> Iterator[Fact]:
    """Name what only this side's template drops, and the rewrites that only its server needed."""
    if dropped := tuple(part for part, fate in fates.items() if fate == "is dropped"):
        yield NamedFact("other_parts", side.name, names=dropped)
    if side.record and other.record:
        shared = other.record.traffic.history_rewrites
        if rewrites := tuple(name for name in side.record.traffic.history_rewrites if name not in shared):
            yield NamedFact("rewrites", side.name, names=rewrites)


def _of_templates(pairs: Pairs) -> Iterator[Fact]:
    difference = prompt_difference(pairs)
    in_baseline = {part: fate for part, (fate, _) in difference.parts.items()}
    in_candidate = {part: fate for part, (_, fate) in difference.parts.items()}
    yield from _of_own_template(pairs.b, pairs.a, in_candidate)
    yield from _of_own_template(pairs.a, pairs.b, in_baseline)
    if difference.lines:
        yield RunFact("other_template", pairs.b.name)


def _of_run(pairs: Pairs, side: Side, other: Side) -> Iterator[Fact]:
    if side.metadata.agent:
        yield NamedFact("scripted", side.name, names=(side.metadata.subject,))
    if side.errors:
        yield CountFact("some_errors", side.name, side.errors)
    if side.record and side.record.traffic.replies_after_5xx:
        yield CountFact("after_5xx", side.name, side.record.traffic.replies_after_5xx)
    if side.record and side.record.traffic.leaves_calls_as_text:
        yield CountFact("left_as_text", side.name, side.record.traffic.calls_left_as_text)
    if side.truncated:
        yield CountFact("truncated", side.name, side.truncated)
    unpaired = len(side.turns) - len(pairs.turns) - len(pairs.uncredited)
    if unpaired and not other.stopped_early:
        yield CountFact("unpaired", side.name, unpaired)


def _of_settings(a: Side, b: Side) -> Iterator[Fact]:
    if not (a.record and b.record) or a.metadata.agent or b.metadata.agent:
        return
    baseline_shots = a.record.config.get("shots", 0)
    candidate_shots = b.record.config.get("shots", 0)
    if baseline_shots != candidate_shots:
        yield OtherShots(a.name, baseline_shots, candidate_shots)
    # On an endpoint, only the user's word says that the weights are the same.
    is_same_endpoint_model = b.record.config["engine"].get("base_url") and b.record.model == a.record.model
    has_revision = b.record.model and b.record.model.revision
    if is_same_endpoint_model and has_revision and b.record.traffic.replies_from_journal:
        yield CountFact("same_revision", b.name, b.record.traffic.replies_from_journal)


def _of_examples(pairs: Pairs) -> Iterator[Fact]:
    turns = pairs.turns
    if reworded := turns.loc[turns["prompt_hash_a"] != turns["prompt_hash_b"], "example_id"].nunique():
        yield CountFact("other_prompts", pairs.b.name, reworded)
    edited = pd.concat([turns[turns["example_id"] != turns["id_a"]], pairs.uncredited])
    if len(edited):
        names = edited["name_b"].where(edited["name_b"] != "", edited["example_id"])
        yield NamedFact("edited_cases", pairs.b.name, names=tuple(names.unique()))
    for task, best in turns.groupby("task", sort=False)["success_a"].max().items():
        if best == 0:
            yield NamedFact("never_succeeds", pairs.a.name, names=(str(task),))


def _of_costs(pairs: Pairs) -> Iterator[Fact]:
    for name, noticeable in _NOTICEABLE.items():
        before = spread_of(pairs.turns.loc[pairs.neither_failed, f"{name}_a"])
        after = spread_of(pairs.turns.loc[pairs.neither_failed, f"{name}_b"])
        if before and after and after.median >= max(_COSTS_MORE * before.median, before.median + noticeable):
            times = after.median / max(before.median, 1e-4)
            yield CostRise("slower" if name == LATENCY else "more_tokens", pairs.b.name, times)


def caveats_of(pairs: Pairs) -> Iterator[Fact]:
    """Yield every warning about a comparison."""
    yield from _of_templates(pairs)
    yield from _of_run(pairs, pairs.a, pairs.b)
    yield from _of_run(pairs, pairs.b, pairs.a)
    yield from _of_settings(pairs.a, pairs.b)
    yield from _of_examples(pairs)
    yield from _of_costs(pairs)
