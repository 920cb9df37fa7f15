"""The commands, their flags and their help. It imports only the standard library, so that --help is instant."""

import textwrap
from argparse import REMAINDER, ArgumentParser, RawDescriptionHelpFormatter, _SubParsersAction
from collections.abc import Sequence
from typing import TypeAlias

_Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

_WIDTH = 78
_OPENING = """\
Example: measure a model, change something, and see whether it got worse.

  toolgauge run out=runs/main
  toolgauge run out=runs/shots shots=2
  toolgauge compare runs/main runs/shots

toolgauge measures how well small language models use tools."""
_CLOSING = """\
`toolgauge COMMAND --help` explains a command and its flags.
`toolgauge --version` prints the version."""
EXIT_CODE_MEANINGS = {
    0: "done, or the verdict is pass",
    1: "the verdict is worse, or the router failed its audit",
    2: "a setting, a flag or an input file is wrong",
    3: "the model's engine or server failed",
    4: "the verdict is undecided",
    70: "a bug in toolgauge",
    130: "stopped by Ctrl-C",
}

_A_RUN = "a run folder, a git revision or a DVC experiment"
_OVERRIDES = "a setting to change, such as task=repair or seed=2"
_ONLY_JSON = "print only JSON"
_REPLACE_OUTPUT = "replace the output file if it exists"


class _MainParser(ArgumentParser):
    """The parser of `toolgauge` itself. Its help is `overview`, since argparse cannot group commands."""

    overview = ""

    def format_help(self) -> str:
        return self.overview


def _add_command(
    commands: _Commands, name: str, summary: str, *, details: str = "", examples: Sequence[str] = ()
) -> ArgumentParser:
    """Add a command. `summary` is its line in the list of commands, and the first line of its own help."""
    paragraphs = [summary]
    if details:
        paragraphs.append(textwrap.fill(details, _WIDTH, break_on_hyphens=False))
    if examples:
        heading = "examples:" if len(examples) > 1 else "example:"
        paragraphs.append("\n  ".join([heading, *examples]))
    return commands.add_parser(
        name, help=summary, description="\n\n".join(paragraphs), formatter_class=RawDescriptionHelpFormatter
    )


def add_rule_flags(command: ArgumentParser) -> None:
    """Add the flags that decide a verdict. A study reads its `gate_flags` with these too."""
    command.add_argument(
        "--tolerance",
        type=float,
        metavar="SHARE",
        help="the drop in success rate that a pass must rule out (default: 0.03, which is 3 points)",
    )
    command.add_argument(
        "--max-broken",
        type=int,
        metavar="N",
        help="for a small test suite: pass if at most N turns went from right to wrong",
    )
    command.add_argument(
        "--min-success",
        type=float,
        metavar="SHARE",
        help="the verdict is worse if the candidate's success rate is below this, such as 0.9",
    )


def _add_form_flags(command: ArgumentParser, *, markdown: bool = False) -> None:
    """Add the flags that choose what is printed, which all set `form`."""
    meanings = {"all": "print everything, and not just the summary", "json": _ONLY_JSON}
    if markdown:
        meanings["markdown"] = "print a comment for a pull request"
    forms = command.add_mutually_exclusive_group()
    for form, meaning in meanings.items():
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form, help=meaning)
    command.set_defaults(form="summary")


def _add_verdict_flags(command: ArgumentParser) -> None:
    """Add the flags that `compare` and `gate` share."""
    add_rule_flags(command)
    command.add_argument("--html", metavar="FILE", help="also write a page, with plots and every example that changed")
    command.add_argument("--force", action="store_true", help="replace a file that toolgauge did not write")
    _add_form_flags(command, markdown=True)


