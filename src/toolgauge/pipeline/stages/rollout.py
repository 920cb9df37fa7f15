"""The only stage that talks to a model."""

import importlib.metadata
import os
import platform
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol

import msgspec

from toolgauge.config.compose import PARAMS, params_hash
from toolgauge.config.drift import conf_settings
from toolgauge.config.schema import recorded
from toolgauge.conversation.scripted import play
from toolgauge.core.metric import percent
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
from toolgauge.store.metadata import Hardware, ModelRecord, Recheck, RunMetadata, RunRecord, Timings
from toolgauge.store.reader import StoredRun, own_run
from toolgauge.store.rows import episode_row, transcripts_hash
from toolgauge.store.run_dir import EPISODES, EXAMPLES, RECHECKS, RUN, TIMINGS, RunDir
from toolgauge.store.stored_file import row_writer, write_rows

_TIMING_COLUMNS = TIMING_SCHEMA.names


class Rounds(Protocol):
    """Chooses the episodes to ask, a round at a time. It may ask some again, and may stop before it has asked all."""

    @property
    def turns_left(self) -> int: ...

    @property
    def rechecks(self) -> tuple[Recheck, ...]: ...

    def rounds(self, grid: Grid) -> Iterator[RoundOfEpisodes]: ...

    def record(self, episode: Episode, timings: Sequence[tuple[int, Timing]]) -> None: ...


def _is_scored(run: StoredRun, example: Example) -> bool:
    batches = run.file(EXAMPLES).batches(["prompt_hash"])
    return any(example.prompt_hash in batch["prompt_hash"].to_pylist() for batch in batches)


def _announce(grid: Grid, engine: ResolvedEngine) -> None:
    for note in engine.notes:
        notice(note)
    if not engine.agent:
        limits = ", ".join(f"{task} {grid.token_limit(task)}" for task in grid.tasks)
        notice(f"Maximum tokens per reply (sampling.max_tokens): {limits}.")
    for task, bound in grid.tasks.items():
        if grid.config.shots and not bound.task.takes_shots:
            notice(f"{task}: shots does not apply, as this task takes no worked examples.")
        if skipped := [mode for mode in grid.config.tool_modes if mode not in grid.modes(task)]:
            notice(f"{task}: skipping tool_mode {', '.join(skipped)}; it runs under {', '.join(grid.modes(task))}.")


def _beside(folder: RunDir, paths: Iterable[Path]) -> dict[str, Path]:
    """The user's files by their paths from the project, if that is the run folder. Any other run is a snapshot."""
    if (project := Path.cwd().resolve()) != folder.state.parent.resolve():
        return {}
    own = (path.resolve() for path in paths if not is_installed(path))
    return {os.path.relpath(path, project): path for path in own}


def _input_files(setup: RunSetup) -> list[Path]:
    """The files that decide what the model is asked."""
    files = [path for bound in setup.tasks.values() for path in input_files(bound) if path.is_file()]
    if tool_prompt := setup.config.model.tool_prompt:
        files.append(user_path(tool_prompt))
    return files


def _tasks_with_wordings(setup: RunSetup) -> list[str]:
    """Those with the user's own tools, if their text may go into git. A leaderboard's data is not ours to keep."""
    own = (name for name in setup.tasks_with_own_tools if not setup.tasks[name].leaderboard)
    return [name for name in own if name not in setup.private_tasks]


def _play(
    setup: RunSetup,
    grid: Grid,
    rounds: Iterable[RoundOfEpisodes],
    folder: RunDir,
    progress: Progress,
    emit: Emit,
) -> RolloutReport:
    engine, cache = setup.engine, setup.config.rollout.cache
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


