"""The child process in which a user's Python functions run. It imports nothing of toolgauge, so that it starts fast.

It answers each line of JSON with one: `null` asks for the tools, and `[NAME, ARGUMENTS]` calls one.
"""

import asyncio
import inspect
import json
import os
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

Functions = dict[str, Callable[..., Any]]
# Python's audit events that change a file, each with how many of its first arguments are such files.
_CHANGING_EVENTS = {
    "open": 1,
    "os.remove": 1,
    "os.rename": 2,
    "os.mkdir": 1,
    "os.rmdir": 1,
    "os.truncate": 1,
    "shutil.rmtree": 1,
    "sqlite3.connect": 1,
}
_URI_PARTS = re.compile(r"^file:(?://)?|\?.*")  # SQLite also takes a file's name as a URI


def _files_changed_by(event: str, arguments: tuple[Any, ...]) -> list[Path]:
    if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        return []
    names = [name for name in arguments[: _CHANGING_EVENTS[event]] if isinstance(name, str | bytes | os.PathLike)]
    return [Path(os.path.realpath(_URI_PARTS.sub("", os.fsdecode(name)))) for name in names]


def _protect(folders: list[str]) -> None:
    """End the process if it tries to change a file in these folders.

    A function that finds its data from `__file__` would write to the user's folder, and not to the copy.
    """
    copy = Path.cwd()

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CHANGING_EVENTS:
            return
        for path in _files_changed_by(event, arguments):
            if any(map(path.is_relative_to, folders)) and not path.is_relative_to(copy):
                problem = f"a tool tried to change {path}, and not its copy. Have it use paths from the current folder."
                print(f"PermissionError: {problem}", file=sys.stderr, flush=True)
                os._exit(1)  # an exception could be caught, or be taken for the tool's answer

    sys.addaudithook(check)


def _functions(target: str) -> Functions:
    """The functions at MODULE:NAME, by their names."""
    found = pkgutil.resolve_name(target)
    functions: Functions = {}
    for function in found if isinstance(found, list | tuple) else [found]:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise TypeError(f"{target} must be a list of plain functions, and holds a {type(function).__name__}")
        name = function.__name__
        if functions.setdefault(name, function) != function or not name.isidentifier():
            raise ValueError(f"each function in {target} needs a name of its own, and {name} is not one")
    return functions


def _described(function: Callable[..., Any]) -> dict[str, Any]:
    """The function as a tool in MCP's form, from its type hints and its docstring."""
    import docstring_parser
    from pydantic import TypeAdapter
    from pydantic.json_schema import GenerateJsonSchema

    class WithoutTitles(GenerateJsonSchema):  # a title only repeats the name, at the model's expense
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

    try:
        schema = TypeAdapter(cast(Any, function)).json_schema(schema_generator=WithoutTitles)
    except Exception as error:
        raise TypeError(f"the type hints of {function.__name__} give no JSON Schema: {error}") from None
    if schema.get("type") != "object":
        raise TypeError(f"{function.__name__} must take all of its arguments by name")
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    for parameter in docstring.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name].setdefault("description", parameter.description)
    tool = {"name": function.__name__, "description": (docstring.description or "").strip(), "inputSchema": schema}
    read_only = getattr(function, "read_only", None)
    if read_only is not None:
        tool["annotations"] = {"readOnlyHint": bool(read_only)}
    return tool


def _users_files(target: str, import_folders: list[str]) -> list[str]:
    """The module, the rest of its package, and what it imported from the user's project."""
    package = target.replace(":", ".").partition(".")[0]
    files = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or file == __file__ or not Path(file).is_file():
            continue
        is_installed = "site-packages" in Path(file).parts or file.startswith(f"{sys.base_prefix}/lib")
        is_in_project = any(map(Path(file).is_relative_to, import_folders)) and not is_installed
        if is_in_project or name.partition(".")[0] == package:
            files.add(file)
    return sorted(files)


def _serve(target: str, import_folders: list[str], protected_folders: list[str]) -> None:
    from pydantic import validate_call
    from pydantic_core import to_json

    # We keep the two pipes for ourselves. What the functions print goes to the log, and they find nothing to read.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:0] = import_folders
    if protected_folders:
        _protect(protected_folders)
    functions = _functions(target)
    runner = asyncio.Runner()

    def answer(name: str, arguments: dict[str, Any]) -> bytes:
        try:
            result = validate_call(functions[name])(**arguments)
            result = runner.run(result) if inspect.iscoroutine(result) else result
            return to_json(result, inf_nan_mode="strings", serialize_unknown=True)
        except Exception as error:
            return to_json({"error": traceback.format_exception_only(error)[0].strip()})

    replies.write(b"null\n")  # which says that it is ready
    replies.flush()
    for line in requests:
        if (call := json.loads(line)) is None:
            tools = list(map(_described, functions.values()))
            replies.write(to_json({"tools": tools, "files": _users_files(target, import_folders)}) + b"\n")
        else:
            replies.write(answer(*call) + b"\n")
        replies.flush()


if __name__ == "__main__":
    _serve(**json.loads(sys.argv[1]))