def _add_run(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "run",
        "Measure a model, and print its success rate.",
        details="The results go into the folder that out=FOLDER names, or else under runs/. "
        "`toolgauge run --cfg job` prints every setting.",
        examples=[
            "toolgauge run out=runs/main",
            "toolgauge run model=custom model.name=Qwen/Qwen3.5-2B",
            "toolgauge run task=cases task.cases.file=cases.yaml",
        ],
    )
    command.add_argument("overrides", nargs="*", metavar="OVERRIDE", help=_OVERRIDES)
    command.add_argument(
        "-m", "--multirun", action="store_true", help="run a sweep: a job for each combination, as in seed=1,2,3"
    )
    command.add_argument("--like", metavar="RUN", help="start from this run's settings, in place of conf/")
    _add_form_flags(command)
    hydra = command.add_argument_group("Hydra's flags")
    hydra.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the settings, and run nothing")
    hydra.add_argument("--resolve", action="store_true", help="with --cfg, replace each ${...} with its value")
    hydra.add_argument("-p", "--package", metavar="SECTION", help="with --cfg, print only this section")
    hydra.add_argument(
        "-i", "--info", nargs="?", const="all", metavar="TOPIC", help="print how Hydra composes the settings, and stop"
    )
    hydra.add_argument("-cd", "--config-dir", metavar="DIR", help="also look for config groups in this folder")
    return command


def _add_show(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "show",
        "Print a run's summary, its failures, or a transcript.",
        examples=[
            "toolgauge show runs/main",
            "toolgauge show runs/main --failures",
            "toolgauge show runs/main 06b8ebd9",
        ],
    )
    command.add_argument("run", metavar="RUN", help=f"{_A_RUN}, or a sweep's folder")
    command.add_argument(
        "example",
        nargs="?",
        metavar="EXAMPLE_ID",
        help="print this example's transcripts: its id, the start of its id, or a case's id",
    )
    command.add_argument("--failures", action="store_true", help="list the failed turns by cause")
    _add_form_flags(command)
    return command


def _add_compare(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "compare",
        "Compare a candidate run with a baseline: pass, worse or undecided.",
        details="The runs are compared on the examples that they share. The exit code is 0 whatever the verdict, "
        "unless you give --gate, --max-broken or --min-success.",
        examples=["toolgauge compare runs/main runs/new", "toolgauge compare HEAD . --gate"],
    )
    command.add_argument("a", metavar="BASELINE", help=f"the run to compare against: {_A_RUN}, or a sweep")
    command.add_argument("b", nargs="+", metavar="CANDIDATE", help="each run to judge; `.` is the current folder")
    command.add_argument("--gate", action="store_true", help="exit 0 for pass, 1 for worse and 4 for undecided")
    command.add_argument(
        "--metric",
        default="success",
        help="what to compare: a task's metric, failed_at.STEP, prompt_tokens, completion_tokens or latency_s "
        "(default: success)",
    )
    command.add_argument("--csv", metavar="FILE", help="also write each run's success rate in each task and family")
    _add_verdict_flags(command)
    return command


def _add_gate(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "gate",
        "Run a candidate against a baseline, and exit with the verdict.",
        details="The candidate has the baseline's settings, with your overrides. It stops early once it is clearly "
        "worse. The exit code is 0 for pass, 1 for worse and 4 for undecided.",
        examples=["toolgauge gate runs/main model.name=models/tuned", "toolgauge gate HEAD --max-broken 0"],
    )
    command.add_argument("baseline", metavar="BASELINE", help=f"the run to compare against: {_A_RUN}")
    command.add_argument("overrides", nargs="*", metavar="OVERRIDE", help="what to change, such as model.name=PATH")
    _add_verdict_flags(command)
    return command


def _add_doctor(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "doctor",
        "Check that the machine and the model's server are ready for a run.",
        details="It takes the same settings as `run`, and sends the model a few short requests.",
        examples=["toolgauge doctor", "toolgauge doctor model=custom model.name=Qwen/Qwen3.5-2B"],
    )
    command.add_argument("overrides", nargs="*", metavar="OVERRIDE", help=_OVERRIDES)
    command.add_argument(
        "--prompts", action="store_true", help="also print the prompts that the chat template makes of a test chat"
    )
    return command


def _add_init(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "init",
        "Make a DVC project that keeps its runs in git.",
        examples=["toolgauge init evals", "toolgauge init evals --cases cases.yaml --github"],
    )
    command.add_argument("dir", metavar="DIR", help="the folder to make it in")
    command.add_argument("--cases", metavar="FILE", help="run this case file, and none of the built-in tasks")
    command.add_argument("--live", action="store_true", help="let that file start its live tools")
    command.add_argument("--endpoint", metavar="URL", help="a running server, such as http://127.0.0.1:8080/v1")
    command.add_argument(
        "--model", metavar="NAME", help="a Hugging Face id, a folder, a GGUF file, or a name that the server lists"
    )
    command.add_argument(
        "--revision", metavar="NAME", help="your name for the endpoint's weights, so that its replies can be reused"
    )
    command.add_argument(
        "--study",
        choices=["checkpoints", "quantisation", "finetune"],
        help="make several models from --model, and compare them",
    )
    command.add_argument("--github", action="store_true", help="add a workflow that runs the gate on each pull request")
    command.add_argument(
        "--quick", action="store_true", help="use few examples: enough for a first look, too few for statistics"
    )
    return command


