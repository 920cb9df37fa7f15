"""The stages of a study that check its settings, evaluate its models and compare them."""

from pathlib import Path

from toolgauge.api.comparing import write_page
from toolgauge.api.gating import Baseline
from toolgauge.api.running import evaluate
from toolgauge.comparison.records import Rule
from toolgauge.comparison.series import series_of
from toolgauge.comparison.several import Entry, against_first
from toolgauge.core.records import OVERALL, Json
from toolgauge.core.resources import Resources
from toolgauge.errors import EngineError
from toolgauge.io.console import notice
from toolgauge.io.files import write_json, write_text
from toolgauge.io.outputs import Output
from toolgauge.io.privacy import as_private_as, is_restricting
from toolgauge.metrics.summary import success_figures
from toolgauge.pipeline.chain import check_error_rate, restrict_project
from toolgauge.pipeline.setup import checked_setup
from toolgauge.pipeline.stages.resolve import resolve as write_fingerprints
from toolgauge.pipeline.upstream import update_inputs
from toolgauge.report.comparison.by_part import series_csv
from toolgauge.stats.figure import rounded
from toolgauge.store.reader import open_run
from toolgauge.store.run_dir import RunDir
from toolgauge.store.run_group import RunGroup
from toolgauge.studies.models import baseline_checkpoint, needed_programs, program
from toolgauge.studies.settings import Study

RUNS = Path("runs")
PAGE = Path("reports/comparison.html")
_CHECKPOINT = Path("data/checkpoint.json")
_METRICS = Path("reports/metrics.json")
_SERIES = Path("reports/series.csv")
_FAILURE = "failed.txt"  # in the folder of a candidate whose server failed


def check(study: Study) -> None:
    """Refuse a wrong setting before anything is downloaded, and write down which weights the baseline has."""
    config = study.config_for(study.baseline)
    update_inputs(config, "toolgauge study check", [study.checkpoint])
    with Resources() as resources:
        checked_setup(config, resources)
    for name in needed_programs(study):
        program(name)
    write_json(_CHECKPOINT, {"revision": baseline_checkpoint(study).revision})
    # Without its note of failure, DVC sees that a candidate's run has changed, and tries it again.
    for name in study.candidates:
        (RUNS / name / _FAILURE).unlink(missing_ok=True)


def resolve(study: Study) -> None:
    """Write the baseline's fingerprints. Every run depends on them, as all share its code, tasks and engine."""
    with Resources() as resources:
        write_fingerprints(checked_setup(study.config_for(study.baseline), resources), RunDir.at(Path()))


def evaluate_model(study: Study, name: str, rule: Rule) -> None:
    """Run one of the study's models. A candidate is gated against the baseline.

    A candidate whose server fails is noted as failed, so that the study goes on to the others.
    """
    folder = RunDir.at(RUNS / name)
    with Resources() as resources:
        setup = checked_setup(study.config_for(name), resources)
        with as_private_as(setup.user_files):
            if is_restricting():
                restrict_project([RUNS])
        if name == study.baseline:
            evaluate(setup, folder)
            return
        # A curve needs every run whole. Of a quantised file, it is enough to know that it is worse.
        may_stop = study.study == "quantisation"
        try:
            Baseline(str(RUNS / study.baseline)).run_candidate(setup, rule, folder, may_stop=may_stop)
            check_error_rate(folder)
        except EngineError as error:
            notice(f"{name} failed: {error}")
            write_text(folder / _FAILURE, str(error))
        else:
            folder.finish(setup.config.rollout.cache)


def failures_of(study: Study) -> dict[str, str]:
    """Return the error of each candidate whose server failed, by the candidate's name."""
    files = {name: RUNS / name / _FAILURE for name in study.candidates}
    return {name: file.read_text(encoding="utf-8") for name, file in files.items() if file.exists()}


def _metrics_of(entry: Entry) -> Json:
    """Return a run's entry in the study's metrics.json: its verdict, its change and its success rates."""
    metrics: Json = {"gate": entry.result.gate if entry.result else "baseline"}
    if entry.result:
        metrics["change"] = rounded(entry.result.overall.moves.change)
    for part, success in entry.successes.items():
        if success is None:
            continue
        if part.task is None:
            metrics[OVERALL] = success_figures(success)
        elif not part.family:
            metrics.setdefault(part.task, {})[part.tool_mode] = {"success": rounded(success.mean)}
    return metrics


def compare(study: Study, rule: Rule) -> list[Entry]:
    """Compare every candidate with the baseline, and write the metrics, the series and the page.

    It returns an entry for each run that did not fail, with the baseline first.
    """
    failures = failures_of(study)
    names = [name for name in (study.baseline, *study.candidates) if name not in failures]
    if len(names) == 1:
        name, cause = next(iter(failures.items()))
        raise EngineError(f"Every model but the baseline failed, such as {name}: {cause}")
    groups = [RunGroup.of(open_run(str(RUNS / name))) for name in names]
    entries = against_first(groups, rule, "success")
    metrics = {name: _metrics_of(entry) for name, entry in zip(names, entries, strict=True)}
    for name in failures:
        metrics[name] = {"gate": "failed"}
    write_json(_METRICS, metrics)
    write_text(_SERIES, series_csv(entries, series_of(entries)))
    write_page(entries, Output(PAGE, "page", force=True))
    return entries
