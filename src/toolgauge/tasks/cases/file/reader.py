"""Read a whole case file: its own keys first, and then each case in turn."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from msgspec import UNSET

from toolgauge.core.catalog import NO_TOOLS, ToolCatalog
from toolgauge.core.messages import read_messages
from toolgauge.core.records import Json
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.document import MAX_RECORDS, Document
from toolgauge.io.hashing import digest
from toolgauge.io.schema import Place, walk, with_texts
from toolgauge.tasks.cases.case import Case, RouteCase, StepsCase
from toolgauge.tasks.cases.file.live import LiveFile, read_live
from toolgauge.tasks.cases.file.mistakes import Mistakes
from toolgauge.tasks.cases.file.named_files import NamedFiles, with_shown_path
from toolgauge.tasks.cases.file.routes import check_request_lacks_the_answer, read_routes
from toolgauge.tasks.cases.file.rules import RuleReader
from toolgauge.tasks.cases.file.steps import read_steps
from toolgauge.tasks.cases.file.syntax import WrittenCase, WrittenFile
from toolgauge.tasks.cases.match.patterns import as_list
from toolgauge.toolboxes.live.pool import pool_of

FORMAT_VERSION = 1


@dataclass(frozen=True)
class CaseFile:
    cases: tuple[Case, ...]
    named_files: tuple[Path, ...]  # its catalogs and system prompts, and what its live tools are made from
    live: LiveFile | None
    new_system: str | None  # the text of task.cases.system


class Replacements(NamedTuple):
    """The files that task.cases.system and task.cases.tools name, to try in place of the case file's own."""

    system: Path | None = None
    tools: Path | None = None


def _read_top_level(document: Document) -> tuple[WrittenFile, Place]:
    """The file's own keys, and where its cases stand. A file may also be just a list of cases."""
    values = document.values
    if isinstance(values, list | None):
        return WrittenFile(cases=values or []), ()
    match values:
        case {"live": {"workspace": str()} as live}:
            values = with_texts(values, with_shown_path)
            values["live"]["env"] = live.get("env", {})  # the tools themselves need the real path
    try:
        top = convert(values, WrittenFile, "file")
    except ConversionError as error:
        document.refuse(error.place, str(error).replace("Unknown setting file.", "a case file has no key "))
    if top.format_version > FORMAT_VERSION:
        problem = f"this toolgauge reads case files up to version {FORMAT_VERSION}. Upgrade it."
        document.refuse(("format_version",), problem)
    return top, ("cases",)


