"""Read a whole case file: its top-level fields first, and then each case in turn."""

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
from toolgauge.tasks.cases.file.errors import ErrorCollector
from toolgauge.tasks.cases.file.live import LiveFile, read_live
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
    """A case file that has been read and checked."""

    cases: tuple[Case, ...]
    named_files: tuple[Path, ...]  # its catalogs and system prompts, and what its live tools are made from
    live: LiveFile | None
    new_system: str | None  # the text of task.cases.system


class Replacements(NamedTuple):
    """The files that task.cases.system and task.cases.tools name, to try in place of the case file's own."""

    system: Path | None = None
    tools: Path | None = None


def _read_top_level(document: Document) -> tuple[WrittenFile, Place]:
    """Return the file's top-level fields, and the place of its cases. A file may be just a list of cases."""
    values = document.values
    if isinstance(values, list | None):
        return WrittenFile(cases=values or []), ()
    match values:
        case {"live": {"workspace": str()} as live}:
            values = with_texts(values, with_shown_path)
            values["live"]["env"] = live.get("env", {})  # the tools themselves need the real path
    try:
        top_level = convert(values, WrittenFile, "file")
    except ConversionError as error:
        document.refuse(error.place, str(error).replace("Unknown setting file.", "a case file has no field "))
    if top_level.format_version > FORMAT_VERSION:
        problem = f"this toolgauge reads case files up to version {FORMAT_VERSION}. Upgrade it."
        document.refuse(("format_version",), problem)
    return top_level, ("cases",)


def _cluster_of(written: WrittenCase, continued: Case | None, messages: list[Json]) -> str:
    """Return the cluster that the case names, or else derive one.

    Cases that have the same messages, or continue one another, are not independent and so get the same cluster.
    """
    if written.cluster not in (None, ""):
        return str(written.cluster)
    if continued:
        return continued.cluster
    return digest(messages)


