"""The only stage that talks to a model."""

import importlib.metadata
import os
import platform
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol

import msgspec

from toolgauge.config.drift import conf_settings
from toolgauge.config.project import PARAMS, params_hash
from toolgauge.config.schema import Config
from toolgauge.config.values import recorded
from toolgauge.conversation.scripted import play
from toolgauge.core.metric import counted
from toolgauge.core.records import SCORED, Episode, Example, Json
from toolgauge.engines.checkpoint import files_revision
from toolgauge.engines.gpu import gpu_names
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.console import notice
from toolgauge.io.files import is_installed, user_path, write_json
from toolgauge.io.privacy import is_restricting, restrict
from toolgauge.io.waiting import run_to_end
from toolgauge.pipeline.fingerprint import file_hash, input_files
from toolgauge.pipeline.setup import RunSetup
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.journal import Timing
from toolgauge.rollout.parser_faults import ParserFaultTally
from toolgauge.rollout.progress import Progress, showing_progress
from toolgauge.rollout.runner import RolloutReport, roll_out
from toolgauge.rollout.scheduler import Emit, RoundOfEpisodes
from toolgauge.store.excerpts import wordings_of
from toolgauge.store.formats import EPISODE_SCHEMA, TIMING_SCHEMA, format_version
from toolgauge.store.metadata import Hardware, ModelRecord, Recheck, RunMetadata, RunRecord, Timings, Traffic
from toolgauge.store.reader import StoredRun, own_run
from toolgauge.store.rows import episode_row, transcripts_hash
from toolgauge.store.run_dir import EPISODES, EXAMPLES, RECHECKS, RUN, TIMINGS, RunDir
from toolgauge.store.stored_file import row_writer, write_rows

_TIMING_COLUMNS = TIMING_SCHEMA.names


class Rounds(Protocol):
    """Chooses the episodes to ask, a round at a time. It may ask some again, and may stop before it has asked all."""

    @property
    def turns_left(self) -> int:
        """How many turns were never asked, controls aside."""

    @property
    def rechecks(self) -> tuple[Recheck, ...]:
        """What came of the turns that were asked again."""

    def rounds(self, grid: Grid) -> Iterator[RoundOfEpisodes]:
        """Yield the episodes to ask, a round at a time. Each round is recorded before the next is taken."""

    def record(self, episode: Episode, timings: Sequence[tuple[int, Timing]]) -> None:
        """Take note of a finished episode, and of the timing of each of its requests."""


def _is_scored(run: StoredRun, example: Example) -> bool:
    """True if the run has an example with this very prompt, which then cannot serve as a worked example."""
    batches = run.file(EXAMPLES).batches(["prompt_hash"])
    return any(example.prompt_hash in batch["prompt_hash"].to_pylist() for batch in batches)


def _has_default_tool_modes(config: Config) -> bool:
    defaults = {setting.name: setting.default for setting in msgspec.structs.fields(Config)}
    return bool(config.tool_modes == defaults["tool_mode"])


def _announce(grid: Grid, engine: ResolvedEngine) -> None:
    """Say in one line who is measured on which engine, and then name each setting that a task cannot use."""
    sentences = [] if engine.agent else [f"Measuring {engine.subject}."]
    notice(" ".join([*sentences, *engine.notes]))
    config = grid.config
    for task, bound in grid.tasks.items():
        if config.shots and not bound.task.takes_shots:
            notice(f"{task}: shots does not apply, as this task takes no worked examples.")
        skipped = [mode for mode in config.tool_modes if mode not in grid.modes(task)]
        if skipped and not _has_default_tool_modes(config):  # by default, each task takes the modes that suit it
            notice(f"{task}: skipping tool_mode {', '.join(skipped)}; it runs under {', '.join(grid.modes(task))}.")


def _note_reused_replies(traffic: Traffic) -> None:
    """Tell the user if some replies were not asked for again, as the journal had them."""
    reused = traffic.replies_from_journal
    if not reused:
        return
    replies = "1 reply" if reused == 1 else f"{reused:,} replies"
    sent = counted(traffic.requests, "new request") if traffic.requests else "no request"
    notice(f"Reused {replies} from an earlier run, and sent {sent}.")


