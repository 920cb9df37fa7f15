"""Writes the manual's tables of commands and settings from the code. `make docs` runs this."""

import argparse
import ast
import inspect
import json
import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from toolgauge import Settings
from toolgauge.cli.parser import EXIT_CODE_MEANINGS, build_parser
from toolgauge.config import schema
from toolgauge.config.compose import compose_config
from toolgauge.config.project import shipped_project
from toolgauge.core.bound_task import find_task
from toolgauge.engines.choose import ENGINES

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. Edit the code, and not this file. -->"
TASKS = sorted(path.stem for path in (shipped_project() / "conf/task").glob("*.yaml"))
SECTIONS = ("model", "engine", "sampling", "rollout", "audit")

COMMANDS_OPENING = """\
`toolgauge COMMAND --help` prints the same in the terminal. A run can be named by its folder, a git revision or a \
DVC experiment. Overrides are [settings](settings.md), such as `task=repair seed=2`. \
`pytest --toolgauge CASES` [runs each case as a test](api.md#pytest)."""

SETTINGS_OPENING = """\
Give a setting as an override, such as `toolgauge run sampling.temperature=0.7`. \
[Configuration](configuration.md) explains overrides, and the settings `task`, `model`, `engine` and `experiment`, \
which each choose a file. The defaults below are those of a plain `toolgauge run`."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    lines = ["| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
    for row in rows:
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
    return "\n".join(lines)


def as_sentence(text: str) -> str:
    """A line of help, with a capital letter."""
    return text[0].upper() + text[1:]


def argument_name(action: argparse.Action) -> str:
    """An argument as it is typed, such as `-o, --output FILE`."""
    value = str(action.metavar or action.dest.upper())
    if action.choices:
        value = "|".join(action.choices)
    if not action.option_strings:
        return f"`{value}`"
    flags = ", ".join(action.option_strings)
    return f"`{flags}`" if action.nargs == 0 else f"`{flags} {value}`"


def description_of(command: argparse.ArgumentParser) -> str:
    """The paragraphs of a command's help, with its examples as a block of code."""
    paragraphs = []
    for paragraph in (command.description or "").split("\n\n"):
        if paragraph.startswith("example"):
            examples = textwrap.dedent(paragraph.partition("\n")[2])
            paragraphs.append(f"```sh\n{examples}\n```")
        else:
            paragraphs.append(" ".join(paragraph.split()))
    return "\n\n".join(paragraphs)


def commands_page() -> str:
    """Every command with its arguments, and the exit codes."""
    [commands] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    parts = ["# Commands", NOTICE, COMMANDS_OPENING]
    exit_codes = [(str(code), as_sentence(meaning)) for code, meaning in EXIT_CODE_MEANINGS.items()]
    parts += ["## Exit codes", table(["Code", "Meaning"], exit_codes)]
    for name, command in commands.choices.items():
        arguments = [action for action in command._actions if action.dest != "help"]
        rows = [(argument_name(action), as_sentence(action.help or "")) for action in arguments]
        parts += [f"## toolgauge {name}", description_of(command), table(["Argument", "Meaning"], rows)]
    return "\n\n".join(parts) + "\n"


def field_docstrings(record: type) -> dict[str, str]:
    """The text under each field that the class itself declares."""
    [definition] = ast.parse(inspect.getsource(record)).body
    assert isinstance(definition, ast.ClassDef)
    docstrings = {}
    for field, following in pairwise(definition.body):
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
            docstrings[ast.unparse(field.target)] = " ".join(ast.literal_eval(following.value).split())
    return docstrings


def as_override(value: Any) -> str:
    """A value as it is written on the command line."""
    if value == "":
        return "Not set"
    if isinstance(value, float):
        return f"`{value:g}`"
    return "`" + json.dumps(value, separators=(",", ":")).replace('"', "") + "`"


def settings_table(prefix: str, docstrings: dict[str, str], defaults: dict[str, Any]) -> str:
    """Each setting with its default and its meaning."""
    rows = [(f"`{prefix}{name}`", as_override(defaults[name]), meaning) for name, meaning in docstrings.items()]
    return table(["Setting", "Default", "Meaning"], rows)


def engine_table(defaults: dict[str, Any]) -> str:
    """The engines' settings, each with the engines that take it."""
    rows = []
    for name, meaning in field_docstrings(schema.Engine).items():
        engines = [f"`{engine}`" for engine, module in ENGINES.items() if name in module.SETTINGS]
        rows.append((f"`engine.{name}`", ", ".join(engines) or "All", as_override(defaults[name]), meaning))
    return table(["Setting", "Engines", "Default", "Meaning"], rows)


def task_tables(configured: dict[str, dict[str, Any]]) -> list[str]:
    """The settings that every task has, and then each task's own."""
    shared = field_docstrings(Settings)
    default_rows = []
    sections = []
    for name, values in configured.items():
        record = find_task(values.pop("_target_")).settings
        defaults = msgspec.to_builtins(msgspec.convert(values, record)) | values
        default_rows.append([f"`{name}`", *(as_override(defaults[setting]) for setting in shared)])
        sections += [f"### task.{name}", settings_table(f"task.{name}.", field_docstrings(record), defaults)]
    return [
        "## Tasks",
        "Every task has these settings:",
        table(["Setting", "Meaning"], [(f"`task.NAME.{setting}`", meaning) for setting, meaning in shared.items()]),
        "These are their defaults:",
        table(["Task", *(f"`{setting}`" for setting in shared)], default_rows),
        *sections,
    ]


def settings_page() -> str:
    """Every setting with its default."""
    defaults = compose_config([f"task=[{','.join(TASKS)}]"]).as_json()
    top_level = field_docstrings(schema.Config)
    for group in ("task", "experiment", *SECTIONS):
        del top_level[group]
    top_level["num_examples"] = "The number of examples for every task. Null leaves each task its own size."
    defaults["num_examples"] = None  # composing moves it into the tasks
    parts = ["# Settings", NOTICE, SETTINGS_OPENING, settings_table("", top_level, defaults)]
    for section in SECTIONS:
        record = getattr(schema, section.title())
        parts.append(f"## {section}")
        if record is schema.Engine:
            parts.append(engine_table(defaults[section]))
        else:
            parts.append(settings_table(f"{section}.", field_docstrings(record), defaults[section]))
    parts += task_tables(defaults["task"])
    return "\n\n".join(parts) + "\n"


def pages() -> dict[Path, str]:
    """The text of each generated page."""
    return {REFERENCE / "commands.md": commands_page(), REFERENCE / "settings.md": settings_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