class _CaseReader:
    """Reads the cases in order, since a case may take its prompt, its tools or its messages from an earlier one."""

    def __init__(
        self, document: Document, top_level: WrittenFile, live: LiveFile | None, replacements: Replacements
    ) -> None:
        self._document = document
        self._live = live
        self._place: Place = ()  # of the case that is being read, and empty while the top level is
        self._catalog_of_case: dict[str, ToolCatalog] = {}
        self._unnamed: Counter[str] = Counter()  # how many cases without an id have had each hash
        self.cases: dict[str, Case] = {}
        has_workspace = live is not None and live.config.workspace is not None
        self.files = NamedFiles(document.path.parent, self._refuse, has_workspace=has_workspace)
        self.rules = RuleReader(top_level, document.refuse)

        self._default_system = None if top_level.system is UNSET else self._read_system(top_level.system)
        self._default_catalog = live.catalog if live else NO_TOOLS
        if top_level.tools is not None:
            self._default_catalog = self._read_tools(top_level.tools)
        self._new_catalog: ToolCatalog | None = None
        if replacements.tools:
            self._new_catalog = self._offered(self.files.catalog_at(replacements.tools))

    def _refuse(self, place: Place, problem: str) -> NoReturn:
        self._document.refuse((*self._place, *place), problem)

    def _earlier_case(self, name: object, field: str) -> Case:
        """Return the earlier case with this id, which `field` refers to. An unknown id is refused."""
        if str(name) not in self.cases:
            problem = f"no earlier case has the id {excerpt(str(name))}. Correct the id, or write this case in full."
            self._refuse((field,), problem)
        return self.cases[str(name)]

    def _offered(self, catalog: ToolCatalog) -> ToolCatalog:
        """Return the catalog as it is offered. With live tools, it must name only tools that the servers have."""
        if self._live is None:
            return catalog
        return self._live.narrowed_to(catalog, self._refuse)

    def _read_tools(self, written: Any) -> ToolCatalog:
        if isinstance(written, dict) and "same_as" in written:
            earlier = self._earlier_case(written["same_as"], "tools")
            return self._catalog_of_case[earlier.name]
        return self._offered(self.files.catalog(written))

    def _read_system(self, written: str | Json | None) -> str | None:
        if isinstance(written, dict) and "same_as" in written:
            return self._earlier_case(written["same_as"], "system").system
        return self.files.prompt(written)

    def _own_messages(self, written: WrittenCase, earlier_count: int) -> list[Json]:
        """Read the messages that the case itself gives: `user`, the first `user` in `steps`, or `messages`."""
        user_of_first_step = written.steps[0].user if written.steps else None
        given = [value for value in (written.user, user_of_first_step, written.messages) if value is not None]
        if len(given) != 1:
            self._refuse((), "a case needs either `user` or `messages`, and only one of them.")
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
        """Return all messages before the model's first reply, with those of the case that it continues."""
        earlier = continued.messages if continued else ()
        own_messages = self._own_messages(written, len(earlier))
        own_roles = [message["role"] for message in own_messages if message["role"] != "system"]
        begins_with_a_request = own_roles[:1] == ["user"]
        if earlier and begins_with_a_request:
            self._refuse(
                ("after",),
                "the earlier case's reply would be missing before this request. "
                "Add the request to that case's `steps`, with `user`, or give `messages` that begin with the reply.",
            )
        messages = [*earlier, *own_messages]
        roles = [message["role"] for message in messages]
        if "user" not in roles or roles[-1] not in ("user", "tool"):
            problem = "`messages` must have a user's message, and end with one or with a tool's result."
            self._refuse(("messages",), problem)
        return messages

    def _system_and_messages(self, written: WrittenCase, continued: Case | None) -> tuple[str | None, list[Json]]:
        """Return the case's system prompt and its other messages.

        System messages at the start of `messages` replace any other system prompt.
        """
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
        """Return the case's catalog: its own, or that of the case which it continues, or the file's."""
        if written.tools is not None:
            return self._read_tools(written.tools)
        if continued:
            return self._catalog_of_case[continued.name]
        return self._default_catalog

    def _catalog_to_offer(self, catalog: ToolCatalog) -> ToolCatalog:
        """Return the catalog of `task.cases.tools` if that is set, and otherwise the case's own.

        One new catalog can replace those of the cases only if they all have the same tools.
        """
        if self._new_catalog is None:
            if not catalog.tools:
                self._refuse((), "this case has no tools. Give it, or the file, `tools`: a catalog's path or a list.")
            return catalog
        first_catalog = next(iter(self._catalog_of_case.values()), catalog)
        if catalog.tools != first_catalog.tools:
            self._refuse(
                ("tools",),
                "this case has other tools than the first case, so one catalog cannot replace both. "
                "Edit the tools in the case file instead.",
            )
        return self._new_catalog

    def _name(self, written: WrittenCase, messages: list[Json], follow_ups: tuple[str, ...]) -> str:
        """Return the case's id, or else a hash of its messages, numbered if an earlier case has the same."""
        if written.id is not None:
            if str(written.id) in self.cases:
                self._refuse(("id",), f"an earlier case has the id {excerpt(str(written.id))}. Give each case its own.")
            return str(written.id)
        name = digest(messages, *follow_ups)
        self._unnamed[name] += 1
        count = self._unnamed[name]
        return name if count == 1 else f"{name}-{count}"

    def _route_case(self, written: WrittenCase, catalog: ToolCatalog, common_fields: Json) -> RouteCase:
        """Read a case that has routes. `common_fields` are the fields that any case has."""
        if self._live is None:
            self._refuse((), "a `route` needs live tools, and the file has no `live`. Add it, or write `expect`.")
        routes, follow_ups, places = read_routes(written, catalog.tools, self._live, self._refuse)
        name = self._name(written, list(common_fields["messages"]), follow_ups)
        rules, in_identity = self.rules.for_routes(written, catalog, routes, self._refuse)
        case = RouteCase(
            name=name, follow_ups=follow_ups, rules=rules, rules_in_identity=in_identity, routes=routes, **common_fields
        )
        check_request_lacks_the_answer(case, self._live.config, self._refuse)
        self._live.turn_places[name] = [(*self._place, *place) for place in places]
        return case

    def _steps_case(self, written: WrittenCase, catalog: ToolCatalog, common_fields: Json) -> StepsCase:
        """Read a case that lists its expected steps, or that expects nothing."""
        turns, follow_ups = read_steps(written, catalog.tools, self._refuse, is_live=self._live is not None)
        name = self._name(written, list(common_fields["messages"]), follow_ups)
        rules, in_identity = self.rules.for_steps(written, catalog, turns, self._refuse)
        return StepsCase(
            name=name, follow_ups=follow_ups, rules=rules, rules_in_identity=in_identity, turns=turns, **common_fields
        )

    def add_case(self, values: Any, place: Place) -> None:
        """Read the case that stands at this place in the file, and add it to `cases`."""
        self._place = place
        try:
            written = convert(values, WrittenCase, "case")
        except ConversionError as error:
            self._refuse(error.place, str(error).replace("Unknown setting case.", "a case has no field "))
        continued = None if written.after is None else self._earlier_case(written.after, "after")
        system, messages = self._system_and_messages(written, continued)
        own_catalog = self._catalog(written, continued)
        catalog = self._catalog_to_offer(own_catalog)
        if self._live and written.read_only is not UNSET:
            self._refuse(
                ("read_only",), "with live tools, `read_only` decides what may run. Move it to the top of the file."
            )
        common_fields = {
            "has_id": written.id is not None,
            "cluster": _cluster_of(written, continued, messages),
            "tags": tuple(map(str, as_list(written.tags))),
            "must_pass": written.must_pass,
            "system": system,
            "tools": catalog.tools,
            "marked_read_only": catalog.marked,
            "messages": tuple(messages),
        }
        case: Case
        if written.has_route():
            case = self._route_case(written, catalog, common_fields)
        else:
            case = self._steps_case(written, catalog, common_fields)
        self.cases[case.name] = case
        self._catalog_of_case[case.name] = own_catalog


