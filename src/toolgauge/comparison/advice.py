"""What would settle an undecided result: more examples, or a wider tolerance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import NormalDist

from toolgauge.comparison.blockers import has_enough_to_lose
from toolgauge.comparison.evidence import Change
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import Part, Result, Rule
from toolgauge.comparison.verdict import Verdict, harms_among, read_intervals
from toolgauge.stats.paired import POWER, Moves, boundary

WIDEST_ADVISED_TOLERANCE = 0.1
_LEAST_GROWTH = 0.1
_MOST_GROWTH = 1e4
_BAD_LUCK = NormalDist().inv_cdf(POWER)  # in standard deviations: what is planned for this holds four times in five


@dataclass(frozen=True)
class Advice:
    """What would settle an undecided verdict."""

    is_small_suite: bool = False  # so small that not even identical replies would pass
    more_examples: int | None = None
    worse_on: Part | None = None  # where that many more would show harm; None means that a harmless change would pass
    sizes: dict[str, int] = field(default_factory=dict)  # the `num_examples` of each task that would give them
    runs_out_of_cases: bool = False  # whether the tasks have fewer unused cases than `more_examples`
    passing_tolerance: float | None = None


def _with_more(change: Change, growth: float, moved: float, squares: float, loss: float) -> Change:
    """Return the change after `growth` times as many further clusters, whose moves have these sums."""
    moves = change.moves
    loss = max(-moved, min(loss, moved))
    worse = (moved + loss) / 2
    better = (moved - loss) / 2
    up, down = (worse, better) if change.metric.lower_is_better else (better, worse)
    grown = replace(moves.times(1 + growth), up=moves.up + up, down=moves.down + down, squares=moves.squares + squares)
    return replace(change, moves=grown)


def _noise(moves: Moves) -> tuple[float, float]:
    """Return a high estimate of the sum of the moves and of their squares, since a few clusters show them roughly."""
    unseen = 0.5 + _BAD_LUCK * math.sqrt(moves.rose + moves.fell)
    step = moves.typical_move
    return moves.up + moves.down + unseen * step, moves.squares + unseen * step**2


def _if_harmless(change: Change, growth: float) -> Change:
    """Predict the change if further examples flip as often each way, but for a run of bad luck."""
    moved, squares = _noise(change.moves)
    return _with_more(change, growth, growth * moved, growth * squares, _BAD_LUCK * math.sqrt(growth * squares))


def _if_the_loss_is_real(change: Change, growth: float) -> Change:
    """Predict the change if further examples lose as these did, less an allowance for chance."""
    moves = change.moves
    loss = change.loss * moves.pairs / moves.scale
    chance = _BAD_LUCK * math.sqrt(moves.squares * (growth + growth**2))
    return _with_more(change, growth, growth * (moves.up + moves.down), growth * moves.squares, growth * loss - chance)


def _growth_until(result: Result, grown: Callable[[float], list[Change]], tolerance: float) -> float | None:
    """Return how many times as many further examples would give this result, or None if no number does."""

    def gives_it(log_growth: float) -> bool:
        return read_intervals(grown(math.exp(log_growth)), tolerance) == result

    most = math.log(_MOST_GROWTH)
    if not gives_it(most):
        return None
    return math.exp(boundary(gives_it, most, math.log(_LEAST_GROWTH), steps=10))


def _more_examples(pairs: Pairs, changes: Sequence[Change], tolerance: float) -> tuple[int | None, Part | None]:
    """Return how many more examples would settle the verdict, and the part that they would show to be worse."""

    def grown(assumption: Callable[[Change, float], Change], growth: float) -> list[Change]:
        return [assumption(change, growth) for change in changes]

    to_pass = _growth_until("pass", partial(grown, _if_harmless), tolerance)
    to_fail = _growth_until("worse", partial(grown, _if_the_loss_is_real), tolerance)
    looks_harmful = any(change.loss > change.allowed(tolerance) for change in changes)
    if to_fail and looks_harmful and to_fail < (to_pass or math.inf):
        harm = harms_among(grown(_if_the_loss_is_real, to_fail), tolerance)[0]
        return _as_examples(pairs, to_fail), harm.part
    if to_pass:
        return _as_examples(pairs, to_pass), None
    return None, None


def _as_examples(pairs: Pairs, growth: float) -> int:
    needed = math.ceil(growth * pairs.turns["example_id"].nunique())
    step: int = 10 ** max(len(str(needed)) - 2, 0)  # two digits are all that the estimate is good for
    return math.ceil(needed / step) * step


def _given_sizes(pairs: Pairs, examples: dict[str, int]) -> dict[str, int]:
    """Return the `num_examples` of each task that was given a number, and that had so many examples to compare."""
    if not (pairs.a.record and pairs.b.record):
        return {}
    given = {task: settings.get("num_examples") for task, settings in pairs.b.record.config["task"].items()}
    return {task: size for task, size in given.items() if isinstance(size, int) and examples.get(task, 0) >= size}


def _examples_by_task(pairs: Pairs) -> dict[str, int]:
    """Count the examples that were compared in each task."""
    counts = pairs.turns.groupby("task")["example_id"].nunique()
    return {str(task): int(count) for task, count in counts.items()}


def _unused_cases(pairs: Pairs, examples: dict[str, int]) -> dict[str, int] | None:
    """Return how many of each task's cases were not compared, or None if any task has no known limit."""
    unused = {}
    for name, task in pairs.b.metadata.tasks.items():
        if task.available is None:
            return None
        unused[name] = max(task.available - examples.get(name, 0), 0)
    return unused