class _CaseReader:
    """Reads the cases in order, since a case may take its prompt, its tools or its messages from an earlier one."""

    def __init__(self, document: Document, top: WrittenFile, live: LiveFile | None, new: Replacements) -> None:
        self._document = document
        self._live = live
        self._place: Place = ()  # of the case that is being read, and empty while the file's own keys are
        self._catalog_of_case: dict[str, ToolCatalog] = {}
        self._unnamed: Counter[str] = Counter()
        self.cases: dict[str, Case] = {}
        has_workspace = live is not None and live.config.workspace is not None
        self.files = NamedFiles(document.path.parent, self._refuse, has_workspace=has_workspace)
        self.rules = RuleReader(top, document.refuse)

        self._default_system = None if top.system is UNSET else self._read_system(top.system)
        self._default_catalog = live.catalog if live else NO_TOOLS
        if top.tools is not None:
            self._default_catalog = self._read_tools(top.tools)
        self._new_catalog = self._offered(self.files.catalog_at(new.tools)) if new.tools else None

    def _refuse(self, place: Place, problem: str) -> NoReturn:
        self._document.refuse((*self._place, *place), problem)

    def _earlier_case(self, name: object, key: str) -> Case:
        if str(name) not in self.cases:
            self._refuse((key,), f"no earlier case has the id {excerpt(str(name))}. Restore it, or write this one out.")
        return self.cases[str(name)]

    def _offered(self, catalog: ToolCatalog) -> ToolCatalog:
        return self._live.narrowed_to(catalog, self._refuse) if self._live else catalog

    def _read_tools(self, written: Any) -> ToolCatalog:
        if isinstance(written, dict) and "same_as" in written:
            return self._catalog_of_case[self._earlier_case(written["same_as"], "tools").name]
        return self._offered(self.files.catalog(written))

    def _read_system(self, written: str | Json | None) -> str | None:
        if isinstance(written, dict) and "same_as" in written:
            return self._earlier_case(written["same_as"], "system").system
        return self.files.prompt(written)

    def _own_messages(self, written: WrittenCase, earlier_count: int) -> list[Json]:
        """From `user`, from the `user` of its first step, or from `messages`."""
        user_of_first_step = written.steps[0].user if written.steps else None
        given = [value for value in (written.user, user_of_first_step, written.messages) if value is not None]
        if len(given) != 1:
            self._refuse((), "a case needs either `user` or `messages`, once.")
        if written.messages is None:
            request = str(given[0])
            if not request.strip():
                self._refuse(("user",), "`user` is empty. Write the request.")
            return [{"role": "user", "content": request}]
        try:
            return list(read_messages(written.messages, earlier_count, answered=True))
        except ValueError as error:
            self._refuse(("messages",), f"{error}.")

    def _messages(self, written: WrittenCase, continued: Case | None) -> list[Json]:
        earlier = continued.messages if continued else ()
        own = self._own_messages(written, len(earlier))
        first_role = next((message["role"] for message in own if message["role"] != "system"), None)
        if earlier and first_role == "user":
            self._refuse(
                ("after",),
                "the earlier case's reply would be missing before this request. Make the request a step of that case, "
                "with `user`, or give `messages` that begin with the reply.",
            )
        messages = [*earlier, *own]
        roles = [message["role"] for message in messages]
        if "user" not in roles or roles[-1] not in ("user", "tool"):
            problem = "`messages` must have a user's message, and end with one or with a tool's result."
            self._refuse(("messages",), problem)
        return messages

    def _system_and_messages(self, written: WrittenCase, continued: Case | None) -> tuple[str | None, list[Json]]:
        system = continued.system if continued else self._default_system
        if written.system is not UNSET:
            system = self._read_system(written.system)
        messages = self._messages(written, continued)
        opening = []
        while messages[0]["role"] == "system":
            opening.append(messages.pop(0)["content"])
        if opening:
            system = "\n\n".join(filter(None, opening))
        return system or None, messages

    def _catalog(self, written: WrittenCase, continued: Case | None) -> ToolCatalog:
        catalog = self._catalog_of_case[continued.name] if continued else self._default_catalog
        return catalog if written.tools is None else self._read_tools(written.tools)

    def _catalog_to_offer(self, own: ToolCatalog) -> ToolCatalog:
        """One new catalog can stand in for the cases' own only if they all have the same."""
        if self._new_catalog is None:
            if not own.tools:
                self._refuse((), "this case has no tools. Give it, or the file, `tools`: a catalog's path or a list.")
            return own
        if own.tools != next(iter(self._catalog_of_case.values()), own).tools:
            problem = "this case has other tools than the first, so one catalog cannot replace both. Edit each."
            self._refuse(("tools",), problem)
        return self._new_catalog

    def _name(self, written: WrittenCase, messages: list[Json], follow_ups: tuple[str, ...]) -> str:
        """Its id, or else a hash of all that the user says, with a number if an earlier case has the same."""
        if written.id is not None:
            if str(written.id) in self.cases:
                self._refuse(("id",), f"an earlier case has the id {excerpt(str(written.id))}. Give each its own.")
            return str(written.id)
        name = digest(messages, *follow_ups)
        self._unnamed[name] += 1
        return name if self._unnamed[name] == 1 else f"{name}-{self._unnamed[name]}"

    def _route_case(self, written: WrittenCase, catalog: ToolCatalog, shared: Json) -> RouteCase:
        if self._live is None:
            self._refuse(
                (), "a `route` is played on live tools, and the file has no `live`. Add it, or write `expect`."
            )
        routes, follow_ups, places = read_routes(written, catalog.tools, self._live, self._refuse)
        name = self._name(written, list(shared["messages"]), follow_ups)
        rules, in_identity = self.rules.for_routes(written, catalog, routes, self._refuse)
        case = RouteCase(
            name=name, follow_ups=follow_ups, rules=rules, rules_in_identity=in_identity, routes=routes, **shared
        )
        check_request_lacks_the_answer(case, self._live.config, self._refuse)
        self._live.turn_places[name] = [(*self._place, *place) for place in places]
        return case

    def _steps_case(self, written: WrittenCase, catalog: ToolCatalog, shared: Json) -> StepsCase:
        turns, follow_ups = read_steps(written, catalog.tools, self._refuse, is_live=self._live is not None)
        name = self._name(written, list(shared["messages"]), follow_ups)
        rules, in_identity = self.rules.for_steps(written, catalog, turns, self._refuse)
        return StepsCase(
            name=name, follow_ups=follow_ups, rules=rules, rules_in_identity=in_identity, turns=turns, **shared
        )

    def add_case(self, values: Any, place: Place) -> None:
        self._place = place
        try:
            written = convert(values, WrittenCase, "case")
        except ConversionError as error:
            self._refuse(error.place, str(error).replace("Unknown setting case.", "a case has no key "))
        continued = None if written.after is None else self._earlier_case(written.after, "after")
        system, messages = self._system_and_messages(written, continued)
        own_catalog = self._catalog(written, continued)
        catalog = self._catalog_to_offer(own_catalog)
        if self._live and written.read_only is not UNSET:
            self._refuse(("read_only",), "with live tools this decides what may run, so it belongs on the file.")
        # Cases that have the same messages, or continue one another, are not independent.
        cluster = continued.cluster if continued else digest(messages)
        shared = {
            "has_id": written.id is not None,
            "cluster": cluster if written.cluster in (None, "") else str(written.cluster),
            "tags": tuple(map(str, as_list(written.tags))),
            "must_pass": written.must_pass,
            "system": system,
            "tools": catalog.tools,
            "marked_read_only": catalog.marked,
            "messages": tuple(messages),
        }
        read = self._route_case if written.has_route() else self._steps_case
        case = read(written, catalog, shared)
        self.cases[case.name] = case
        self._catalog_of_case[case.name] = own_catalog