def _names_the_tool(top_level: WrittenFile, tool: str) -> bool:
    """Whether the file has this name anywhere but in `live`, `read_only` and a `check`."""
    parts = walk([top_level.cases, top_level.system, top_level.allow, top_level.never])
    return any(isinstance(text, str) and tool in text and "check" not in place for place, text in parts)


def _read(document: Document, resources: Resources, live_refusal: str | None, replacements: Replacements) -> CaseFile:
    top_level, place_of_cases = _read_top_level(document)
    live = None
    if top_level.live is not None:
        if live_refusal:
            document.refuse(("live",), live_refusal)
        read_only = [] if top_level.read_only is UNSET else as_list(top_level.read_only)
        is_named = partial(_names_the_tool, top_level)
        live = read_live(top_level.live, read_only, is_named, document.path.parent, pool_of(resources), document.refuse)
    reader = _CaseReader(document, top_level, live, replacements)
    if not 0 < len(top_level.cases) <= MAX_RECORDS:
        raise InputError(f"{document.path} must hold from 1 to {MAX_RECORDS:,} cases.")
    with ErrorCollector() as errors:
        for position, values in enumerate(top_level.cases):
            with errors.collect():
                reader.add_case(values, (*place_of_cases, position))
    reader.rules.check_every_tool_was_found(live.config.tools if live else ())
    new_system = reader.files.prompt_at(replacements.system) if replacements.system else None
    named_files = reader.files.paths
    if live:
        named_files += live.named_files
    return CaseFile(tuple(reader.cases.values()), tuple(named_files), live, new_system)


def read_case_file(path: Path, resources: Resources, live_refusal: str | None, replacements: Replacements) -> CaseFile:
    """Read and check a case file, and start its live tools once to list them. Raises InputError if it is bad.

    `live_refusal` is the error message for a file that has live tools. If it is None, the file may start them.
    """
    document = Document(path, has_prose=True)
    document.unwrap("cases")
    try:
        return _read(document, resources, live_refusal, replacements)
    except InputError as error:
        if replacements.tools and str(error).startswith(str(path)):
            raise InputError(f"{error} The tools are those of task.cases.tools, {replacements.tools.name}.") from None
        raise
