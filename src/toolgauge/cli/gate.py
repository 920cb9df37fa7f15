from argparse import Namespace

from toolgauge.cli.compare import check_page, rule_of, show_results
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.config.rerun import rerun_config
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded
from toolgauge.metrics.compare import compare
from toolgauge.metrics.gate import EXIT_CODES
from toolgauge.metrics.pairs import pair
from toolgauge.metrics.side import load_side
from toolgauge.pipeline.chain import check_error_rate
from toolgauge.pipeline.gate import run_until_certain
from toolgauge.pipeline.setup import checked_setup
from toolgauge.store.reader import open_run, own_run
from toolgauge.store.run_dir import OUTCOMES, RunDir


def main(arguments: Namespace) -> int:
    check_page(arguments)
    rule, first = rule_of(arguments), open_run(arguments.baseline)
    baseline = load_side(first, "success")
    if baseline.stale:
        raise InputError(f"{first.name} is stale: {baseline.stale}. Run `dvc repro` there, or name a revision.")
    setup = checked_setup(rerun_config(first.record.config, as_hydra_takes(arguments.overrides)))
    folder = RunDir.at(expanded(str(setup.config.out or "runs/gate")))
    if (folder / OUTCOMES).resolve() == first.file(OUTCOMES).path.resolve():
        raise InputError(f"{folder.root} holds the baseline. Choose another `out`.")

    run_until_certain(setup, baseline, rule, folder)
    notice(f"The run is in {folder.root}.")
    check_error_rate(setup, folder)
    folder.finish(setup.config.rollout.cache)
    run = own_run(folder)
    result = compare(pair(baseline, load_side(run, "success"), "success"), rule, (first, run))
    return EXIT_CODES[show_results([result], [first, run], arguments)]
