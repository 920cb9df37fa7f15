"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import argparse
import gc
import importlib
import io
import signal
import sys
import traceback
from collections.abc import Sequence

from toolgauge.errors import INTERNAL_ERROR, ToolgaugeError, explain
from toolgauge.io.console import discard_output, notice

_EXIT_CODES = (
    "Exit codes: 0 done, 1 a gate failed, 2 bad input or config, 3 the engine failed, 4 the gate is undecided, "
    "70 a bug in toolgauge."
)


def add_rule_flags(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--tolerance", type=float, metavar="SHARE", help="a pass rules out a drop of this size (default: 0.03)"
    )
    command.add_argument(
        "--max-broken", type=int, metavar="N", help="for a test suite: pass if at most N turns broke; implies --gate"
    )
    command.add_argument(
        "--min-success", type=float, metavar="SHARE", help="success below this is always worse; implies --gate"
    )


def _add_gate_flags(command: argparse.ArgumentParser) -> None:
    add_rule_flags(command)
    command.add_argument("--html", metavar="FILE", help="also write a page, with plots and every example that flipped")
    command.add_argument("--force", action="store_true", help="replace a file that toolgauge did not write")
    _add_form_flags(command, markdown="print a comment for a pull request")


def _add_form_flags(command: argparse.ArgumentParser, **others: str) -> None:
    forms = command.add_mutually_exclusive_group()
    for form, meaning in {
        "all": "print every table, and not just the summary",
        "json": "print only JSON",
        **others,
    }.items():
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=meaning)
    command.set_defaults(form="summary")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="toolgauge",
        description="Did this change make tool use better or worse, is the difference real, and which step broke?",
        epilog=_EXIT_CODES,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    overrides = "Hydra overrides, such as task=NAME seed=2 model=custom model.name=ID_OR_PATH"
    a_run = "a run folder, a git revision or a DVC experiment"

    run = command("run", "evaluate a model, and write the results to the folder that out=FOLDER names")
    run.add_argument(
        "-m", "--multirun", action="store_true", help="run a job for each combination of comma-separated values"
    )
    run.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the composed config and stop")
    run.add_argument("--resolve", action="store_true", help="with --cfg, write interpolations out")
    run.add_argument("-p", "--package", metavar="KEY", help="with --cfg, print only this part")
    run.add_argument("-i", "--info", nargs="?", const="all", metavar="TOPIC", help="print Hydra's information and stop")
    run.add_argument("-cd", "--config-dir", metavar="DIR", help="also look for config groups in this folder")
    run.add_argument("--like", metavar="RUN", help="start from this run's settings, in place of conf/")
    run.add_argument("overrides", nargs="*", metavar="OVERRIDE", help=overrides)

    stage = command("stage", "run one stage with the settings in params.yaml; DVC calls this")
    stage.add_argument("name", metavar="NAME", help="a stage of dvc.yaml")

    study = command("study", "run one step of a study, as DVC does, or change a setting with `set DIR SETTING VALUE`")
    study.add_argument("step", metavar="STEP", help="`set`, or a step that the study's dvc.yaml names")
    study.add_argument("words", nargs=argparse.REMAINDER, metavar="...", help="what that step takes")

    doctor = command("doctor", "check the machine, the engine and a tool round trip")
    doctor.add_argument("overrides", nargs="*", metavar="OVERRIDE", help=overrides)
    doctor.add_argument("--prompts", action="store_true", help="print the prompts that a fixed conversation becomes")

    show = command("show", "print a run's summary, or an example's transcripts with the reason for each score")
    show.add_argument("run", metavar="RUN", help=f"{a_run}, or a sweep's folder")
    show.add_argument("example", nargs="?", metavar="EXAMPLE_ID", help="an example's id or its start, or a case's id")
    show.add_argument("--failures", action="store_true", help="group the failures by cause, each with a thing to try")
    for printing in (run, show):
        _add_form_flags(printing)

    compare = command("compare", "pair runs by example, and say whether a change is worse, a pass or undecided")
    compare.add_argument("a", metavar="BEFORE", help=f"the baseline: {a_run}, or a sweep")
    compare.add_argument("b", nargs="+", metavar="AFTER", help="each run to compare with it; `.` is the current folder")
    compare.add_argument(
        "--metric",
        default="success",
        help="a task's metric, failed_at.STEP, prompt_tokens, completion_tokens or latency_s (default: success)",
    )
    compare.add_argument("--csv", metavar="FILE", help="also write each run's success in each task and family")
    compare.add_argument("--gate", action="store_true", help="exit 0 for pass, 1 for worse and 4 for undecided")

    gate = command("gate", "run a baseline's config with overrides and compare, stopping early if worse")
    gate.add_argument("baseline", metavar="BASELINE", help=a_run)
    gate.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="what to change, such as model.name=PATH")
    for gating in (compare, gate):
        _add_gate_flags(gating)

    record = command("record", "stand between an app and its model's server, and write a log that `import` reads")
    record.add_argument("--upstream", required=True, metavar="URL", help="the server, such as http://127.0.0.1:8080/v1")
    record.add_argument("--port", type=int, default=8081, help="on 127.0.0.1; 0 takes a free one (default: 8081)")
    record.add_argument("-o", "--output", metavar="FILE", default="log.jsonl", help="to add to (default: log.jsonl)")

    logs = command("import", "make a case file from logs of conversations with tools")
    logs.add_argument(
        "logs", nargs="+", metavar="LOG", help="a log, a trace or a dataset, a folder of them, or a run folder"
    )
    logs.add_argument(
        "-o", "--output", metavar="FILE", default="cases.jsonl", help=".jsonl, .json or .yaml (default: cases.jsonl)"
    )
    logs.add_argument("--tools", metavar="CATALOG", help="the tools of the conversations that name none")
    logs.add_argument("--messages-key", metavar="KEY", help="the key that holds a record's messages, such as run.traj")
    for flag, metavar, meaning in (
        ("--free", "TOOL.ARGUMENT", "let any value of this argument pass"),
        ("--keep", "TOOL.ARGUMENT", "demand this argument's recorded value, even if the model composed it"),
        ("--ignore-field", "NAME", "a field of the requests or rows that says nothing against their replies"),
    ):
        logs.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{meaning} (may be repeated)")
    logs.add_argument("--sample", type=int, metavar="N", help="keep a random sample of N cases")
    logs.add_argument("--seed", type=int, default=1, help="of the sample (default: 1)")
    logs.add_argument("--force", action="store_true", help="replace the output file if it exists")

    tools = command("tools", "start an MCP server or import Python functions, and write a catalog of their tools")
    source = tools.add_mutually_exclusive_group(required=True)
    source.add_argument("--mcp", metavar="CONFIG", help="a config as Claude Code, Cursor or VS Code write it")
    source.add_argument("--python", metavar="MODULE:NAME", help="a list of functions, such as shop.tools:TOOLS")
    tools.add_argument("--server", action="append", default=[], metavar="NAME", help="take only this one of the config")
    tools.add_argument("--workspace", metavar="PATH", help="what to copy for ${workspace} (default: an empty folder)")
    tools.add_argument("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    tools.add_argument("--force", action="store_true", help="replace the output file if it exists")

    route = command("route", "show which tool families the router opens for a message, and why")
    route.add_argument("text", metavar="TEXT", help="the user's message")
    route.add_argument("--router", choices=["exact", "fuzzy", "final"], default="final", help="default: final")
    route.add_argument(
        "--after", action="append", default=[], metavar="TEXT", help="an earlier message of the conversation"
    )
    route.add_argument("--no-web", dest="web", action="store_false", help="do not offer tools that use the web")

    audit = command("audit", "measure the routers on labelled prompts; exit 1 if acceptance fails")
    audit.add_argument(
        "prompts",
        nargs="?",
        metavar="FILE",
        help="labelled prompts as CSV, JSON Lines or Parquet, or a log (default: our own set)",
    )
    audit.add_argument(
        "--protocol",
        choices=["trigger", "clean", "typo"],
        help="the protocol that acceptance is judged on (default: trigger)",
    )
    audit.add_argument(
        "--min-exact", type=float, metavar="SHARE", help="the lowest share of exact routings to accept (default: 0.95)"
    )
    audit.add_argument(
        "--max-wrong-family",
        type=float,
        metavar="SHARE",
        help="accept only a share of wrong families below this (default: 0.01)",
    )
    audit.add_argument("--dev-only", action="store_true", help="leave the blind split unread, while you tune")
    audit.add_argument("--blind-failures", action="store_true", help="list the blind split's failures too")

    export = command("export", "write a run's successful transcripts, or preference pairs, for fine-tuning")
    export.add_argument("run", metavar="RUN", help=a_run)
    rows = export.add_mutually_exclusive_group()
    rows.add_argument("--oracle", action="store_true", help="export the oracle's transcripts of the same examples")
    rows.add_argument("--pairs", action="store_true", help="export the oracle's replies against the model's wrong ones")
    export.add_argument(
        "-o", "--output", metavar="FILE", help="a .parquet for TRL, or JSON Lines (default: standard output)"
    )
    export.add_argument(
        "--string-arguments", action="store_true", help="write arguments as JSON text, as OpenAI's API does"
    )

    export.add_argument("--force", action="store_true", help="let -o replace a file that is not an earlier export")
    export.add_argument(
        "--keep-evaluated", action="store_true", help="also export what this project's params.yaml evaluates"
    )

    init = command("init", "make a new DVC project, with enough examples for the gate to decide")
    init.add_argument("dir", metavar="DIR", help="the folder to make it in")
    init.add_argument("--cases", metavar="FILE", help="run this case file alone, and none of our tasks")
    init.add_argument("--live", action="store_true", help="let that file start its live tools")
    init.add_argument("--endpoint", metavar="URL", help="a server that is running, such as http://127.0.0.1:8080/v1")
    init.add_argument(
        "--model", metavar="NAME", help="a hub id, a folder, a GGUF file, or a name that the server lists"
    )
    init.add_argument(
        "--revision", metavar="NAME", help="your name for the endpoint's weights, so that its replies can be reused"
    )
    init.add_argument(
        "--study",
        choices=["checkpoints", "quantisation", "finetune"],
        help="make and compare several models, which start from --model",
    )
    init.add_argument("--github", action="store_true", help="add a workflow that runs the gate on each pull request")
    init.add_argument("--quick", action="store_true", help="take few examples, which is too small for the gate")

    for routing in (route, audit):
        routing.add_argument("--catalog", metavar="FILE", help="your own catalog of tool families")
    for reporting in (route, audit):
        reporting.add_argument("--json", action="store_true", help="print only JSON")
    return parser


def _dispatch(argv: Sequence[str] | None) -> int:
    parser = _parser()
    arguments, extra = parser.parse_known_args(argv)
    if hasattr(arguments, "overrides") and not any(word.startswith("-") for word in extra):
        arguments.overrides += extra  # argparse stops collecting them at the first flag
    elif extra:
        parser.error(f"unrecognized arguments: {' '.join(extra)}")
    if getattr(arguments, "info", None) and "=" in arguments.info:  # an override, which argparse took for the topic
        arguments.overrides, arguments.info = [arguments.info, *arguments.overrides], "all"
    if arguments.version:
        from importlib.metadata import version

        print(f"toolgauge {version('toolgauge')}")
        return 0
    if arguments.command is None:
        parser.print_help()
        return 2
    from toolgauge.core.bound_task import project_on_path

    name = "import_logs" if arguments.command == "import" else arguments.command  # no module can be called that
    command = importlib.import_module(f"{__package__}.{name}")
    with project_on_path():  # for the whole command, since a user's task may import its neighbours late
        return int(command.main(arguments) or 0)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    gc.set_threshold(50_000)  # at the usual 700, the collector walks every waiting episode again and again
    # A scheduler's SIGTERM gets the same clean stop as Ctrl-C.
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return _dispatch(argv)
    except BrokenPipeError:
        discard_output(sys.stdout)
        return 141
    except (ToolgaugeError, OSError) as error:
        message, code = explain(error)
        notice(f"toolgauge: {message}")
        return code
    except KeyboardInterrupt:
        notice("toolgauge: stopped. Run the same command again to continue from here.")
        return 130
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code in (None, 0, 2):  # argparse has said why
            raise
        notice(
            f"{traceback.format_exc()}toolgauge: this is a bug in toolgauge. Please report it, with the lines above."
        )
        return INTERNAL_ERROR
    finally:
        signal.signal(signal.SIGTERM, previous)
        signal.signal(signal.SIGINT, interrupt)
