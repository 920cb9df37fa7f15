import shlex
from argparse import Namespace
from collections.abc import Iterable, Iterator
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

_MOST_IN_YAML = 2000


def _write(cases: Iterable[Json], suffix: str, out: TextIO) -> None:
    if suffix not in (".yaml", ".yml", ".json"):
        out.writelines(strictjson.dumps(case) + "\n" for case in cases)
    elif suffix == ".json":
        out.write('{"cases": [\n' + ",\n".join(map(strictjson.dumps, cases)) + "\n]}\n")
    else:
        write_yaml(_with_common_keys_on_top(list(cases)), out)


def _with_common_keys_on_top(cases: list[Json]) -> Json:
    common = {}
    for key in ("system", "tools"):
        first, *rest = (case.get(key) for case in cases if "after" not in case)
        if first and all(each in (first, {"same_as": cases[0]["id"]}) for each in rest):
            common[key] = first
    return common | {"cases": [{key: value for key, value in case.items() if key not in common} for case in cases]}


def _skipped(report: ImportReport) -> Iterator[str]:
    for reason, count in report.skipped.most_common():
        yield f"Skipped {count:,} because {reason}:"
        places = report.places[reason]
        yield from (f"  {place}: {detail}" if detail else f"  {place}" for place, detail in places)
        if len(places) < count and len(places) == report.PLACES_KEPT:
            yield "  and others"


def _summary(report: ImportReport, output: Path) -> Iterator[str]:
    kinds, written = report.kinds, report.kinds.total()
    sample = f", a sample of {report.available:,}," if written < report.available else ""
    yield (
        f"Wrote {counted(written, 'case')}{sample} in {counted(len(report.clusters), 'cluster')} to {output}, "
        f"from {counted(report.conversations, 'conversation')}."
    )
    yield f"Expected replies: {kinds['calls']:,} with calls, and {kinds['words']:,} in words."
    if kinds["unjudged"] == written:
        yield "No case has an expected reply, so a run cannot say how often a model is right. Add `expect` to them."
    elif kinds["unjudged"]:
        yield f"Cases with no recorded reply, which check only that calls are valid: {kinds['unjudged']:,}."
    freed = f", and {report.freed:,} left as $any by --free" if report.freed else ""
    yield f"Argument values: {report.checked:,} checked{freed}."


def _how_to_decide(report: ImportReport, arguments: Namespace) -> Iterator[str]:
    """The command that would import the replies with composed text. It keeps each value, which is the safe choice."""
    if not report.composed:
        return
    yield "These arguments hold text that the model composed, and only you can say whether its wording matters:"
    yield from (f"  {argument}: {sample}" for argument, sample in report.composed.items())
    words = ["toolgauge", "import", *arguments.logs, "-o", arguments.output]
    for flag in ("tools", "messages_key", "sample"):
        if getattr(arguments, flag) is not None:
            words += [f"--{flag.replace('_', '-')}", str(getattr(arguments, flag))]
    if arguments.sample is not None:
        words += ["--seed", str(arguments.seed)]
    words += (f"--ignore-field={name}" for name in arguments.ignore_field)
    words += (f"--free={argument}" for argument in arguments.free)
    words += (f"--keep={argument}" for argument in [*arguments.keep, *report.composed])
    yield "--keep demands the recorded text, as a query or a command needs. Make it --free where any text will do:"
    yield f"  {shlex.join([*words, '--force'])}"


def _no_case(report: ImportReport, arguments: Namespace) -> InputError:
    lines = ["There is no case to write." if report.skipped else "There is no case to write, as the log is empty."]
    lines += [*_skipped(report), *_how_to_decide(report, arguments)]
    if all(reason.endswith(("cannot be read", "--tools can give it")) for reason in report.skipped):
        lines.append("`toolgauge record` makes a log of any app, in a form that is read.")
    return InputError("\n".join(lines))


def _is_a_run(path: Path) -> bool:
    return path.is_dir() and any(RunDir.at(path).newest(each).exists() for each in (OUTCOMES, SWEEP))


def _files_in(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        yield path
        yield from (inner for inner in path.rglob("*") if inner.is_file() and ".toolgauge" not in inner.parts)


def main(arguments: Namespace) -> None:
    output, report = user_path(arguments.output), ImportReport()
    inputs = [user_path(name).resolve() for name in [*arguments.logs, arguments.tools] if name]
    if output.resolve() in inputs:
        raise InputError(f"{output} is one of the files to read. Choose another -o.")
    case_file = Output(output, None, arguments.force)
    if folder := next((each for each in inputs if each in output.resolve().parents and not _is_a_run(each)), None):
        raise InputError(f"{output} lies in {folder}, whose files are read as logs. Choose an -o outside it.")
    if arguments.sample is not None and arguments.sample < 1:
        raise InputError("--sample is a number of cases, one or more.")
    tools = read_catalog(user_path(arguments.tools)) if arguments.tools else ()
    options = ReadOptions(arguments.messages_key, tools, arguments.ignore_field)
    choices = TextChoices(arguments.free, arguments.keep)

    def source(skip: Skip) -> Iterator[Recorded]:
        for name in arguments.logs:
            if _is_a_run(user_path(name)):
                from toolgauge.pipeline.run_as_log import read_run  # which loads pyarrow
                from toolgauge.store.reader import open_run

                yield from read_run(open_run(name), skip)
            else:
                yield from read_log(user_path(name), options, skip)

    chosen = choose_requests(source, choices, report, arguments.sample, arguments.seed)
    if not (wanted := chosen.requests):
        raise _no_case(report, arguments)
    if output.suffix.lower() in (".yaml", ".yml") and len(wanted) > _MOST_IN_YAML:
        raise InputError(f"{len(wanted):,} cases are over YAML's limit of {_MOST_IN_YAML:,}. Use --sample, or .jsonl.")
    with as_private_as(_files_in(inputs)), case_file.writing() as partial:
        with partial.open("w", encoding="utf-8") as out:
            _write(cases_of(source, chosen, choices, report), output.suffix.lower(), out)
        if partial.stat().st_size > MAX_BYTES:
            raise InputError(f"The cases are over the limit of {MAX_BYTES >> 20} MiB for one file. Use --sample.")
    write_line(printable("\n".join([*_summary(report, output), *_skipped(report), *_how_to_decide(report, arguments)])))
