"""Run the user's own DVC stages that write the cases or the model, before those are read.

Which files an evaluation reads depends on its settings, so dvc.yaml cannot list them, and DVC does not order
the stages.
"""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolgauge.config.schema import Config
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded, is_file
from toolgauge.pipeline.setup import RunSetup


def dvc_root(folder: Path) -> Path | None:
    """The top of the DVC project that `folder` lies in. A git repository inside one is no part of it."""
    for parent in (folder.resolve(), *folder.resolve().parents):
        if (parent / ".dvc").is_dir():
            return parent
        if (parent / ".git").exists():
            return None
    return None


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(member)


def _named_by_settings(config: Config, other_names: Sequence[str]) -> set[Path]:
    """Every path that a setting may mean, since a file that is still to be written cannot be told from a word."""
    settings = config.as_json()
    names = [*other_names, *_texts_in([settings[section] for section in ("task", "model", "engine", "audit")])]
    return {expanded(name) for name in names if name}


def _read_by_tasks(config: Config, outputs: Sequence[Path]) -> set[Path]:
    """A case file names further files. While one is missing or outdated it cannot be read, so its text is searched."""
    with suppress(InputError), Resources() as resources:
        return set(RunSetup(config, resources).user_files)
    files = [path for path in map(expanded, _texts_in(config.task)) if is_file(path)]
    texts = {file: file.read_bytes() for file in files}
    return {out for out in outputs for file in files if os.fsencode(os.path.relpath(out, file.parent)) in texts[file]}


def _outputs_of(stage: Any) -> list[Path]:
    return [Path(output.fs_path) for output in stage.outs]


def _writes_any(stage: Any, inputs: set[Path]) -> bool:
    paths = [Path(os.path.abspath(path)) for path in inputs]  # noqa: PTH100 (DVC does not follow links either)
    return any(path.is_relative_to(out) or out.is_relative_to(path) for out in _outputs_of(stage) for path in paths)


def _unordered_stages(repo: Any, own_command: str) -> list[Any]:
    """The user's stages that DVC may run either before or after the stage with this command."""
    import networkx

    stages = [stage for stage in repo.index.stages if stage.cmd]
    own = next((stage for stage in stages if stage.cmd == own_command and Path.cwd().samefile(stage.wdir)), None)
    if own is None:
        return []
    graph = repo.index.graph
    ordered = {own, *networkx.descendants(graph, own), *networkx.ancestors(graph, own)}
    is_ours = ("toolgauge stage", "toolgauge study")
    return [stage for stage in stages if stage not in ordered and not str(stage.cmd).startswith(is_ours)]


def _run_first(stage: Any, own_command: str) -> None:
    """DVC comes to the stage again later, and then takes its outputs from the run cache."""
    is_cached = stage.deps and not stage.always_changed and all(out.use_cache and not out.persist for out in stage.outs)
    if not is_cached:
        output = os.path.relpath(stage.outs[0].fs_path)
        raise InputError(
            f"The stage {stage.addressing} writes a file that this evaluation reads, and DVC may run it too late. "
            f"In dvc.yaml, add `deps: [{output}]` to the stage that runs `{own_command}`."
        )
    notice(f"The stage {stage.addressing} writes a file that this evaluation reads, so it runs first.")
    if subprocess.run([sys.executable, "-m", "dvc", "repro", stage.addressing], check=False).returncode:
        raise InputError(f"The stage {stage.addressing} failed, so nothing is evaluated. Its error is above.")


def update_inputs(config: Config, own_command: str, other_names: Sequence[str] = ()) -> None:
    """Bring up to date whatever writes a file that the settings, or `other_names`, name."""
    if dvc_root(Path()) is None:
        return
    from dvc.repo import Repo

    done: set[str] = set()
    while True:  # a case file that was just written may name a catalog that another stage writes
        with Repo() as repo:
            stages = [stage for stage in _unordered_stages(repo, own_command) if stage.addressing not in done]
            if not stages:
                return
            outputs = [output for stage in stages for output in _outputs_of(stage)]
            inputs = _named_by_settings(config, other_names) | _read_by_tasks(config, outputs)
            writers = (stage for stage in stages if _writes_any(stage, inputs))
            stale = next((stage for stage in writers if repo.status([stage.addressing], with_deps=True)), None)
        if stale is None:
            return
        _run_first(stale, own_command)
        done.add(stale.addressing)
