"""The sentence for each fact of a comparison."""

import shlex
from typing import assert_never

from toolgauge.comparison.facts import (
    BelowFloor,
    CostRise,
    CountFact,
    Fact,
    ForbiddenCalls,
    MustPassFailed,
    NamedFact,
    OtherModelServed,
    OtherShots,
    RunFact,
    ShareFact,
    StaleSetting,
    TooManyBroken,
    UnsteadyLoss,
)
from toolgauge.core.metric import counted, percent

_MOST_NAMED = 3
_REPRO = "Run `dvc repro` until it succeeds."


def first_few(names: tuple[str, ...]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    if len(names) <= _MOST_NAMED:
        return shown
    return f"{shown} and {len(names) - _MOST_NAMED} more"


def _must_pass_failed(fact: MustPassFailed, other: str) -> str:
    failed = f"{counted(fact.turns, 'turn')} that must pass failed"
    if fact.failed_before:
        return (
            f"worse by rule: {failed}, as in {other}, such as example {fact.example}. "
            "That is no change, but it fails the gate until it is mended."
        )
    return f"worse on {fact.part}: {failed}, such as example {fact.example} at the {fact.step} step."


def _too_many_broken(fact: TooManyBroken) -> str:
    start = f"worse on {fact.part}: {counted(fact.turns, 'turn')} in all"
    limit = f"and --max-broken allows {fact.allowed:,}"
    if fact.new_writes:
        return f"{start} broke, {limit}. In {fact.new_writes:,} of them, it now tries to write unasked."
    return f"{start} went from right to wrong, {limit}. They fail most at the {fact.step} step."


def _unsteady_loss(fact: UnsteadyLoss) -> str:
    counts = f"{counted(fact.lost, 'case')} did worse without breaking, and {fact.gained:,} did better"
    if fact.is_shown:
        return f"worse: {counts}, which is more than chance (p = {fact.p:.2g})."
    return f"{counts}, which may be more than chance (p = {fact.p:.2g}). Run both with repeats=5 to settle it."


def _below_floor(fact: BelowFloor) -> str:
    limit = f"and --min-success asks for {percent(fact.floor)}"
    if fact.is_finished:
        return f"worse: success is {percent(fact.success)} over all turns of {fact.run}, {limit}."
    return f"worse: the success of {fact.run} can reach at most {percent(fact.success)}, {limit}."


def _about_a_run(fact: RunFact) -> str:
    stale = f"{fact.run} is stale:"
    match fact.kind:
        case "invalid_params":
            return f"{stale} its params.yaml is missing or not valid, so it is not what was run. {_REPRO}"
        case "no_fingerprints":
            return (
                f"{stale} its data/fingerprints/ is missing, as after a failed `dvc repro`. "
                "Run that until it succeeds, and commit the folder with reports/."
            )
        case "no_record":
            return f"{stale} its reports/run.json is missing or from another run, as after a failure. Run it again."
        case "other_template":
            return "The two servers turn the same conversation into different prompts. Check the chat templates."


def _about_a_count(fact: CountFact, other: str) -> str:
    run = fact.run
    turns = counted(fact.count, "turn")
    replies = f"{fact.count:,} replies"
    match fact.kind:
        case "after_5xx":
            return f"{replies} of {run} came only after a 5xx error, and may be second chances."
        case "left_as_text":
            return f"{replies} of {run} were whole calls left as text, which may be its parser's fault."
        case "must_pass_errored":
            return f"{turns} that must pass errored in {run}. Fix the cause, and run it again."
        case "must_pass_not_compared":
            return (
                f"{turns} that must pass in {other} went unchecked: one side has no score there, or "
                f"{run} fails and no longer marks them. Run the same examples on both, and fix any errors."
            )
        case "other_prompts":
            return f"The prompts differ on {fact.count:,} paired examples."
        case "recheck_errored":
            return f"{turns} went wrong, and the server failed when asked again. Fix the cause, and gate again."
        case "second_chances":
            return (
                f"{turns} of {run} got a reply only after a 5xx error, and the pass would not hold without them. "
                "The server may have failed on the model's own output; its log will say. "
                "Fix the cause, and run again with an empty rollout.cache_dir."
            )
        case "same_revision":
            return (
                f"{replies} of {run} came from the journal, under the same model.revision as {other}. "
                "If the server has changed, give it a new one."
            )
        case "some_errors":
            return f"{turns} of {run} errored. They are left out, which may bias the rest."
        case "truncated":
            return f"{turns} of {run} ran out of tokens or context."
        case "turns_not_compared":
            return (
                f"{turns} may have broken unseen, as only one of {run} and {other} has a score there. "
                "Run the same examples on both, and fix any errors."
            )
        case "unpaired":
            return f"The examples or tool modes differ: {fact.count:,} turns are only in {run}, and are left out."
        case "unverified_replies":
            return (
                f"{run} kept {replies} from an earlier attempt, and the endpoint may have had other "
                "weights then. Run it again, or name the weights in model.revision."
            )


def _about_a_share(fact: ShareFact) -> str:
    match fact.kind:
        case "stopped_early":
            return (
                f"{fact.run} stopped early, after {fact.count:,} of {fact.total:,} turns, "
                "and a pass needs two whole runs. Finish it with `toolgauge run`."
            )
        case "too_many_errors":
            return f"{fact.count:,} of the {fact.total:,} turns of {fact.run} errored. Fix the cause, and run it again."
        case "nothing_to_lose":
            return (
                f"{fact.run} succeeds on only {fact.count:,} of {fact.total:,} turns, which is too few to show a loss. "
                "Use more examples, or ones that it can solve."
            )


def _about_names(fact: NamedFact, other: str) -> str:
    run = fact.run
    names = first_few(fact.names)
    match fact.kind:
        case "conf_edit_left_out":
            return (
                f"conf/ was edited after {other} ran, and {run} lacks that edit: {names}. "
                "In a project, apply it to params.yaml with `dvc exp run`. Otherwise give it as an override."
            )
        case "edited_cases":
            return f"What these cases expect was edited, so a loss counts there and a gain does not: {names}."
        case "failed_jobs":
            return f"{run} lacks the jobs that failed: {names}. Run the sweep again."
        case "never_succeeds":
            return f"{run} passes no compared turn of {names}, so only broken calls can show harm there."
        case "other_file":
            return (
                f"{run} is stale: {names} has changed since its reports were made, or is missing. "
                "Run it again, with `dvc repro` in a project, and commit that file with them."
            )
        case "other_parts":
            return f"The model of {run} never gets {names}, and that of {other} does."
        case "other_scorer":
            return (
                f"{run} was judged by another scorer of {names}, so a change may be the scorer's and not the model's. "
                f"Run it again with `toolgauge run --like {shlex.quote(run)} out=FOLDER`, which reuses the journal."
            )
        case "part_not_compared":
            return f"{run} has little or nothing to pair with {names} of {other}. Run the same on both."
        case "rewrites":
            return f"The requests of {run} were rewritten for its server, unlike those of {other}: {names}."
        case "scripted":
            return f"{run} is the {names}."
        case "unfinished_stage":
            return f"{run} is stale: its last `dvc repro` did not finish the {names} stage. {_REPRO}"


def sentence(fact: Fact, other: str = "") -> str:
    """The fact in words. `other` is the name of the run that it is not about."""
    match fact:
        case MustPassFailed():
            return _must_pass_failed(fact, other)
        case TooManyBroken():
            return _too_many_broken(fact)
        case ForbiddenCalls():
            return (
                f"worse on {fact.part}: {counted(fact.turns, 'turn')} now did what `never` or `says_not` forbids, "
                f"such as example {fact.example}."
            )
        case UnsteadyLoss():
            return _unsteady_loss(fact)
        case BelowFloor():
            return _below_floor(fact)
        case RunFact():
            return _about_a_run(fact)
        case CountFact():
            return _about_a_count(fact, other)
        case ShareFact():
            return _about_a_share(fact)
        case NamedFact():
            return _about_names(fact, other)
        case StaleSetting():
            return (
                f"{fact.run} is stale: its params.yaml has {fact.key}={fact.in_params}, "
                f"and it was run with {fact.in_run}. {_REPRO}"
            )
        case OtherModelServed():
            return (
                f"{fact.run} asks for {fact.asked_for}, but its server lists only {fact.listed}, which answered "
                f"{other} too. Serve the candidate. If the weights did change under that name, say so in "
                "model.revision."
            )
        case OtherShots():
            return (
                f"{fact.run} had {fact.shots:,} worked examples before each question (shots), and {other} had "
                f"{fact.other_shots:,}. That alone can change the scores. To compare two models, run both with the "
                "same shots."
            )
        case CostRise(kind="slower"):
            return f"{fact.run} takes {fact.times:.1f} times as long for the median turn."
        case CostRise():
            return f"{fact.run} writes {fact.times:.1f} times as many tokens for the median turn."
        case _:
            assert_never(fact)
