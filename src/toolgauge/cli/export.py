"""`toolgauge export`: write a run as training data, in JSON Lines or Parquet."""

import json
import math
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence

from toolgauge.config.project import is_project, read_params
from toolgauge.core.metric import counted
from toolgauge.core.records import Example, Json
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io import dataset_file
from toolgauge.io.console import notice
from toolgauge.io.files import expanded
from toolgauge.io.hashing import digest
from toolgauge.io.outputs import Output
from toolgauge.io.privacy import as_private_as
from toolgauge.pipeline import training_data
from toolgauge.pipeline.setup import RunSetup
from toolgauge.store.reader import StoredRun, open_run

_BYTES_IN_A_TOKEN = 2.5  # of a row as JSON. Most tokenizers fit more, so the length that we print is on the safe side


def _parse_arguments(row: Json, columns: Sequence[str]) -> None:
    """Turn the arguments of each call in a row from JSON text into objects, in place."""
    for column in columns:
        for message in row[column]:
            for call in message.get("tool_calls") or ():
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])


def _examples_and_rows(run: StoredRun, arguments: Namespace, resources: Resources) -> training_data.Rows:
    if arguments.pairs:
        return training_data.pairs(run, resources)
    return training_data.oracles(run, resources) if arguments.oracle else training_data.successes(run)


def _training_rows(run: StoredRun, arguments: Namespace) -> Iterator[Json]:
    """Yield the rows to train on, without the examples that the project in the current folder evaluates."""
    kept = left_out = 0
    with Resources() as resources:
        projects_examples: Iterable[Example] = ()
        if is_project() and not arguments.keep_evaluated:
            projects_examples = RunSetup(read_params(), resources).examples()
        evaluated = training_data.EvaluatedExamples(projects_examples)
        for example, row in _examples_and_rows(run, arguments, resources):
            if example in evaluated:
                left_out += 1
            else:
                kept += 1
                yield row
    if left_out and not kept:
        raise InputError(
            "This project's params.yaml evaluates every example of the run, so training would leak the answers. "
            "Export a generated task at another seed, or other cases, or add --keep-evaluated."
        )
    if left_out:
        notice(f"Left out {counted(left_out, 'row')} that this project evaluates. --keep-evaluated keeps them.")


def _report(arguments: Namespace, different: int, inexact: int, longest_bytes: int) -> None:
    """Say what was exported, or raise `InputError` if that is nothing.

    `inexact` of the `different` rows were left out, since the `datasets` library would change a number in them.
    """
    if not different and arguments.pairs:
        raise InputError("The run has no failed turn that makes a pair. Run the model on more examples.")
    if not different:
        raise InputError("The run has no successful episode to export. Try --oracle.")
    if inexact == different:
        raise InputError("Every row has a number that the datasets library would change. Add --string-arguments.")
    notice(f"Exported {different - inexact} different {'pairs' if arguments.pairs else 'transcripts'}.")
    notice(
        f"The longest has about {math.ceil(longest_bytes / _BYTES_IN_A_TOKEN):,} tokens or fewer. TRL cuts or drops a "
        "row past its max_length, which is 1,024 by default, so give it that many, or max_length=None."
    )
    if inexact:
        notice(
            f"Left out {inexact} with a number that the datasets library would change. --string-arguments keeps them."
        )
    if not is_project():
        notice("After training on these, measure the model on other examples, such as those of another seed.")


def _rows(
    run: StoredRun, arguments: Namespace, columns: Sequence[str], encode: Callable[[Json], Json | None]
) -> Iterator[Json]:
    """Yield each different row once, and report on them after the last. `encode` returns None to leave a row out."""
    seen = set()
    inexact = 0
    longest_bytes = 0
    for row in _training_rows(run, arguments):
        if not arguments.string_arguments:
            _parse_arguments(row, columns)
        row_hash = digest(row)
        if row_hash in seen:
            continue
        seen.add(row_hash)
        longest_bytes = max(longest_bytes, len(json.dumps(row, ensure_ascii=False).encode()))
        encoded = encode(row)
        if encoded is None:
            inexact += 1
        else:
            yield encoded
    _report(arguments, len(seen), inexact, longest_bytes)


def _export(run: StoredRun, arguments: Namespace, output: Output | None) -> None:
    """Write the rows as Parquet if the output's name ends so, and otherwise as JSON Lines."""
    columns = ("prompt", "chosen", "rejected") if arguments.pairs else ("messages",)
    if output and output.path.suffix.lower() == ".parquet":
        rows = _rows(run, arguments, columns, lambda row: dataset_file.encode(row, columns))
        with output.writing() as partial:
            dataset_file.write(partial, rows, columns)
        return
    # The datasets library wants the same fields on every line.
    lines = map(json.dumps, _rows(run, arguments, columns, lambda row: row | {"tools": row.get("tools", [])}))
    if output:
        with output.writing() as partial, partial.open("w", encoding="utf-8") as out:
            out.writelines(f"{line}\n" for line in lines)
    else:
        for line in lines:
            print(line)
    notice("For TRL, export with -o NAME.parquet, since the datasets library can change values in JSON Lines.")


def main(arguments: Namespace) -> None:
    """Export a run. The file gets the permissions of the run's private files."""
    output = None if arguments.output is None else Output(expanded(arguments.output), "export", arguments.force)
    run = open_run(arguments.run)
    with as_private_as(run.private_parts):
        _export(run, arguments, output)