def _add_record(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "record",
        "Log what an app sends to its model, for `import` to read.",
        details="It runs a proxy on this machine. Point the app at the proxy, use the app, and stop with Ctrl-C.",
        examples=["toolgauge record --upstream http://127.0.0.1:8080/v1"],
    )
    command.add_argument(
        "--upstream", required=True, metavar="URL", help="the model's server, such as http://127.0.0.1:8080/v1"
    )
    command.add_argument("--port", type=int, default=8081, help="the proxy's port; 0 takes a free one (default: 8081)")
    command.add_argument(
        "-o", "--output", metavar="FILE", default="log.jsonl", help="the log to append to (default: log.jsonl)"
    )
    return command


def _add_import(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "import",
        "Make a case file from logs of conversations with tools.",
        examples=["toolgauge import log.jsonl -o cases.yaml"],
    )
    command.add_argument(
        "logs", nargs="+", metavar="LOG", help="a log, a trace or a dataset, a folder of them, or a run folder"
    )
    command.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        default="cases.jsonl",
        help="the case file to write: .jsonl, .json or .yaml (default: cases.jsonl)",
    )
    command.add_argument("--tools", metavar="CATALOG", help="the tools to use for conversations that list none")
    command.add_argument(
        "--messages-key", metavar="FIELD", help="the field that holds a record's messages, such as run.traj"
    )
    for flag, metavar, meaning in (
        ("--free", "TOOL.ARGUMENT", "let any value of this argument pass"),
        ("--keep", "TOOL.ARGUMENT", "expect this argument's recorded value, even if it is text that the model wrote"),
        ("--ignore-field", "NAME", "ignore this field of the log, where it would cause records to be skipped"),
    ):
        command.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{meaning} (may be repeated)")
    command.add_argument("--sample", type=int, metavar="N", help="keep a random sample of N cases")
    command.add_argument("--seed", type=int, default=1, help="the random seed of --sample (default: 1)")
    command.add_argument("--force", action="store_true", help=_REPLACE_OUTPUT)
    return command


def _add_tools(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "tools",
        "Write a catalog of an MCP server's tools, or of Python functions.",
        details="It starts the server or imports the module, with your rights.",
        examples=["toolgauge tools --mcp .mcp.json -o tools.json"],
    )
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("--mcp", metavar="CONFIG", help="an MCP config, as Claude Code, Cursor or VS Code write it")
    source.add_argument("--python", metavar="MODULE:NAME", help="a list of functions, such as shop.tools:TOOLS")
    command.add_argument(
        "--server", action="append", default=[], metavar="NAME", help="start only this server (may be repeated)"
    )
    command.add_argument(
        "--workspace", metavar="PATH", help="${workspace} becomes a copy of this (default: an empty folder)"
    )
    command.add_argument("-o", "--output", metavar="FILE", help="where to write (default: standard output)")
    command.add_argument("--force", action="store_true", help=_REPLACE_OUTPUT)
    return command


def _add_export(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "export",
        "Write a run's successful transcripts as data for fine-tuning.",
        examples=["toolgauge export runs/train --oracle -o train.parquet"],
    )
    command.add_argument("run", metavar="RUN", help=_A_RUN)
    rows = command.add_mutually_exclusive_group()
    rows.add_argument("--oracle", action="store_true", help="export the oracle's transcripts of the same examples")
    rows.add_argument(
        "--pairs", action="store_true", help="export preference pairs: the oracle's reply and the model's wrong one"
    )
    command.add_argument(
        "-o", "--output", metavar="FILE", help="a .parquet for TRL, or JSON Lines (default: standard output)"
    )
    command.add_argument(
        "--string-arguments", action="store_true", help="write arguments as JSON text, as OpenAI's API does"
    )
    command.add_argument("--force", action="store_true", help="let -o replace a file that is not an earlier export")
    command.add_argument(
        "--keep-evaluated", action="store_true", help="also export the examples that this project is measured on"
    )
    return command


