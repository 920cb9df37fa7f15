"""Hash the code that a function can reach, so that DVC can depend on an installed package."""

import ast
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from toolgauge.core.bound_task import BoundTask
from toolgauge.errors import InputError
from toolgauge.io.hashing import digest, text_hash


def _root(module: str) -> Path | None:
    """Return the folder from which a loaded top-level module was imported."""
    loaded = sys.modules.get(module.partition(".")[0])
    if folders := list(getattr(loaded, "__path__", [])):
        return Path(folders[0]).parent
    return Path(file).parent if (file := getattr(loaded, "__file__", None)) else None


def _source(root: Path, module: str) -> Path | None:
    """Return the file of a module, or None if there is none. This runs thousands of times, and pathlib is slow."""
    path = f"{root}/{module.replace('.', '/')}"
    for file in (f"{path}/__init__.py", f"{path}.py"):
        if os.path.isfile(file):  # noqa: PTH113
            return Path(file)
    return None


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every statement inside a node. Expressions hold no imports, and are most of a syntax tree."""
    for block in ("body", "orelse", "handlers", "finalbody", "cases"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements(statement)


@cache
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    """Return every name that an import statement in the source could mean as a module."""
    names = []
    for node in _statements(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, [base, node.module, alias.name])) for alias in node.names]
    return tuple(names)


def _package_of(module: str, file: Path) -> str:
    return module if file.stem == "__init__" else module.rpartition(".")[0]


def _reach(start: str) -> Iterator[tuple[str, Path]]:
    """Yield the module, and all that it imports from its own package or from the same project folder."""
    root = _root(start)
    if root is None:
        return
    installed = root.name in ("site-packages", "dist-packages")
    source_of = cache(partial(_source, root))  # most names are imported by many modules
    pending = [start]
    seen = set()
    while pending:
        name = pending.pop()
        if not source_of(name):
            name = name.rpartition(".")[0]  # `from module import function`
        foreign = installed and name.partition(".")[0] != start.partition(".")[0]
        if not name or name in seen or foreign or not (file := source_of(name)):
            continue
        seen.add(name)
        yield name, file
        pending += _imports(file.read_bytes(), _package_of(name, file))


def _entry_hash(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else file_hash(path)


def file_hash(path: Path) -> str:
    """Hash a file, or a folder with all that is in it."""
    try:
        if path.is_dir():  # a folder's files may be renamed, and it may hold an empty one
            return digest({entry.name: _entry_hash(entry) for entry in path.iterdir()})
        return text_hash(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def code_hash(modules: Iterable[str]) -> str:
    """Hash these modules, and all that they import from their own packages."""
    files: dict[str, Path] = {}
    for module in set(modules):
        files.update(_reach(module))
    return digest({name: file_hash(file) for name, file in files.items()})


def _module_of(function: Callable[..., Any]) -> str:
    return _module_of(function.func) if isinstance(function, partial) else function.__module__


def task_hash(bound: BoundTask, *functions: Callable[..., Any] | None) -> str:
    """Hash these functions of a task, its data files, and the module that puts it together."""
    root = _root(bound.module)
    wiring = root and _source(root, bound.module)  # not followed, since it imports every role
    return digest(
        code_hash(_module_of(function) for function in functions if function),
        wiring and file_hash(wiring),
        [file_hash(path) for path in bound.files],
        bound.source and bound.source.served,
    )


def playing(bound: BoundTask) -> list[Callable[..., Any] | None]:
    """Return the functions that shape a conversation, once its example is drawn."""
    task = bound.task
    tools = (tool.run for tool in task.tools)
    return [*tools, task.offer, task.after_turn, task.source, task.answer_calls, task.edit_request, task.agents]


def input_files(bound: BoundTask) -> list[Path]:
    """Return the data files, and the user's own code, that decide what the model is asked."""
    modules = {_module_of(function) for function in (bound.task.draw, *playing(bound)) if function}
    files = list(bound.files)
    for module in modules:
        if not _is_ours(module):
            files += [file for _, file in _reach(module)]
    return files


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "toolgauge"


def _borrowed_modules(bound: BoundTask) -> set[str]:
    """Return the modules of built-in tasks that a user's scorer builds on."""
    scorer = _module_of(bound.task.score)
    if _is_ours(scorer):
        return set()
    borrowed = set()
    for start in (scorer, bound.module):
        for name, file in _reach(start):
            imported = _imports(file.read_bytes(), _package_of(name, file))
            borrowed |= {module for module in imported if f"{module}.".startswith("toolgauge.tasks.")}
    return borrowed


def scorer_hash(bound: BoundTask) -> str:
    """Hash the code of a task's scorer."""
    return code_hash([_module_of(bound.task.score), *_borrowed_modules(bound)])


def scorer_version(bound: BoundTask) -> str | None:
    """Return the scorer's own version. A task that wraps a built-in one has none, as it only inherits that."""
    version = bound.task.scorer_version
    return None if version is None or _borrowed_modules(bound) else str(version)
