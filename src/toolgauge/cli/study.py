"""`toolgauge study`: change a study's setting, or run one of the steps that its dvc.yaml calls."""

import argparse
import shlex
from argparse import Namespace

from toolgauge.api.comparing import rule_of
from toolgauge.cli import add_rule_flags
from toolgauge.cli.compare import names_to_explain
from toolgauge.comparison.records import Rule
from toolgauge.comparison.several import results_of
from toolgauge.errors import InputError, suggest
from toolgauge.io.console import excerpt, notice
from toolgauge.io.files import expanded
from toolgauge.report.comparison.text import print_briefly, print_several
from toolgauge.report.render.terminal import print_line
from toolgauge.studies import models, runs
from toolgauge.studies.settings import Study, read_study, set_setting

_STEPS_OF_A_MODEL = ("convert", "quantise", "evaluate")
_STEPS = ("set", "check", "teach", "train", "resolve", "compare", *_STEPS_OF_A_MODEL)


def _rule(study: Study) -> Rule:
    """Parse the study's `gate_flags` as `toolgauge compare` would."""
    parser = argparse.ArgumentParser(prog="gate_flags in params.yaml", add_help=False)
    add_rule_flags(parser)
    flags = parser.parse_args(list(map(str, study.gate_flags)))
    return rule_of(flags.tolerance, flags.max_broken, flags.min_success)


def _compare(study: Study, rule: Rule) -> None:
    """Compare the study's models with its baseline, and print the result and the models that failed."""
    entries = runs.compare(study, rule)
    results = results_of(entries)
    command = shlex.join(["toolgauge", "compare", *names_to_explain(entries), *map(str, study.gate_flags), "--all"])
    if len(results) == 1:
        print_briefly(results[0], command)
    else:
        print_several(entries, command)
    for name, cause in runs.failures_of(study).items():
        print_line(f"{name} failed, and has no score: {excerpt(cause, 300)}")
    notice(f"The page is {runs.PAGE}.")


def _run_step(step: str, words: list[str]) -> None:
    study = read_study()
    rule = _rule(study)
    names = [study.baseline, *study.candidates]
    if step in _STEPS_OF_A_MODEL and (len(words) != 1 or words[0] not in names):
        raise InputError(f"`toolgauge study {step}` takes the name of one model: {', '.join(names)}.")
    match step:
        case "check":
            runs.check(study)
        case "teach":
            models.teach(study)
        case "train":
            models.train(study)
        case "convert":
            models.convert(study, words[0])
        case "quantise":
            models.quantise(study, words[0])
        case "resolve":
            runs.resolve(study)
        case "evaluate":
            runs.evaluate_model(study, words[0], rule)
        case "compare":
            _compare(study, rule)


def main(arguments: Namespace) -> None:
    """Run the step that the arguments name."""
    step = arguments.step
    words = arguments.words
    if step not in _STEPS:
        raise InputError(f"A study has no step {step!r}. {suggest(step, _STEPS)}")
    if step != "set":
        _run_step(step, words)
    elif len(words) < 2:
        raise InputError("Write `toolgauge study set DIR SETTING [VALUE ...]`.")
    else:
        folder, key, *values = words
        set_setting(expanded(folder), key, values)
