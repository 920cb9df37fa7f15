"""`toolgauge import`: make a case file from logs."""

import shlex
from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TextIO

from toolgauge.core.catalog import read_catalog
from toolgauge.core.metric import counted
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.console import printable, write_line
from toolgauge.io.files import user_path
from toolgauge.io.outputs import Output
from toolgauge.io.privacy import as_private_as
from toolgauge.io.text import MAX_BYTES
from toolgauge.io.yaml import write_yaml
from toolgauge.logs.choosing import ImportReport, choose_requests
from toolgauge.logs.containers import Skip
from toolgauge.logs.expectation import TextChoices
from toolgauge.logs.records import ReadOptions, Recorded, read_log
from toolgauge.logs.to_cases import cases_of
from toolgauge.store.run_dir import OUTCOMES, SWEEP, RunDir

_YAML_SUFFIXES = (".yaml", ".yml")
_MOST_IN_YAML = 2000


def _write(cases: Iterable[Json], suffix: str, out: TextIO) -> None:
    """Write the cases as YAML or JSON if the suffix says so, and otherwise as JSON Lines."""
    if suffix in _YAML_SUFFIXES:
        write_yaml(_with_common_fields_on_top(list(cases)), out)
    elif suffix == ".json":
        out.write('{"cases": [\n' + ",\n".join(map(strictjson.dumps, cases)) + "\n]}\n")
    else:
        out.writelines(strictjson.dumps(case) + "\n" for case in cases)


def _with_common_fields_on_top(cases: list[Json]) -> Json:
    """Make a case file that states the system prompt and the tools once, if all its cases share them."""
    common = {}
    same_as_first = {"same_as": cases[0]["id"]}
    for field in ("system", "tools"):
        first, *others = (case.get(field) for case in cases if "after" not in case)
        if first and all(value in (first, same_as_first) for value in others):
            common[field] = first
    shortened = [{field: value for field, value in case.items() if field not in common} for case in cases]
    return common | {"cases": shortened}


def _skipped(report: ImportReport) -> Iterator[str]:
    """Yield each reason for skipping a record, with the first few places where it applied."""
    for reason, count in report.skipped.most_common():
        yield f"Skipped {count:,} because {reason}:"
        places = report.places[reason]
        for place, detail in places:
            yield f"  {place}: {detail}" if detail else f"  {place}"
        if len(places) < count and len(places) == report.PLACES_KEPT:
            yield "  and others"


def _summary(report: ImportReport, output: Path) -> Iterator[str]:
    """Yield the lines that say what was written."""
    kinds = report.kinds
    written = kinds.total()
    sample = f", a sample of {report.available:,}," if written < report.available else ""
    yield f"Wrote {counted(written, 'case')}{sample} to {output}, from {counted(report.records, 'logged record')}."
    if len(report.clusters) < written:
        independent = counted(len(report.clusters), "independent example")
        yield f"They count as {independent}, since the cases from one conversation are related."
    counts = {"with calls": kinds["calls"], "in words": kinds["words"]}
    if expected := [f"{count:,} {kind}" for kind, count in counts.items() if count]:
        yield f"Expected replies: {', and '.join(expected)}."
    if kinds["unjudged"] == written:
        yield "No case has an expected reply, so a run cannot say how often a model is right. Add `expect` to them."
    elif kinds["unjudged"]:
        yield f"Cases with no recorded reply, which check only that calls are valid: {kinds['unjudged']:,}."
    counts = {"checked": report.checked, "left as $any by --free": report.freed}
    if values := [f"{count:,} {kind}" for kind, count in counts.items() if count]:
        yield f"Argument values: {', and '.join(values)}."
    if expected:
        yield "Each case expects the logged reply, even a wrong one. Read the cases, and correct or delete those."


def _command_that_keeps(composed: Iterable[str], arguments: Namespace) -> str:
    """Return this command again, with --keep for each of the `composed` arguments."""
    words = ["toolgauge", "import", *arguments.logs, "-o", arguments.output]
    if arguments.tools is not None:
        words += ["--tools", arguments.tools]
    if arguments.messages_key is not None:
        words += ["--messages-key", arguments.messages_key]
    if arguments.sample is not None:
        words += ["--sample", str(arguments.sample), "--seed", str(arguments.seed)]
    words += [f"--ignore-field={name}" for name in arguments.ignore_field]
    words += [f"--free={argument}" for argument in arguments.free]
    words += [f"--keep={argument}" for argument in [*arguments.keep, *composed]]
    return shlex.join([*words, "--force"])


