"""Find a task by its `_target_`."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toolgauge.core.task import Task
from toolgauge.errors import InputError


@contextmanager
def project_on_path() -> Iterator[None]:
    """A user's task lives in their project, which a console script does not put on the import path."""
    project = str(Path.cwd())
    missing = project not in sys.path
    if missing:
        sys.path.append(project)
    try:
        yield
    finally:
        if missing and project in sys.path:
            sys.path.remove(project)


def find_task(target: str) -> Task[Any]:
    try:
        with project_on_path():
            task = pkgutil.resolve_name(target)
    except InputError as error:
        raise InputError(f"{target}: {error}") from None
    except Exception as error:
        raise InputError(
            f"Cannot load _target_ {target!r} ({type(error).__name__}: {error}). "
            "It must be MODULE.NAME, importable from the current folder."
        ) from error
    if not isinstance(task, Task):
        raise InputError(f"_target_ {target!r} must name a toolgauge.Task.")
    return task
