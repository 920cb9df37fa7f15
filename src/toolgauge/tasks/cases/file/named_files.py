"""The catalogs and system prompts of a case file, whether they stand in it or in files that it names."""

import re
from pathlib import Path
from typing import Any

from toolgauge.core.catalog import CatalogError, ToolCatalog, catalog_of, joined, open_catalog
from toolgauge.io.console import excerpt
from toolgauge.io.files import is_file
from toolgauge.io.hashing import digest
from toolgauge.io.schema import Place
from toolgauge.io.text import read_text
from toolgauge.tasks.cases.file.syntax import Refuse
from toolgauge.toolboxes.live.workspace import SHOWN_PATH, WORKSPACE_VARIABLE

_NAME_OF_A_TEXT_FILE = re.compile(r"\S+\.(?:txt|md|prompt|j2|jinja2?)", re.IGNORECASE)


def with_shown_path(text: str) -> str:
    """Replace `${workspace}` with /workspace, which is the path that the model sees."""
    return text.replace(WORKSPACE_VARIABLE, SHOWN_PATH)


def _is_path(written: Any) -> bool:
    """Whether an entry under `tools` is a path. Any text is, unless it is JSON."""
    return isinstance(written, str) and not written.lstrip().startswith(("[", "{"))


class NamedFiles:
    """Reads the catalogs and system prompts of one case file.

    Each file is read once. Equal catalogs become one object, which is then checked, hashed and stored once.
    """

    def __init__(self, folder: Path, refuse: Refuse, *, has_workspace: bool) -> None:
        self._folder = folder
        self._refuse = refuse
        self._has_workspace = has_workspace
        self._catalog_files: dict[Path, ToolCatalog] = {}
        self._prompt_files: dict[Path, str] = {}
        self._written_catalogs: dict[str, ToolCatalog] = {}  # by a hash of what was written

    @property
    def paths(self) -> list[Path]:
        """The catalogs and prompt files that have been read so far."""
        return [*self._catalog_files, *self._prompt_files]

    def _find(self, name: str, place: Place) -> Path:
        path = self._folder / name
        if not is_file(path):
            self._refuse(place, f"{excerpt(str(path), 200)} is not a file. A path starts from the case file's folder.")
        return path

    def catalog_at(self, path: Path) -> ToolCatalog:
        """Read the catalog in this file, once."""
        if path not in self._catalog_files:
            self._catalog_files[path] = open_catalog(path)
        return self._catalog_files[path]

    def _listed_catalog(self, written: Any) -> ToolCatalog:
        """Read a catalog that is written in the case file. A list may mix tools with the paths of catalogs."""
        if not (isinstance(written, list) and any(map(_is_path, written))):
            return catalog_of(written)
        parts = []
        for position, entry in enumerate(written):
            try:
                if _is_path(entry):
                    parts.append(self.catalog_at(self._find(entry, ("tools", position))))
                else:
                    parts.append(catalog_of([entry]))
            except CatalogError as error:  # which took the entry for the first of its own list
                raise CatalogError(str(error).removeprefix("tool 1: "), (position,)) from None
        return joined(parts)

    def catalog(self, written: Any) -> ToolCatalog:
        """Read the value of `tools`: the path of a catalog, or a list of tools and paths."""
        if _is_path(written):
            return self.catalog_at(self._find(written, ("tools",)))
        written_hash = digest(written)
        if written_hash not in self._written_catalogs:
            try:
                self._written_catalogs[written_hash] = self._listed_catalog(written)
            except CatalogError as error:
                self._refuse(("tools", *error.place), f"{error}.")
        return self._written_catalogs[written_hash]

    def prompt_at(self, path: Path) -> str:
        """Read the system prompt in this file, once."""
        if path not in self._prompt_files:
            text = read_text(path).strip()
            self._prompt_files[path] = with_shown_path(text) if self._has_workspace else text
        return self._prompt_files[path]

    def _looks_like_a_file(self, text: str) -> bool:
        return bool(_NAME_OF_A_TEXT_FILE.fullmatch(text)) or ("\n" not in text and is_file(self._folder / text))

    def prompt(self, written: str | dict[str, Any] | None) -> str | None:
        """Read the value of `system`: a text, `{file: PATH}`, or null."""
        match written:
            case {"file": str(name), **others} if not others:
                path = self._find(name, ("system",))
                if not self.prompt_at(path):
                    self._refuse(("system",), f"{path} is empty. Write the prompt into it, or set `system: null`.")
                return self.prompt_at(path)
            case dict():
                self._refuse(("system",), "`system` is a text, {file: PATH} or {same_as: ID}.")
        if written and self._looks_like_a_file(written.strip()):
            name = excerpt(written)
            self._refuse(("system",), f"this would send the name {name} as the prompt. Write {{file: {name}}}.")
        return written
