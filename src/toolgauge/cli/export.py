"""A run as training data, in JSON Lines or Parquet."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from toolgauge.config.compose import PARAMS, compose_config, read_params
from toolgauge.core.records import Json
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io import dataset_file
from toolgauge.io.console import notice
from toolgauge.io.files import replacing
from toolgauge.io.hashing import digest
from toolgauge.pipeline import training_data
from toolgauge.store.reader import open_run


def _parse_arguments(row: Json, columns: Sequence[str]) -> None:
    for call in (call for name in columns for message in row[name] for call in message.get("tool_calls") or ()):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])


def _examples_and_rows(arguments: Namespace) -> training_data.Rows:
    run = open_run(arguments.run)
    with Resources() as resources:
        if arguments.pairs:
            yield from training_data.pairs(run, resources)
        elif arguments.oracle:
            yield from training_data.oracles(run, resources)
        else:
            yield from training_data.successes(run)


def _rows(arguments: Namespace, columns: Sequence[str], encode: Callable[[Json], Json | None]) -> Iterator[Json]:
    """Each different row once. What there is to say of them comes after the last."""
    project = read_params() if PARAMS.exists() and b"tool_mode" in PARAMS.read_bytes() else compose_config([])
    seen, overlap, inexact = set(), set(), 0
    for example, row in _examples_and_rows(arguments):
        if not arguments.string_arguments:
            _parse_arguments(row, columns)
        if (key := digest(row)) in seen:
            continue
        seen.add(key)
        if (encoded := encode(row)) is None:
            inexact += 1
            continue
        yield encoded
        if example.task in project.task and example.seed in project.seeds:
            overlap.add(example.seed)
    if not seen and arguments.pairs:
        raise InputError("The run has no failed turn that makes a pair. Run the model on more examples.")
    if not seen:
        raise InputError("The run has no successful episode to export. Try --oracle.")
    if inexact == len(seen):
        raise InputError("Every row has a number that datasets would change. Add --string-arguments.")
    notice(f"Exported {len(seen) - inexact} different {'pairs' if arguments.pairs else 'transcripts'}.")
    if inexact:
        notice(f"Left out {inexact} with a number that datasets would change. --string-arguments keeps them.")
    if overlap:
        notice(
            f"Warning: this project evaluates on seed {', '.join(map(str, sorted(overlap)))}, so training on these "
            "would leak the answers. Export a run of other seeds: toolgauge run engine=scripted seed=1000"
        )


def main(arguments: Namespace) -> None:
    columns = ("prompt", "chosen", "rejected") if arguments.pairs else ("messages",)
    path = None if arguments.output is None else Path(arguments.output)
    if path and path.suffix.lower() == ".parquet":
        with replacing(path) as partial:
            dataset_file.write(
                partial, _rows(arguments, columns, lambda row: dataset_file.encode(row, columns)), columns
            )
        return
    lines = map(json.dumps, _rows(arguments, columns, dict))
    if path:
        with replacing(path) as partial, partial.open("w", encoding="utf-8") as out:
            out.writelines(f"{line}\n" for line in lines)
    else:
        for line in lines:
            print(line)
    notice("For TRL, export with -o NAME.parquet, since datasets does not read JSON Lines exactly.")
