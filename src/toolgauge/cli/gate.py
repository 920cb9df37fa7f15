from argparse import Namespace

from toolgauge.api.comparing import check_page, rule_of
from toolgauge.cli.compare import show_results
from toolgauge.comparison.pairing import load_side, pair
from toolgauge.comparison.records import EXIT_CODES
from toolgauge.comparison.result import compare
from toolgauge.comparison.staleness import params_left_out
from toolgauge.config.overrides import as_hydra_takes, rerun_config
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded
from toolgauge.pipeline.candidate import run_candidate
from toolgauge.pipeline.chain import check_error_rate
from toolgauge.pipeline.setup import checked_setup
from toolgauge.report.comparison.facts import sentence
from toolgauge.store.reader import open_run, own_run
from toolgauge.store.run_dir import OUTCOMES, RunDir


def main(arguments: Namespace) -> int:
    check_page(arguments.html)
    rule = rule_of(arguments.tolerance, 0.0, arguments.max_broken, arguments.min_success)
    first = open_run(arguments.baseline)
    baseline = load_side(first, "success")
    if baseline.stale:
        raise InputError(f"{sentence(baseline.stale)} Or name a revision as the baseline.")
    if baseline.stopped_early:
        notice(f"{first.name} stopped early, so no candidate can pass against it.")
    config = rerun_config(first.record.config, as_hydra_takes(arguments.overrides))
    if edits := params_left_out(first, config):
        notice(f"The candidate has the settings of {first.name}, and not this edit to params.yaml: {', '.join(edits)}.")
        notice(f"To judge the edit, give it as an override, or run `dvc repro` and `toolgauge compare {first.name} .`.")
    folder = RunDir.at(expanded(str(config.out or "runs/gate")))
    if (folder / OUTCOMES).resolve() == first.file(OUTCOMES).path.resolve():
        raise InputError(f"{folder.root} holds the baseline. Choose another `out`.")

    with Resources() as resources:
        setup = checked_setup(config, resources)
        run_candidate(setup, baseline, rule, folder)
    notice(f"The run is in {folder.root}.")
    check_error_rate(setup, folder)
    folder.finish(config.rollout.cache)
    run = own_run(folder)
    result = compare(pair(baseline, load_side(run, "success"), "success"), rule, (first, run))
    return EXIT_CODES[show_results([result], [first, run], arguments)]
