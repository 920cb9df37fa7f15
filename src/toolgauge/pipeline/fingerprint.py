"""Hash the code that a function can reach, so that DVC can depend on an installed package."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from toolgauge.core.bound_task import BoundTask
from toolgauge.errors import InputError
from toolgauge.io.hashing import digest


def _root(module: str) -> Path | None:
    """The folder from which a loaded top-level module was imported."""
    loaded = sys.modules.get(module.partition(".")[0])
    if folders := list(getattr(loaded, "__path__", [])):
        return Path(folders[0]).parent
    return Path(file).parent if (file := getattr(loaded, "__file__", None)) else None


def _source(root: Path, module: str) -> Path | None:
    path = root.joinpath(*module.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@cache
def _imports(source: bytes, package: str) -> tuple[str, ...]:
    """Every name that an import statement could mean as a module."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            names += [".".join(filter(None, [base, node.module, alias.name])) for alias in node.names]
    return tuple(names)


def _reach(start: str) -> Iterator[tuple[str, Path]]:
    """The module, and all that it imports from its own package or from the same project folder."""
    root = _root(start)
    if root is None:
        return
    installed = root.name in ("site-packages", "dist-packages")
    pending, seen = [start], set()
    while pending:
        name = pending.pop()
        if not _source(root, name):
            name = name.rpartition(".")[0]  # `from module import function`
        foreign = installed and name.partition(".")[0] != start.partition(".")[0]
        if not name or name in seen or foreign or not (file := _source(root, name)):
            continue
        seen.add(name)
        yield name, file
        pending += _imports(file.read_bytes(), name if file.stem == "__init__" else name.rpartition(".")[0])


def file_hash(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def code_hash(modules: Iterable[str]) -> str:
    return digest({name: file_hash(file) for module in set(modules) for name, file in _reach(module)})


def _module_of(function: Callable[..., Any]) -> str:
    return _module_of(function.func) if isinstance(function, partial) else function.__module__


def task_hash(bound: BoundTask, *functions: Callable[..., Any] | None) -> str:
    """Covers these functions of the task, its data files, and the module that puts it together."""
    root = _root(bound.module)
    wiring = root and _source(root, bound.module)  # not followed, since it imports every role
    return digest(
        code_hash(_module_of(function) for function in functions if function),
        wiring and file_hash(wiring),
        [file_hash(path) for path in bound.task.files(bound.settings)],
    )


def scorer_version(bound: BoundTask) -> str:
    return code_hash([_module_of(bound.task.score)])
