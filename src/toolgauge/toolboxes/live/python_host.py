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
# Python's audit events that change a file, with how many of their first arguments are such files.
_CHANGING = {"open": 1, "os.remove": 1, "os.rename": 2, "os.mkdir": 1, "os.rmdir": 1, "os.truncate": 1}
_CHANGING |= {"shutil.rmtree": 1, "sqlite3.connect": 1}


def _guard(folders: list[str]) -> None:
    """A function that finds its data from `__file__` would write to the user's folder, and not to the copy."""
    copy = Path.cwd()

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CHANGING or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        for path in (each for each in arguments[: _CHANGING[event]] if isinstance(each, str | bytes | os.PathLike)):
            name = re.sub(r"^file:(?://)?|\?.*", "", os.fsdecode(path))  # SQLite also takes a URI
            if any(map((real := Path(os.path.realpath(name))).is_relative_to, folders)) and not real.is_relative_to(
                copy
            ):
                print(
                    f"PermissionError: a tool tried to change {real}, and not its copy. "
                    "Have it use paths from the current folder.",
                    file=sys.stderr,
                    flush=True,
                )
                os._exit(1)  # an exception could be caught, or be taken for the tool's answer

    sys.addaudithook(check)


def _functions(target: str) -> Functions:
    found = pkgutil.resolve_name(target)
    functions: Functions = {}
    for each in found if isinstance(found, list | tuple) else [found]:
        if not (inspect.isfunction(each) or inspect.ismethod(each)):
            raise TypeError(f"{target} must be a list of plain functions, and holds a {type(each).__name__}")
        if functions.setdefault(each.__name__, each) != each or not each.__name__.isidentifier():
            raise ValueError(f"each function in {target} needs a name of its own, and {each.__name__} is not one")
    return functions


def _described(function: Callable[..., Any]) -> dict[str, Any]:
    """In MCP's form."""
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
    for each in docstring.params:
        if each.description and each.arg_name in schema["properties"]:
            schema["properties"][each.arg_name].setdefault("description", each.description)
    tool = {"name": function.__name__, "description": (docstring.description or "").strip(), "inputSchema": schema}
    read_only = getattr(function, "read_only", None)
    return tool | ({} if read_only is None else {"annotations": {"readOnlyHint": bool(read_only)}})


def _own_files(target: str, folders: list[str]) -> list[str]:
    """The module, its package, and what it imported from the user's project."""
    package, found = target.replace(":", ".").partition(".")[0], set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file != __file__ and Path(file).is_file():
            is_in_project = any(map(Path(file).is_relative_to, folders)) and "site-packages" not in Path(file).parts
            if name.partition(".")[0] == package or (is_in_project and not file.startswith(sys.base_prefix + "/lib")):
                found.add(file)
    return sorted(found)


def _serve(target: str, folders: list[str], guarded: list[str]) -> None:
    from pydantic import validate_call
    from pydantic_core import to_json

    # What the functions print goes to the log, and they find nothing to read.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:0] = folders
    if guarded:
        _guard(guarded)
    functions, runner = _functions(target), asyncio.Runner()

    def answer(name: str, arguments: dict[str, Any]) -> bytes:
        try:
            result = validate_call(functions[name])(**arguments)
            result = runner.run(result) if inspect.iscoroutine(result) else result
            return to_json(result, inf_nan_mode="strings", serialize_unknown=True)
        except Exception as error:
            return to_json({"error": traceback.format_exception_only(error)[0].strip()})

    replies.write(b"null\n")
    replies.flush()
    for line in requests:
        if (call := json.loads(line)) is None:
            tools = list(map(_described, functions.values()))
            replies.write(to_json({"tools": tools, "files": _own_files(target, folders)}) + b"\n")
        else:
            replies.write(answer(*call) + b"\n")
        replies.flush()


if __name__ == "__main__":
    _serve(**json.loads(sys.argv[1]))