def _in_project(folder: RunDir, paths: Iterable[Path]) -> dict[str, Path]:
    """Name the user's files by their paths from the project, if the project is the run folder.

    Any other run is a snapshot that cannot go stale, so it gets none.
    """
    project = Path.cwd().resolve()
    if project != folder.state.parent.resolve():
        return {}
    users_files = (path.resolve() for path in paths if not is_installed(path))
    return {os.path.relpath(path, project): path for path in users_files}


def _input_files(setup: RunSetup) -> list[Path]:
    """Return the files that decide what the model is asked."""
    files = []
    for bound in setup.tasks.values():
        files += [path for path in input_files(bound) if path.is_file()]
    if tool_prompt := setup.config.model.tool_prompt:
        files.append(user_path(tool_prompt))
    return files


def _tasks_with_wordings(setup: RunSetup) -> list[str]:
    """Name the tasks whose system prompt and tools run.json keeps.

    Those have the user's own tools, and text that may go into git. A leaderboard's data is not ours to keep.
    """
    return [
        name
        for name in setup.tasks_with_own_tools
        if not setup.tasks[name].leaderboard and name not in setup.private_tasks
    ]


@dataclass(frozen=True)
class _Sources:
    """What the run is made from, as it is before the first request. A later edit is noticed against this."""

    input_files: dict[str, str]
    model_files: dict[str, str]
    params_hash: str | None
    conf: Json | None


def _sources_of(setup: RunSetup, folder: RunDir) -> _Sources:
    inputs = _in_project(folder, _input_files(setup))
    model_files = _in_project(folder, setup.engine.files)
    return _Sources(
        input_files={name: file_hash(path) for name, path in inputs.items()},
        model_files={name: files_revision(path, setup.config.rollout.cache) for name, path in model_files.items()},
        params_hash=params_hash() if _in_project(folder, [PARAMS]) else None,
        conf=conf_settings(recorded(setup.config)),
    )


@dataclass
class _EpisodeWriter:
    """Writes each finished episode with its timings, and keeps the counts that run.json needs."""

    setup: RunSetup
    grid: Grid
    rounds: Rounds | None
    write_episode: Callable[[Json], None]
    write_timing: Callable[[Json], None]
    parser_faults: ParserFaultTally
    tokens: Counter[str] = field(default_factory=Counter)
    statuses: Counter[str] = field(default_factory=Counter)
    first_errors: dict[str, str | None] = field(default_factory=dict)
    replies_after_5xx: int = 0
    recheck_rows: list[Json] = field(default_factory=list)

    def emit(self, episode: Episode, timings: Sequence[tuple[int, Timing]]) -> None:
        """Take a finished episode. One that the gate asked again is set aside, and is not counted."""
        if self.rounds:
            self.rounds.record(episode, timings)
        row = episode_row(episode, self.setup.engine.subject)
        if self.grid.is_recheck(episode.repeat):
            self.recheck_rows.append(row)
            return
        for turn, timing in timings:
            self.replies_after_5xx += timing.after_5xx
            values = (episode.example_id, episode.task, episode.tool_mode, episode.repeat, turn, *timing)
            self.write_timing(dict(zip(_TIMING_COLUMNS, values, strict=True)))
        self.parser_faults.add(episode)
        self.write_episode(row)
        self.tokens["prompt"] += row["prompt_tokens"]
        self.tokens["completion"] += row["completion_tokens"]
        self.statuses[row["status"]] += 1
        if row["status"] not in SCORED:
            is_private = episode.task in self.setup.private_tasks  # a server may quote the request
            self.first_errors.setdefault(row["status"], None if is_private else episode.turns[-1].error)


def _play(
    setup: RunSetup,
    grid: Grid,
    rounds: Iterable[RoundOfEpisodes],
    folder: RunDir,
    progress: Progress,
    emit: Emit,
) -> RolloutReport:
    """Play each round against the model's server, or with a scripted agent in this process."""
    engine = setup.engine
    cache = setup.config.rollout.cache
    if not engine.agent:
        journal = engine.journal(cache) if engine.pinned else folder.attempt_journal(cache)
        if is_restricting():
            journal.parent.mkdir(parents=True, exist_ok=True)
            journal.touch()
            restrict(journal)  # SQLite gives its other files the same permissions
        return run_to_end(roll_out(grid, rounds, engine, journal, setup.lease, progress, emit))
    for example, mode, repeat in chain.from_iterable(this_round.episodes for this_round in rounds):
        episode = play(grid.tasks[example.task], example, mode, engine.agent).episode(repeat)
        progress.count(episode)
        emit(episode, ())
    return RolloutReport()


