"""The variables in a server's config, such as `${env:KEY}` and `${workspaceFolder}`, as editors expand them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.secrets import secrets_of
from toolgauge.toolboxes.live.workspace import WORKSPACE_VARIABLE

_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_SHORT_WORD = re.compile("[A-Z_]{1,12}")


class VariableExpander:
    """Expands the variables in one server's config, and remembers their values to find the secrets.

    `${workspace}` is left as it is, since each episode has a copy of its own.
    """

    def __init__(self, where: str, project: Path, inputs: Sequence[Any], has_workspace: bool) -> None:
        """Set up for one server.

        `where` starts each message. `inputs` are the values that VS Code would ask its user for.
        """
        self._where = where
        self._has_workspace = has_workspace
        self._inputs = {asked.get("id"): asked for asked in inputs if isinstance(asked, dict)}
        self._built_in = {
            "workspaceFolder": str(project),
            "workspaceFolderBasename": project.name,
            "userHome": str(Path.home()),
            "pathSeparator": "/",
            "/": "/",
        }
        self._used: dict[str, str] = {}  # each value that was filled in, under a name that shows whether it is secret

    def refuse(self, problem: str) -> NoReturn:
        """Raise InputError for this problem, naming the server's config."""
        raise InputError(f"{self._where}: {problem}")

    def _from_environment(self, written: str, name: str, default: str | None, *, is_password: bool = False) -> str:
        """Return an environment variable's value, or its default. With neither, it is refused."""
        if not re.fullmatch(r"\w+", name):
            self.refuse(f"only an editor knows {excerpt(written)}. Write its value, or use an environment variable.")
        if default is None and name not in os.environ:
            self.refuse(f"{written} needs the environment variable {name}, which is not set. Set it.")
        value = os.environ.get(name) or default or ""
        label = f"{name}_password" if is_password else name
        self._used[label] = value
        return value

    def _from_input(self, written: str, input_id: str) -> str:
        """Return the value of one of VS Code's inputs.

        We cannot ask as an editor would, so `${input:api-key}` is read from API_KEY.
        """
        asked = self._inputs.get(input_id, {})
        default = str(asked["default"]) if "default" in asked else None
        name = re.sub(r"\W", "_", input_id).upper()
        return self._from_environment(written, name, default, is_password=bool(asked.get("password")))

    def _value_of(self, variable: re.Match[str]) -> str:
        written = variable[0]
        inside = variable[1]  # between the braces
        if written == WORKSPACE_VARIABLE:
            if not self._has_workspace:
                self.refuse(f"it names {WORKSPACE_VARIABLE}, and there is none. Name a folder in `live.workspace`.")
            return written
        if inside in self._built_in:
            return self._built_in[inside]
        name, has_default, default = inside.removeprefix("env:").partition(":-")
        if name.startswith("input:"):
            return self._from_input(written, name.removeprefix("input:"))
        return self._from_environment(written, name, default if has_default else None)

    def expand(self, value: object) -> str:
        """Expand the variables in a text. A number or a boolean becomes its JSON text."""
        return _VARIABLE.sub(self._value_of, value) if isinstance(value, str) else strictjson.dumps(value)

    def expand_values(self, values: Mapping[str, object]) -> dict[str, str]:
        """Expand each value of a mapping, such as `env`, and drop those that are null."""
        return {name: self.expand(value) for name, value in values.items() if value is not None}

    def secrets(self, *settings: object) -> tuple[str, ...]:
        """The secrets among these expanded settings, and among the variables that went into them."""
        values = [self._used, *settings]
        certain = secrets_of({"settings": values})
        # Under the name `command`, anything that may be an API key counts. A short word such as a project's code is
        # left out of those, since hiding it would spoil every id that begins with it.
        likely = [secret for secret in secrets_of({"command": values}) if not _SHORT_WORD.fullmatch(secret)]
        # A URL's login is found as `user:password`, and a server may quote the password alone.
        passwords = []
        for secret in certain:
            _, _, password = secret.partition(":")
            passwords.append(unquote(password))
        return (*certain, *likely, *secrets_of({"password": passwords}))
