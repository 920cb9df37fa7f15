"""The only stage that talks to a model."""

import asyncio
import importlib.metadata
import os
import platform
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from toolgauge import store
from toolgauge.config import Config
from toolgauge.console import notice
from toolgauge.engines.choose import resolve_engine
from toolgauge.engines.gpu import gpu_names
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.errors import EngineError
from toolgauge.files import write_json
from toolgauge.folder import EPISODES, EXAMPLES, RUN, Folder
from toolgauge.plan import has_native_calls, load_plans
from toolgauge.records import SCORED, Episode, Example, Json
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.progress import Progress
from toolgauge.rollout.runner import roll_out
from toolgauge.rollout.scripted import play


def _is_scored(path: Path, example: Example) -> bool:
    batches = store.read_batches(path, ["prompt_hash"])
    return any(example.prompt_hash in batch["prompt_hash"].to_pylist() for batch in batches)


def _announce(grid: Grid, engine: ResolvedEngine) -> None:
    for note in engine.notes:
        notice(note)
    if not engine.agent:
        caps = ", ".join(f"{task} {grid.token_cap(task)}" for task in grid.plans)
        notice(f"Maximum tokens per reply (the lower of sampling.max_tokens and task.NAME.max_tokens): {caps}.")
    wanted = grid.config.tool_modes
    for task in grid.plans:
        if skipped := [mode for mode in wanted if mode not in grid.modes(task)]:
            notice(f"{task}: skipping tool_mode {', '.join(skipped)}; it runs under {', '.join(grid.modes(task))}.")


def _play_script(grid: Grid, progress: Progress, emit: Callable[[Episode], None]) -> Json:
    for example, mode, repeat in grid:
        episode = play(grid.plans[example.task], example, mode, grid.config.engine.agent).episode(repeat)
        progress.count(episode)
        emit(episode)
    return {"version": None}


def _record(config: Config, engine: ResolvedEngine, traffic: Json) -> Json:
    return {
        "format_version": store.format_version(RUN),
        "toolgauge": importlib.metadata.version("toolgauge"),
        "subject": engine.subject,
        "config": msgspec.to_builtins(config),
        "engine": {"name": engine.name, "version": traffic.pop("version")} | engine.details,
        "model": None if engine.agent else {"name": engine.model_name, "revision": engine.revision},
        "hardware": {
            "system": platform.system(),
            "machine": platform.machine(),
            "cpus": os.cpu_count(),
            "gpus": gpu_names(),
        },
        "warnings": traffic.pop("warnings", []),
        "traffic": traffic,
    }


def rollout(config: Config, folder: Folder, lease: EngineLease | None = None) -> None:
    started = time.monotonic()
    plans = load_plans(config)
    engine = resolve_engine(config, has_native_calls(config, plans))
    examples = folder / EXAMPLES
    grid = Grid(config, plans, partial(store.read_examples, examples), partial(_is_scored, examples))
    _announce(grid, engine)
    agent = engine.agent
    tokens: Counter[str] = Counter()
    statuses: Counter[str] = Counter()
    first_errors: dict[str, str | None] = {}

    with (
        store.row_writer(folder / EPISODES, store.EPISODE_SCHEMA, {"subject": engine.subject, "agent": agent}) as add,
        closing(Progress(len(grid))) as progress,
    ):

        def emit(episode: Episode) -> None:
            add(row := store.episode_row(episode, engine.subject))
            tokens["prompt"] += row["prompt_tokens"]
            tokens["completion"] += row["completion_tokens"]
            statuses[row["status"]] += 1
            if row["status"] not in SCORED:
                first_errors.setdefault(row["status"], episode.turns[-1].error)

        if agent:
            traffic = _play_script(grid, progress, emit)
        else:
            cache = config.rollout.cache
            journal = engine.journal(cache) if engine.pinned else folder.attempt_journal(cache)
            traffic = asyncio.run(roll_out(grid, engine, journal, lease, progress, emit))
            notice(
                f"Sent {traffic['requests']} requests; {traffic['replies_from_journal']} replies came from the journal."
            )

    counts = {"episodes": statuses, "first_errors": first_errors, "tokens": tokens}
    timings = {
        "rollout_s": round(time.monotonic() - started, 1),
        "engine_start_s": traffic.pop("startup_s", 0.0),
    }
    write_json(folder / RUN, _record(config, engine, traffic) | counts | {"timings": timings})


def check_error_rate(config: Config, folder: Folder) -> None:
    record = store.read_json(folder / RUN)
    counts = record["episodes"]
    errors, total = sum(counts[status] for status in record["first_errors"]), sum(counts.values())
    if errors / total > config.rollout.max_error_rate:
        kinds = "".join(f"\n  {counts[status]} {status}: {first}" for status, first in record["first_errors"].items())
        raise EngineError(
            f"{errors} of {total} episodes failed through no fault of the model, which is above "
            f"rollout.max_error_rate={config.rollout.max_error_rate:g}.{kinds}\n"
            "Mend the cause and run again; only these are asked again."
        )