def rollout(setup: RunSetup, folder: RunDir, rounds: Rounds | None = None) -> None:
    started = time.monotonic()
    engine, run = setup.engine, own_run(folder)
    grid = Grid(setup.config, setup.tasks, run.examples, partial(_is_scored, run))
    _announce(grid, engine)
    inputs = _beside(folder, _input_files(setup))
    input_hashes = {name: file_hash(path) for name, path in inputs.items()}
    model_files = _beside(folder, engine.files)
    model_hashes = {name: files_revision(path, setup.config.rollout.cache) for name, path in model_files.items()}
    settings_hash = params_hash() if _beside(folder, [PARAMS]) else None
    tokens: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    first_errors: dict[str, str | None] = {}
    after_5xx = 0
    parser_faults = ParserFaultTally(setup.private_tasks)
    rechecked: list[Json] = []
    conf = conf_settings(recorded(setup.config))

    def emit(episode: Episode, timings: Sequence[tuple[int, Timing]]) -> None:
        nonlocal after_5xx
        if rounds:
            rounds.record(episode, timings)
        if grid.is_recheck(episode.repeat):
            rechecked.append(episode_row(episode, engine.subject))
            return
        for turn, timing in timings:
            after_5xx += timing.after_5xx
            where = episode.example_id, episode.task, episode.tool_mode, episode.repeat, turn
            add_timing(dict(zip(_TIMING_COLUMNS, (*where, *timing), strict=True)))
        parser_faults.add(episode)
        add(row := episode_row(episode, engine.subject))
        tokens["prompt"] += row["prompt_tokens"]
        tokens["completion"] += row["completion_tokens"]
        statuses[row["status"]] += 1
        if row["status"] not in SCORED:
            is_private = episode.task in setup.private_tasks  # a server may quote the request
            first_errors.setdefault(row["status"], None if is_private else episode.turns[-1].error)

    with (
        row_writer(folder / EPISODES, EPISODE_SCHEMA, RunMetadata(engine.subject, engine.agent)) as add,
        row_writer(folder / TIMINGS, TIMING_SCHEMA, None) as add_timing,
        showing_progress(len(grid)) as progress,
    ):
        planned = rounds.rounds(grid) if rounds else [RoundOfEpisodes(grid.episodes_of(run.examples()))]
        done = _play(setup, grid, planned, folder, progress, emit)
    if rechecked:
        write_rows(folder / RECHECKS, EPISODE_SCHEMA, RunMetadata(engine.subject, engine.agent), rechecked)
    if not engine.agent:
        sent = done.traffic
        notice(f"Sent {sent.requests} requests; {sent.replies_from_journal} replies came from the journal.")
        if sent.counted_prompt_tokens:
            share = percent(sent.cached_prompt_tokens / sent.counted_prompt_tokens)
            notice(f"The server had {share} of the {sent.counted_prompt_tokens:,} prompt tokens in its cache.")

    warnings = done.warnings
    if after_5xx:
        warnings += (
            f"{after_5xx} replies came only after a 5xx error. If the server had failed on the model's own output, "
            "those were second chances; its log will say.",
        )
        notice(f"Warning: {warnings[-1]}")
    grammar = {} if done.findings.has_grammar is None else {"calls_follow_a_grammar": done.findings.has_grammar}
    model = ModelRecord(engine.model_name, engine.revision, engine.weights_bytes(), done.listed_as)
    record = RunRecord(
        format_version=format_version(RUN),
        toolgauge=importlib.metadata.version("toolgauge"),
        subject=engine.subject,
        config=recorded(setup.config),
        engine={"name": engine.name, "version": done.engine_version} | engine.details | grammar,
        model=None if engine.agent else model,
        hardware=Hardware(platform.system(), platform.machine(), os.cpu_count(), tuple(gpu_names())),
        traffic=msgspec.structs.replace(done.traffic, replies_after_5xx=after_5xx),
        timings=Timings(round(time.monotonic() - started, 1), round(done.startup_s, 1)),
        episodes=dict(statuses),
        first_errors=first_errors,
        tokens=dict(tokens),
        warnings=warnings,
        unchecked=done.findings.unchecked,
        parser_faults=parser_faults.record(),
        prompt=done.findings.prompt,
        transcripts_hash=transcripts_hash(run.file(EPISODES)),
        timings_hash=run.file(TIMINGS).content_hash,
        stopped_early=statuses.total() < len(grid),
        turns_left=rounds.turns_left if rounds else 0,
        input_files=input_hashes,
        model_files=model_hashes,
        params_hash=settings_hash,
        wordings=wordings_of(run.first_examples_of(_tasks_with_wordings(setup))),
        conf=conf,
        rechecks=rounds.rechecks if rounds else (),
    )
    write_json(folder / RUN, record)
