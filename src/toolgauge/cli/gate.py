from argparse import Namespace

from toolgauge.api.comparing import page_output, rule_of
from toolgauge.api.gating import Baseline
from toolgauge.cli.compare import show_results
from toolgauge.comparison.records import EXIT_CODES
from toolgauge.comparison.several import against_first
from toolgauge.comparison.staleness import conf_edit_fact, is_of_a_project
from toolgauge.config.compose import is_project, read_params
from toolgauge.config.drift import conf_edits_left_out, conf_settings
from toolgauge.config.overrides import as_hydra_takes, candidate_config, keys_in
from toolgauge.config.schema import Config, recorded
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.pipeline.chain import check_error_rate
from toolgauge.pipeline.setup import checked_setup
from toolgauge.report.comparison.facts import sentence
from toolgauge.store.history import run_folder
from toolgauge.store.reader import StoredRun, own_run
from toolgauge.store.run_group import RunGroup


def _candidate(baseline: StoredRun, overrides: list[str]) -> Config:
    """The baseline's settings with the overrides. Against a project's run, this folder's params.yaml is the start."""
    record = baseline.record
    start = record.config
    if is_of_a_project(baseline) and is_project():
        start = read_params().as_json()
    config = candidate_config(start, overrides, record.config)
    if record.conf is not None:
        conf = conf_settings(record.config)
        if edits := conf_edits_left_out(record.conf, conf, recorded(config), keys_in(overrides)):
            raise InputError(sentence(conf_edit_fact("the candidate", edits), baseline.name))
    return config


def main(arguments: Namespace) -> int:
    page = page_output(arguments.html, force=arguments.force)
    rule = rule_of(arguments.tolerance, arguments.max_broken, arguments.min_success)
    baseline = Baseline(arguments.baseline)
    config = _candidate(baseline.run, as_hydra_takes(arguments.overrides))
    with Resources() as resources:
        setup = checked_setup(config, resources)
        with run_folder(config.out, "gate") as folder:
            if baseline.lies_in(folder):
                raise InputError(f"{folder.root} holds the baseline. Choose another `out`.")
            baseline.run_candidate(setup, rule, folder)
    notice(f"The run is in {folder.root}.")
    check_error_rate(folder)
    folder.finish(config.rollout.cache)
    entries = against_first([RunGroup.of(baseline.run), RunGroup.of(own_run(folder))], rule, "success")
    return EXIT_CODES[show_results(entries, arguments, page)]