def _warnings(report: RolloutReport, replies_after_5xx: int) -> tuple[str, ...]:
    """Return the run's warnings. The one about 5xx errors is printed here, as the others already have been."""
    if not replies_after_5xx:
        return report.warnings
    warning = (
        f"{replies_after_5xx} replies came only after a 5xx error. If the server had failed on the model's own "
        "output, those were second chances; its log will say."
    )
    notice(f"Warning: {warning}")
    return (*report.warnings, warning)


def _engine_record(engine: ResolvedEngine, report: RolloutReport) -> Json:
    record: Json = {"name": engine.name, "version": report.engine_version} | engine.details
    if report.findings.has_grammar is not None:
        record["calls_follow_a_grammar"] = report.findings.has_grammar
    return record


def _run_record(
    run: StoredRun, written: _EpisodeWriter, report: RolloutReport, sources: _Sources, started: float
) -> RunRecord:
    """Make run.json, once the episodes are written. `started` is when the stage began, by `time.monotonic`."""
    setup = written.setup
    engine = setup.engine
    rounds = written.rounds
    model = ModelRecord(engine.model_name, engine.revision, engine.weights_bytes(), report.listed_as)
    return RunRecord(
        format_version=format_version(RUN),
        toolgauge=importlib.metadata.version("toolgauge"),
        subject=engine.subject,
        config=recorded(setup.config),
        engine=_engine_record(engine, report),
        model=None if engine.agent else model,
        hardware=Hardware(platform.system(), platform.machine(), os.cpu_count(), tuple(gpu_names())),
        traffic=msgspec.structs.replace(report.traffic, replies_after_5xx=written.replies_after_5xx),
        timings=Timings(round(time.monotonic() - started, 1), round(report.startup_s, 1)),
        episodes=dict(written.statuses),
        first_errors=written.first_errors,
        tokens=dict(written.tokens),
        warnings=_warnings(report, written.replies_after_5xx),
        unchecked=report.findings.unchecked,
        parser_faults=written.parser_faults.record(),
        prompt=report.findings.prompt,
        transcripts_hash=transcripts_hash(run.file(EPISODES)),
        timings_hash=run.file(TIMINGS).content_hash,
        stopped_early=written.statuses.total() < len(written.grid),
        turns_left=rounds.turns_left if rounds else 0,
        input_files=sources.input_files,
        model_files=sources.model_files,
        params_hash=sources.params_hash,
        wordings=wordings_of(run.first_examples_of(_tasks_with_wordings(setup))),
        conf=sources.conf,
        rechecks=rounds.rechecks if rounds else (),
    )


def rollout(setup: RunSetup, folder: RunDir, rounds: Rounds | None = None) -> None:
    """Play the run's episodes, and write their transcripts, their timings and run.json.

    It plays every episode once, unless the gate gives it `rounds` to choose them.
    """
    started = time.monotonic()
    run = own_run(folder)
    engine = setup.engine
    grid = Grid(setup.config, setup.tasks, run.examples, partial(_is_scored, run))
    _announce(grid, engine)
    sources = _sources_of(setup, folder)
    metadata = RunMetadata(engine.subject, engine.agent)
    with (
        row_writer(folder / EPISODES, EPISODE_SCHEMA, metadata) as write_episode,
        row_writer(folder / TIMINGS, TIMING_SCHEMA, None) as write_timing,
        showing_progress(len(grid)) as progress,
    ):
        writer = _EpisodeWriter(setup, grid, rounds, write_episode, write_timing, ParserFaultTally(setup.private_tasks))
        planned = rounds.rounds(grid) if rounds else [RoundOfEpisodes(grid.episodes_of(run.examples()))]
        report = _play(setup, grid, planned, folder, progress, writer.emit)
    if writer.recheck_rows:
        write_rows(folder / RECHECKS, EPISODE_SCHEMA, metadata, writer.recheck_rows)
    _note_reused_replies(report.traffic)
    write_json(folder / RUN, _run_record(run, writer, report, sources, started))
