"""Why a comparison has its verdict. Each ground is a clause that can follow PASS, WORSE or UNDECIDED."""

from dataclasses import dataclass

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.facts import Failure, ForbiddenCalls, MustPassFailed, TooManyBroken
from toolgauge.comparison.records import ALL_TASKS, Part
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import Metric, amount, counted
from toolgauge.report.comparison.facts import Statement, statement

# What a page calls the turns behind a change, by the change's fault.
NOW = {None: "worse", BROKEN_CALLS: "call broke", UNASKED_WRITES: "tried to write"}
FORBIDDEN = "forbidden call"
NOTHING_TESTED = Statement("both runs sent the same requests and got the same replies, so nothing was tested")


@dataclass(frozen=True)
class Ground:
    """One reason for a verdict, with where a page finds the turns behind it."""

    statement: Statement
    part: Part = ALL_TASKS
    now: str = ""  # the page's label for those turns, or empty if the ground is about none in particular
    is_in_table: bool = False  # whether it is a row of the table of changes


def _subject(metric: Metric) -> str:
    """Name a metric as the subject of a sentence."""
    if metric.name == "success":
        return "the success rate"
    if metric in (BROKEN_CALLS, UNASKED_WRITES):
        return f"the share of {metric.name}"
    return f"the metric {metric.name}"


def place_of(part: Part) -> str:
    """Name a part within a sentence, such as "the lookup_required family of coherence/auto"."""
    if part.family:
        return f"the {part.family} family of {part.row}"
    return str(part)


def movement(change: Change) -> str:
    """Describe a change, such as "the success rate fell from 100.0% to 0.0%"."""
    baseline = amount(change.a, change.metric.unit)
    candidate = amount(change.b, change.metric.unit)
    if change.a == change.b:
        return f"{_subject(change.metric)} is {baseline} in both runs"
    verb = "fell" if change.b < change.a else "rose"
    return f"{_subject(change.metric)} {verb} from {baseline} to {candidate}"


def _movement_in_its_part(change: Change) -> str:
    preposition = "over" if change.part == ALL_TASKS else "on"
    return f"{movement(change)} {preposition} {place_of(change.part)}"


def _too_few(change: Change) -> str:
    count = int(change.moves.clusters)
    verb = "is" if count == 1 else "are"
    return f"{counted(count, 'independent example')} {verb} too few"


def _tolerance(result: ComparisonResult) -> str:
    """Give the tolerance in points, or as a percentage for a metric that is not a share."""
    number = f"{100 * result.rule.tolerance:.3g}"
    if result.overall.metric.unit != "share":
        return f"{number}%"
    return "1 point" if number == "1" else f"{number} points"


def _loss_of_the_tolerance(result: ComparisonResult) -> str:
    """Name the loss that a pass rules out, such as "a drop of 3 points in the success rate"."""
    metric = result.overall.metric
    loss = "a rise" if metric.lower_is_better else "a drop"
    return f"{loss} of {_tolerance(result)} in {_subject(metric)}"


def _of_finding(finding: Change, clause: str) -> Ground:
    return Ground(Statement(clause), finding.part, NOW[finding.fault], is_in_table=True)


def _of_failure(result: ComparisonResult, failure: Failure) -> Ground:
    words = statement(failure, result.a.name)
    match failure:
        case MustPassFailed():
            return Ground(words, failure.part, "must pass")
        case ForbiddenCalls():
            return Ground(words, failure.part, FORBIDDEN)
        case TooManyBroken() if failure.new_writes:
            return Ground(words, failure.part, NOW[UNASKED_WRITES])
        case TooManyBroken():
            return Ground(words, failure.part, NOW[None])
    return Ground(words, ALL_TASKS, NOW[None])


def grounds_of_worse(result: ComparisonResult) -> list[Ground]:
    """List every reason for the verdict WORSE. A real change comes before a failure that the baseline has too."""
    urgent = []
    other_rules = []
    in_both_runs = []
    for failure in result.verdict.failures:
        ground = _of_failure(result, failure)
        if isinstance(failure, MustPassFailed) and failure.failed_before:
            in_both_runs.append(ground)
        elif isinstance(failure, MustPassFailed | ForbiddenCalls):
            urgent.append(ground)
        else:
            other_rules.append(ground)
    regressions = []
    if result.verdict.harms:
        regressions = [_of_finding(finding, _movement_in_its_part(finding)) for finding in result.findings]
    return [*urgent, *regressions, *other_rules, *in_both_runs]


def _ground_of_undecided(result: ComparisonResult) -> Ground:
    if result.verdict.blockers:
        return Ground(statement(result.verdict.blockers[0], result.a.name))
    if result.findings:
        finding = result.findings[0]
        return _of_finding(finding, f"{_movement_in_its_part(finding)}, but {_too_few(finding)} to rule out chance")
    return Ground(Statement(f"{_too_few(result.overall)} to rule out {_loss_of_the_tolerance(result)}"))


def _count_of_broken(result: ComparisonResult) -> str:
    flips = result.verdict.flips
    broken = int(flips.broke.sum()) if flips else 0
    if not broken:
        return "no case broke"
    return f"{counted(broken, 'turn')} broke, which --max-broken {result.rule.max_broken} allows"


def _clause_of_pass(result: ComparisonResult) -> str:
    is_counted = result.rule.max_broken is not None
    if result.same_requests == "nothing_tested":
        return NOTHING_TESTED.clause
    if result.is_better:
        gain = f"{movement(result.overall)}, a statistically significant improvement"
        return f"{gain}, and {_count_of_broken(result)}" if is_counted else gain
    if is_counted:
        return _count_of_broken(result)
    if result.overall.shown == "worse":
        return f"{movement(result.overall)}, which is within the tolerance of {_tolerance(result)}"
    return f"{_loss_of_the_tolerance(result)} is ruled out, with 95% confidence"


def main_ground(result: ComparisonResult) -> Ground:
    """Return the reason that stands beside the verdict."""
    match result.gate:
        case "worse":
            return grounds_of_worse(result)[0]
        case "undecided":
            return _ground_of_undecided(result)
        case "pass":
            return Ground(Statement(_clause_of_pass(result)))
