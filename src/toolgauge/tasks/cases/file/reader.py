"""Read a case file. Any mistake in it is refused with its line."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from msgspec import UNSET

from toolgauge.core.catalog import NO_TOOLS, Catalog, CatalogError, catalog_of, joined, open_catalog
from toolgauge.core.messages import read_messages
from toolgauge.core.metric import counted
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, notice
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.document import MAX_RECORDS, Document
from toolgauge.io.hashing import digest
from toolgauge.io.schema import Place, with_texts
from toolgauge.io.text import read_text
from toolgauge.tasks.cases.case import Case, WrittenCase, WrittenDefaults, WrittenFile
from toolgauge.tasks.cases.file.live import (
    LiveFile,
    LiveTools,
    check_answer_is_not_given,
    has_route,
    read_live,
    read_routes,
)
from toolgauge.tasks.cases.file.rules import RuleReader
from toolgauge.tasks.cases.file.steps import read_steps
from toolgauge.tasks.cases.match.patterns import as_list
from toolgauge.toolboxes.live.workspace import SHOWN_PATH, VARIABLE

FORMAT_VERSION = 1
NOT_LIVE = (
    "this file starts programs and runs their tools, with your rights. If you trust it, add task.cases.live=true."
)
_TEXT_FILE = re.compile(r"\S+\.(?:txt|md|prompt|j2|jinja2?)", re.IGNORECASE)


@dataclass(frozen=True)
class CaseFile:
    cases: tuple[Case, ...]
    files: tuple[Path, ...]  # the catalogs and system prompts that it names, and what its live tools are made from
    live: LiveFile | None


class Replacements(NamedTuple):
    """The files that task.cases.system and task.cases.tools name."""

    system: Path | None = None
    tools: Path | None = None


AS_WRITTEN = Replacements()


def _has_own(values: Any, key: str) -> bool:
    match values:
        case {"messages": [{"role": "system" | "developer"}, *_]} if key == "system":
            return True
    return isinstance(values, dict) and key in values and (key == "system" or values[key] is not None)


def _with_path(text: str) -> str:
    return text.replace(VARIABLE, SHOWN_PATH)


def _is_path(written: Any) -> bool:
    return isinstance(written, str) and not written.lstrip().startswith(("[", "{"))


class _Reader:
    def __init__(self, document: Document, not_live: str | None, new: Replacements) -> None:
        self._new, self._replaced_everywhere = new, set[str]()
        self._not_live, self._has_workspace = not_live, False
        self._live: LiveTools | None = None
        self._places: dict[str, tuple[Place, bool]] = {}
        self._document, self._place = document, tuple[str | int, ...]()
        self._catalog_files: dict[Path, Catalog] = {}
        self._system_files: dict[Path, str] = {}
        self._written_catalogs: dict[str, Catalog] = {}
        self._cases: dict[str, tuple[Case, Catalog]] = {}
        self._unnamed = Counter[str]()
        self._system: str | None = None
        self._catalog = NO_TOOLS
        self._rules = RuleReader(WrittenDefaults(), document.refuse)

    def _refuse(self, place: Place, problem: str) -> NoReturn:
        self._document.refuse((*self._place, *place), problem)

    def _earlier(self, name: object, key: str) -> tuple[Case, Catalog]:
        if str(name) not in self._cases:
            self._refuse((key,), f"no earlier case has the id {excerpt(str(name))}. Restore it, or write this one out.")
        return self._cases[str(name)]

    def _beside(self, name: str, place: Place) -> Path:
        if not os.path.isfile(path := self._document.path.parent / name):  # noqa: PTH113 (this one never raises)
            self._refuse(place, f"{excerpt(str(path), 200)} is not a file. A path starts from the case file's folder.")
        return path

    def _catalog_file(self, name: str, place: Place) -> Catalog:
        path = self._beside(name, place)
        return self._catalog_files.get(path) or self._catalog_files.setdefault(path, open_catalog(path))

    def _written_catalog(self, written: Any) -> Catalog:
        if not (isinstance(written, list) and any(map(_is_path, written))):
            return catalog_of(written)
        parts = []
        for at, each in enumerate(written):
            try:
                parts.append(self._catalog_file(each, ("tools", at)) if _is_path(each) else catalog_of([each]))
            except CatalogError as error:
                raise CatalogError(str(error).removeprefix("tool 1: "), (at,)) from None
        return joined(parts)

    def _offered(self, written: Any) -> Catalog:
        catalog = self._read_tools(written)
        return self._live.offering(catalog, self._refuse) if self._live else catalog

    def _read_live(self, top: WrittenFile) -> None:
        if top.live is None:
            return
        if self._not_live:
            self._refuse(("live",), self._not_live)
        read_only = [] if top.read_only is UNSET else as_list(top.read_only)
        self._live = read_live(top.live, read_only, self._document.path.parent, self._refuse)

    def _read_tools(self, written: Any) -> Catalog:
        if isinstance(written, dict) and "same_as" in written:
            return self._earlier(written["same_as"], "tools")[1]
        if _is_path(written):
            return self._catalog_file(written, ("tools",))
        if (key := digest(written)) not in self._written_catalogs:
            try:  # equal catalogs become one object, which is checked, hashed and stored once
                self._written_catalogs[key] = self._written_catalog(written)
            except CatalogError as error:
                self._refuse(("tools", *error.place), f"{error}.")
        return self._written_catalogs[key]

    def _names_a_file(self, text: str) -> bool:
        is_beside = "\n" not in text and os.path.isfile(self._document.path.parent / text)  # noqa: PTH113
        return is_beside or bool(_TEXT_FILE.fullmatch(text))

    def _read_system(self, written: str | Json | None) -> str | None:
        match written:
            case {"same_as": name}:
                return self._earlier(name, "system")[0].system
            case {"file": str(name), **others} if not others:
                if (path := self._beside(name, ("system",))) not in self._system_files:
                    text = read_text(path).strip()
                    self._system_files[path] = _with_path(text) if self._has_workspace else text
                if not self._system_files[path]:
                    self._refuse(("system",), f"{path} is empty. Write the prompt into it, or set `system: null`.")
                return self._system_files[path]
            case dict():
                self._refuse(("system",), "`system` is a text, {file: PATH} or {same_as: ID}.")
        if written and self._names_a_file(written.strip()):
            name = excerpt(written)
            self._refuse(("system",), f"this would send the name {name} as the prompt. Write {{file: {name}}}.")
        return written

    def _messages(self, written: WrittenCase, earlier: tuple[Json, ...]) -> list[Json]:
        requests = [each for each in (written.user, written.steps and written.steps[0].user) if each is not None]
        if len(requests) + (written.messages is not None) != 1:
            self._refuse((), "a case needs either `user` or `messages`, once.")
        key = "user" if requests else "messages"
        if requests and not str(requests[0]).strip():
            self._refuse((key,), "`user` is empty. Write the request.")
        try:
            own = [{"role": "user", "content": str(each)} for each in requests] or list(
                read_messages(written.messages or [], len(earlier), answered=True)
            )
        except ValueError as error:
            self._refuse((key,), f"{error}.")
        if earlier and next((each["role"] for each in own if each["role"] != "system"), None) == "user":
            self._refuse(
                ("after",),
                "the earlier case's reply would be missing before this request. Make the request a step of that case, "
                "with `user`, or give `messages` that begin with the reply.",
            )
        messages = [*earlier, *own]
        if all(each["role"] != "user" for each in messages) or messages[-1]["role"] not in ("user", "tool"):
            self._refuse((key,), "`messages` must have a user's message, and end with one or with a tool's result.")
        return messages

    def _name(self, written: WrittenCase, asked: str) -> str:
        if written.id is not None:
            if str(written.id) in self._cases:
                self._refuse(("id",), f"an earlier case has the id {excerpt(str(written.id))}. Give each its own.")
            return str(written.id)
        self._unnamed[asked] += 1
        return asked if self._unnamed[asked] == 1 else f"{asked}-{self._unnamed[asked]}"

    def _case(self, values: Any) -> tuple[Case, Catalog]:
        try:
            written = convert(values, WrittenCase, "case")
        except ConversionError as error:
            self._refuse(error.place, str(error).replace("Unknown setting case.", "a case has no key "))
        earlier, catalog = (None, self._catalog) if written.after is None else self._earlier(written.after, "after")
        system = earlier.system if earlier else self._system
        system = system if written.system is UNSET else self._read_system(written.system)
        messages = self._messages(written, earlier.messages if earlier else ())
        while messages[0]["role"] == "system":
            system = messages.pop(0)["content"]
        system = self._system if "system" in self._replaced_everywhere else system
        if written.tools is not None and "tools" not in self._replaced_everywhere:
            catalog = self._offered(written.tools)
        if not catalog.tools:
            self._refuse((), "this case has no tools. Give it, or the file, `tools`: a catalog's path or a list.")
        if self._live and written.read_only is not UNSET:
            self._refuse(("read_only",), "with live tools this decides what may run, so it belongs on the file.")
        if has_route(written):
            steps = read_routes(written, catalog.tools, self._live, self._refuse)
        else:
            steps = read_steps(written, catalog.tools, self._refuse, is_live=self._live is not None)
        # Cases with the same messages are not independent, whatever their ids.
        usual_cluster = earlier.cluster if earlier else digest(messages)
        follow_ups = (step.user for step in steps if step.user is not None)
        return Case(
            name=self._name(written, digest(messages, *follow_ups)),
            has_id=written.id is not None,
            cluster=usual_cluster if written.cluster in (None, "") else str(written.cluster),
            tags=tuple(map(str, as_list(written.tags))),
            must_pass=written.must_pass,
            system=system or None,
            tools=catalog.tools,
            marked=catalog.marked,
            messages=tuple(messages),
            steps=steps,
            rules=self._rules.read(written, catalog, steps, self._refuse),
        ), catalog

    def _listed(self) -> tuple[Place, list[Any]]:
        values = self._document.values
        if isinstance(values, list | None):
            return (), values or []
        match values:
            case {"live": {"workspace": str()} as live}:  # a tool's own settings get the real path
                self._has_workspace, values = True, with_texts(values, _with_path)
                values["live"] |= {"env": live.get("env", {})}
        try:
            top = convert(values, WrittenFile, "file")
        except ConversionError as error:
            self._refuse(error.place, str(error).replace("Unknown setting file.", "a case file has no key "))
        if top.format_version > FORMAT_VERSION:
            self._refuse(
                ("format_version",), f"this toolgauge reads case files up to version {FORMAT_VERSION}. Upgrade it."
            )
        self._read_live(top)
        self._system = None if top.system is UNSET else self._read_system(top.system)
        own = self._live.catalog if self._live else NO_TOOLS
        self._catalog = own if top.tools is None else self._offered(top.tools)
        self._rules = RuleReader(top, self._document.refuse)
        return ("cases",), top.cases

    def _replace(self, listed: list[Any]) -> None:
        """A case keeps its own. But where none takes the file's, as in an imported log, those are what is meant."""
        if self._new.system:
            text = read_text(self._new.system).strip()
            self._system_files[self._new.system] = self._system = _with_path(text) if self._has_workspace else text
        if self._new.tools:
            catalog = self._catalog_files[self._new.tools] = open_catalog(self._new.tools)
            self._catalog = self._live.offering(catalog, self._refuse) if self._live else catalog
        first = [each for each in listed if not (isinstance(each, dict) and each.get("after") is not None)]
        for key in (name for name, path in self._new._asdict().items() if path):
            if all(_has_own(each, key) for each in first):
                self._replaced_everywhere.add(key)
            elif own := sum(_has_own(each, key) for each in listed):
                notice(f"cases: task.cases.{key} does not apply to the {counted(own, 'case')} with their own `{key}`.")

    def read(self) -> CaseFile:
        place, listed = self._listed()
        self._replace(listed)
        if not 0 < len(listed) <= MAX_RECORDS:
            raise InputError(f"{self._document.path} must hold from 1 to {MAX_RECORDS:,} cases.")
        for at, values in enumerate(listed):
            self._place = (*place, at)
            case, catalog = self._case(values)
            self._cases[case.name] = case, catalog
            if self._live and case.by_outcome:
                check_answer_is_not_given(case, self._live.live, self._refuse)
                self._places[case.name] = self._place, "steps" in values
        self._rules.check_names()
        return CaseFile(
            tuple(case for case, _ in self._cases.values()),
            (*self._catalog_files, *self._system_files, *(self._live.files if self._live else ())),
            LiveFile(self._live.live, self._document.refuse, self._places) if self._live else None,
        )


def read_case_file(path: Path, not_live: str | None = NOT_LIVE, new: Replacements = AS_WRITTEN) -> CaseFile:
    """`not_live` is what to say of a file with live tools, unless it may start them."""
    document = Document(path, has_prose=True)
    document.unwrap("cases")
    try:
        return _Reader(document, not_live, new).read()
    except InputError as error:
        if new.tools and str(error).startswith(str(path)):
            raise InputError(f"{error} The tools are those of task.cases.tools, {new.tools.name}.") from None
        raise