def _names_the_tool(top: WrittenFile, tool: str) -> bool:
    """Whether the file has this name anywhere but in `live`, `read_only` and a `check`."""
    parts = walk([top.cases, top.system, top.allow, top.never])
    return any(isinstance(text, str) and tool in text and "check" not in place for place, text in parts)


def _read(document: Document, resources: Resources, live_refusal: str | None, new: Replacements) -> CaseFile:
    top, place_of_cases = _read_top_level(document)
    live = None
    if top.live is not None:
        if live_refusal:
            document.refuse(("live",), live_refusal)
        read_only = [] if top.read_only is UNSET else as_list(top.read_only)
        is_named = partial(_names_the_tool, top)
        live = read_live(top.live, read_only, is_named, document.path.parent, pool_of(resources), document.refuse)
    reader = _CaseReader(document, top, live, new)
    if not 0 < len(top.cases) <= MAX_RECORDS:
        raise InputError(f"{document.path} must hold from 1 to {MAX_RECORDS:,} cases.")
    with Mistakes() as mistakes:
        for position, values in enumerate(top.cases):
            with mistakes.noted():
                reader.add_case(values, (*place_of_cases, position))
    reader.rules.check_every_tool_was_found(live.config.tools if live else ())
    new_system = reader.files.prompt_at(new.system) if new.system else None
    named_files = (*reader.files.paths, *(live.named_files if live else ()))
    return CaseFile(tuple(reader.cases.values()), named_files, live, new_system)


def read_case_file(path: Path, resources: Resources, live_refusal: str | None, new: Replacements) -> CaseFile:
    """`live_refusal` is what to say of a file that has live tools. If it is None, the file may start them."""
    document = Document(path, has_prose=True)
    document.unwrap("cases")
    try:
        return _read(document, resources, live_refusal, new)
    except InputError as error:
        if new.tools and str(error).startswith(str(path)):
            raise InputError(f"{error} The tools are those of task.cases.tools, {new.tools.name}.") from None
        raise