def _runs_out_of_cases(pairs: Pairs, examples: dict[str, int], more_examples: int) -> bool:
    """Whether every task has a fixed set of cases, and together they have fewer than this many left."""
    unused = _unused_cases(pairs, examples)
    return unused is not None and sum(unused.values()) < more_examples


def _sizes(pairs: Pairs, examples: dict[str, int], more_examples: int) -> dict[str, int]:
    """Return the `num_examples` for each task that would add this many examples, or nothing if no sizes would.

    Only a task that was given a number can grow. One that reads a file may run out, so generated tasks are preferred.
    """
    sizes = _given_sizes(pairs, examples)
    generated = {task: size for task, size in sizes.items() if not pairs.b.metadata.tasks[task].finite}
    if generated:
        growth = more_examples / sum(examples[task] for task in generated)
        return {task: math.ceil(size * (1 + growth)) for task, size in generated.items()}

    unused = {task: count for task, count in (_unused_cases(pairs, examples) or {}).items() if task in sizes and count}
    if sum(unused.values()) < more_examples:
        return {}
    share = more_examples / sum(unused.values())
    return {task: sizes[task] + math.ceil(share * count) for task, count in unused.items()}


def _passing_tolerance(pairs: Pairs, rule: Rule, changes: Sequence[Change]) -> float | None:
    """Return the narrowest tolerance that would pass, or None if it is too wide to advise."""

    def passes(tolerance: float) -> bool:
        return read_intervals(changes, tolerance) == "pass"

    if not passes(WIDEST_ADVISED_TOLERANCE):
        return None
    narrowest = math.ceil(1000 * boundary(passes, WIDEST_ADVISED_TOLERANCE, 0)) / 1000
    return narrowest if has_enough_to_lose(pairs, replace(rule, tolerance=narrowest), changes[0]) else None


def _without_flips(change: Change) -> Change:
    return replace(change, moves=replace(change.moves, up=0, down=0, squares=0))


def fewest_examples_to_pass(pairs: Pairs, overall: Change, tolerance: float) -> int | None:
    """Return how many examples like these would pass if no reply changed, or None if these are enough."""
    identical = _without_flips(overall)

    def passes(times: float) -> bool:
        return read_intervals([replace(identical, moves=identical.moves.times(times))], tolerance) == "pass"

    if passes(1):
        return None
    return math.ceil(boundary(passes, _MOST_GROWTH, 1) * pairs.turns["example_id"].nunique())


def advise(pairs: Pairs, rule: Rule, verdict: Verdict) -> Advice:
    """Work out what would settle an undecided verdict. There is no advice if something else blocks a pass."""
    if verdict.result != "undecided" or verdict.blockers:
        return Advice()
    overall = verdict.changes[0]
    more_examples, worse_on = _more_examples(pairs, verdict.changes, rule.tolerance)
    is_too_small = fewest_examples_to_pass(pairs, overall, rule.tolerance) is not None
    examples = _examples_by_task(pairs)
    return Advice(
        is_small_suite=is_too_small and overall.metric.name == "success",
        more_examples=more_examples,
        worse_on=worse_on,
        sizes=_sizes(pairs, examples, more_examples) if more_examples else {},
        runs_out_of_cases=more_examples is not None and _runs_out_of_cases(pairs, examples, more_examples),
        passing_tolerance=_passing_tolerance(pairs, rule, verdict.changes),
    )
