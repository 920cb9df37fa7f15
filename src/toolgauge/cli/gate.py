"""`toolgauge gate`: run a candidate with a baseline's settings, and compare the two."""

from argparse import Namespace

from toolgauge.api.comparing import page_output, rule_of
from toolgauge.api.gating import Baseline
from toolgauge.cli.compare import show_results
from toolgauge.comparison.records import EXIT_CODES
from toolgauge.comparison.several import against_first
from toolgauge.comparison.staleness import conf_edit_fact, is_of_a_project
from toolgauge.config.drift import conf_edits_left_out, conf_settings
from toolgauge.config.overrides import as_hydra_takes, candidate_config, keys_in
from toolgauge.config.project import is_project, read_params
from toolgauge.config.schema import Config
from toolgauge.config.values import recorded
from toolgauge.core.resources import Resources
from toolgauge.errors import EngineError, InputError
from toolgauge.io.console import notice
from toolgauge.pipeline.chain import check_error_rate
from toolgauge.pipeline.setup import checked_setup
from toolgauge.report.comparison.facts import statement
from toolgauge.store.history import run_folder
from toolgauge.store.reader import StoredRun, own_run
from toolgauge.store.run_group import RunGroup


def _settings_of_candidate(baseline: StoredRun, overrides: list[str]) -> Config:
    """Apply the overrides to the baseline's settings, or to this project's params.yaml if the baseline is a project's.

    Raises InputError if conf/ has an edit that the candidate would lack.
    """
    record = baseline.record
    start = record.config
    if is_of_a_project(baseline) and is_project():
        start = read_params().as_json()
    config = candidate_config(start, overrides, record.config)
    if record.conf is not None:
        conf = conf_settings(record.config)
        edits = conf_edits_left_out(record.conf, conf, recorded(config), keys_in(overrides))
        if edits:
            raise InputError(statement(conf_edit_fact("the candidate", edits), baseline.name).text)
    return config


def main(arguments: Namespace) -> int:
    """Run the candidate, print its comparison with the baseline, and return the verdict's exit code."""
    page = page_output(arguments.html, force=arguments.force)
    rule = rule_of(arguments.tolerance, arguments.max_broken, arguments.min_success)
    baseline = Baseline(arguments.baseline)
    config = _settings_of_candidate(baseline.run, as_hydra_takes(arguments.overrides))
    with Resources() as resources:
        setup = checked_setup(config, resources)
        with run_folder(config.out, "gate") as folder:
            if baseline.lies_in(folder):
                raise InputError(f"{folder.root} holds the baseline. Choose another `out`.")
            baseline.run_candidate(setup, rule, folder)
    try:
        check_error_rate(folder)
    except EngineError:
        notice(f"The run is in {folder.root}.")  # no comparison will be printed, which would name the folder
        raise
    folder.finish(config.rollout.cache)
    entries = against_first([RunGroup.of(baseline.run), RunGroup.of(own_run(folder))], rule, "success")
    return EXIT_CODES[show_results(entries, arguments, page)]
