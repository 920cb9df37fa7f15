"""What to do about an undecided comparison, in sentences and commands."""

import shlex
from collections.abc import Sequence

from toolgauge.comparison.records import DEFAULT_TOLERANCE
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import counted
from toolgauge.stats.paired import POWER

Command = list[str]


def gate_flags(result: ComparisonResult) -> list[str]:
    """Return the flags that make `toolgauge compare` judge by this result's rule."""
    rule = result.rule
    flags = ["--gate"]
    if rule.tolerance != DEFAULT_TOLERANCE:
        flags.append(f"--tolerance={rule.tolerance:g}")
    if rule.max_broken is not None:
        flags.append(f"--max-broken={rule.max_broken}")
    if rule.min_success is not None:
        flags.append(f"--min-success={rule.min_success:g}")
    if result.overall.metric.name != "success":
        flags.append(f"--metric={result.overall.metric.name}")
    return flags


def command_lines(commands: Sequence[Command]) -> str:
    """Put each command on an indented line of its own.

    They are joined by `&&`, so they still run in order where a page or a comment joins the lines.
    """
    return " &&\n".join(f"  {shlex.join(command)}" for command in commands)


def commands_for_more_examples(result: ComparisonResult, baseline_out: str, candidate_out: str) -> list[Command]:
    """Return the commands that repeat both runs on the advised number of examples, and compare them.

    There are none for a sweep, or if no task can be given more examples.
    """
    sizes = [f"task.{task}.num_examples={size}" for task, size in result.advice.sizes.items()]
    if not sizes or result.is_of_sweeps:
        return []
    return [
        ["toolgauge", "run", "--like", result.a.name, *sizes, f"out={baseline_out}"],
        ["toolgauge", "run", "--like", result.b.name, *sizes, f"out={candidate_out}"],
        ["toolgauge", "compare", baseline_out, candidate_out, *gate_flags(result)],
    ]


def more_examples_sentence(result: ComparisonResult) -> str:
    """Say how many more examples are likely to settle the verdict."""
    advice = result.advice
    if not advice.more_examples:
        return "To settle it, add more examples."
    more_examples = counted(advice.more_examples, "more example")
    if advice.runs_out_of_cases:
        return (
            f"Settling it would take about {more_examples}, and these tasks do not have that many. "
            "Write more cases, or run both sides on a generated task such as scenarios."
        )
    request = f"To settle it, run about {more_examples}."
    if advice.worse_on:
        return f"{request} If the regression on {advice.worse_on} is real, they confirm it {POWER:.0%} of the time."
    return f"{request} If the change is harmless, they give a pass {POWER:.0%} of the time."


def _how_to_add_examples(result: ComparisonResult) -> str:
    sentence = more_examples_sentence(result)
    if result.advice.more_examples and result.is_of_sweeps and not result.advice.runs_out_of_cases:
        return f"{sentence} Run the sweep again with more seeds, or a larger num_examples."
    commands = commands_for_more_examples(result, "runs/larger/baseline", "runs/larger/candidate")
    if commands:
        return f"{sentence}\n{command_lines(commands)}"
    return sentence


def advice_sentences(result: ComparisonResult) -> list[str]:
    """List the ways to settle a verdict that is undecided only for lack of examples."""
    advice = result.advice
    sentences = []
    if advice.is_small_suite:
        sentences.append("If these cases are your whole test suite, use `toolgauge gate` with --max-broken 0.")
    sentences.append(_how_to_add_examples(result))
    if advice.passing_tolerance:
        sentences.append(f"Or accept a larger drop: it would pass with --tolerance {advice.passing_tolerance:g}.")
    return sentences