def _add_router_flags(command: ArgumentParser) -> None:
    """Add the flags that `route` and `audit` share."""
    command.add_argument("--catalog", metavar="FILE", help="your own catalog of tool families")
    command.add_argument("--json", action="store_true", help=_ONLY_JSON)


def _add_route(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "route",
        "Show which tools the router offers for a message, and why.",
        examples=['toolgauge route "show my notes"'],
    )
    command.add_argument("text", metavar="TEXT", help="the user's message")
    command.add_argument(
        "--router", choices=["exact", "fuzzy", "final"], default="final", help="which router to ask (default: final)"
    )
    command.add_argument(
        "--after", action="append", default=[], metavar="TEXT", help="an earlier message (may be repeated)"
    )
    command.add_argument("--no-web", dest="web", action="store_false", help="do not offer tools that use the web")
    _add_router_flags(command)
    return command


def _add_audit(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "audit",
        "Measure the router on labelled prompts.",
        details="No model is run. The exit code is 1 if the router misses --min-exact or --max-wrong-family.",
        examples=["toolgauge audit prompts.csv"],
    )
    command.add_argument(
        "prompts",
        nargs="?",
        metavar="FILE",
        help="labelled prompts as CSV, JSON Lines or Parquet, or a log (default: the built-in prompts)",
    )
    command.add_argument(
        "--protocol",
        choices=["trigger", "clean", "typo"],
        help="which version of the prompts decides the verdict (default: trigger)",
    )
    command.add_argument(
        "--min-exact", type=float, metavar="SHARE", help="the lowest share of exact routings to accept (default: 0.95)"
    )
    command.add_argument(
        "--max-wrong-family",
        type=float,
        metavar="SHARE",
        help="the share of prompts that open a wrong tool family must be below this (default: 0.01)",
    )
    command.add_argument("--dev-only", action="store_true", help="leave the blind split unread, while you tune")
    command.add_argument("--blind-failures", action="store_true", help="list the blind split's failures too")
    _add_router_flags(command)
    return command


def _add_stage(commands: _Commands) -> ArgumentParser:
    command = _add_command(commands, "stage", "Run one stage of dvc.yaml, with the settings in params.yaml.")
    command.add_argument("name", metavar="NAME", help="the stage, such as rollout")
    return command


def _add_study(commands: _Commands) -> ArgumentParser:
    command = _add_command(
        commands,
        "study",
        "Run one stage of a study, or change one of its settings.",
        details="DVC runs the stages. To change a setting, write `toolgauge study set DIR SETTING VALUE`.",
    )
    command.add_argument("step", metavar="STEP", help="`set`, or a stage that the study's dvc.yaml names")
    command.add_argument("words", nargs=REMAINDER, metavar="...", help="its arguments")
    return command


_COMMANDS_BY_HEADING = {
    "Everyday commands": (_add_run, _add_show, _add_compare, _add_gate, _add_doctor, _add_init),
    "Cases and training data": (_add_record, _add_import, _add_tools, _add_export),
    "The tool router": (_add_route, _add_audit),
    "Commands that DVC calls": (_add_stage, _add_study),
}


def _line_in_overview(command: ArgumentParser) -> str:
    name = command.prog.removeprefix("toolgauge ")
    summary = str(command.description).partition("\n")[0]
    return f"  {name:<9}{summary}"


def build_parser() -> ArgumentParser:
    """Build the parser of the whole command line, with a subparser for each command."""
    parser = _MainParser(prog="toolgauge")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", parser_class=ArgumentParser)
    sections = [_OPENING]
    for heading, adders in _COMMANDS_BY_HEADING.items():
        lines = [_line_in_overview(add_command(commands)) for add_command in adders]
        sections.append("\n".join([f"{heading}:", *lines]))
    exit_codes = [f"  {code:<5}{meaning}" for code, meaning in EXIT_CODE_MEANINGS.items()]
    sections.append("\n".join(["Exit codes:", *exit_codes]))
    sections.append(_CLOSING)
    parser.overview = "\n\n".join(sections) + "\n"
    return parser