def _how_to_decide(report: ImportReport, arguments: Namespace) -> Iterator[str]:
    """List the arguments that hold the model's own text, with a command that imports their replies too.

    The command keeps each value, which is the safe choice.
    """
    if not report.composed:
        return
    yield "These arguments hold text that the model composed, and only you can say whether its wording matters:"
    for argument, sample in report.composed.items():
        yield f"  {argument}: {sample}"
    yield "--keep expects exactly the recorded text. Change it to --free where any text will do:"
    yield f"  {_command_that_keeps(report.composed, arguments)}"


def _no_case(report: ImportReport, arguments: Namespace) -> InputError:
    """Make the error for logs that give no case, with all that was skipped."""
    lines = ["There is no case to write." if report.skipped else "There is no case to write, as the log is empty."]
    lines += [*_skipped(report), *_how_to_decide(report, arguments)]
    if all(reason.endswith(("cannot be read", "--tools can give it")) for reason in report.skipped):
        lines.append("`toolgauge record` makes a log of any app, in a form that `import` can read.")
    return InputError("\n".join(lines))


def _is_a_run(path: Path) -> bool:
    return path.is_dir() and any(RunDir.at(path).newest(name).exists() for name in (OUTCOMES, SWEEP))


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each path and every file under it, except toolgauge's own state."""
    for path in paths:
        yield path
        yield from (inner for inner in path.rglob("*") if inner.is_file() and ".toolgauge" not in inner.parts)


def _checked_output(output: Path, inputs: list[Path], *, force: bool) -> Output:
    """Return the case file to write. It is refused if this import or a later one would read it as a log."""
    if output.resolve() in inputs:
        raise InputError(f"{output} is one of the files to read. Choose another -o.")
    case_file = Output(output, None, force)
    for folder in inputs:
        if folder in output.resolve().parents and not _is_a_run(folder):
            raise InputError(f"{output} lies in {folder}, whose files are read as logs. Choose an -o outside it.")
    return case_file


def _read_all(names: Iterable[str], options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    """Yield the requests of each log or run folder."""
    for name in names:
        if _is_a_run(user_path(name)):
            from toolgauge.pipeline.run_as_log import read_run  # which loads pyarrow
            from toolgauge.store.reader import open_run

            yield from read_run(open_run(name), skip)
        else:
            yield from read_log(user_path(name), options, skip)


def main(arguments: Namespace) -> None:
    """Read the logs once to choose requests and again to write their cases, and then report what was skipped."""
    output = user_path(arguments.output)
    suffix = output.suffix.lower()
    inputs = [user_path(name).resolve() for name in [*arguments.logs, arguments.tools] if name]
    case_file = _checked_output(output, inputs, force=arguments.force)
    if arguments.sample is not None and arguments.sample < 1:
        raise InputError("--sample is a number of cases, one or more.")
    tools = read_catalog(user_path(arguments.tools)) if arguments.tools else ()
    source = partial(_read_all, arguments.logs, ReadOptions(arguments.messages_key, tools, arguments.ignore_field))
    choices = TextChoices(arguments.free, arguments.keep)
    report = ImportReport()

    chosen = choose_requests(source, choices, report, arguments.sample, arguments.seed)
    count = len(chosen.requests)
    if not count:
        raise _no_case(report, arguments)
    if suffix in _YAML_SUFFIXES and count > _MOST_IN_YAML:
        raise InputError(f"{count:,} cases are over YAML's limit of {_MOST_IN_YAML:,}. Use --sample, or .jsonl.")
    with as_private_as(_files_in(inputs)), case_file.writing() as draft:
        with draft.open("w", encoding="utf-8") as out:
            _write(cases_of(source, chosen, choices, report), suffix, out)
        if draft.stat().st_size > MAX_BYTES:
            raise InputError(f"The cases are over the limit of {MAX_BYTES >> 20} MiB for one file. Use --sample.")
    lines = [*_summary(report, output), *_skipped(report), *_how_to_decide(report, arguments)]
    write_line(printable("\n".join(lines)))
