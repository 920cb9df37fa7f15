"""Read a case file. Any mistake in it is refused with its line."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from msgspec import UNSET

from toolgauge.core.records import Json
from toolgauge.errors import InputError, suggest
from toolgauge.importers.catalog import CatalogError, Tools, misnamed_argument, read_catalog, read_object, read_tools
from toolgauge.importers.messages import read_messages
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.document import MAX_RECORDS, Document
from toolgauge.io.hashing import digest
from toolgauge.io.schema import Place
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.case import Case, CaseStep, WrittenCall, WrittenCase, WrittenFile, WrittenStep, parameters_of
from toolgauge.tasks.cases.patterns import as_list, matcher_of, mistakes_in
from toolgauge.tasks.cases.samples import sample_arguments

Refuse = Callable[[Place, str], NoReturn]
_ANY = {"$any": True}
MAX_CALLS = 200  # in one case
FORMAT_VERSION = 1


def _check_patterns(pattern: Any, place: Place, refuse: Refuse) -> None:
    for at, mistake in mistakes_in(pattern, place):
        refuse(at, f"{mistake}.")


def _call(written: Any, tools: Tools, place: Place, refuse: Refuse) -> tuple[Json, Json]:
    """The call as a pattern, and one that matches it."""
    try:
        call = convert(
            written.get("function", written) if isinstance(written, dict) else written, WrittenCall, "expect"
        )
        pattern = read_object(call.arguments or {}, "`arguments`")
    except ConversionError as error:
        refuse((*place, *error.place), f"{error} A call looks like {{name: TOOL, arguments: {{...}}}}.")
    except ValueError as error:
        refuse(place, f"{error}.")
    known = parameters_of(tools)
    if call.name not in known:
        refuse((*place, "name"), f"there is no tool {excerpt(call.name)}. {excerpt(suggest(call.name, known), 300)}")
    _check_patterns(pattern, (*place, "arguments"), refuse)
    if matcher_of(pattern) not in (None, "$any", "$one_of"):
        refuse(
            (*place, "arguments"), f"`arguments` is an object, so {matcher_of(pattern)} belongs on one of its values."
        )
    if slip := misnamed_argument(known[call.name], pattern):
        refuse((*place, "arguments", slip[0]), f"{call.name} has no argument {excerpt(slip[0])}. {slip[1]}.")
    sample, fault = sample_arguments(pattern, {"type": "object"} | known[call.name])
    if fault:
        fix = "Name it, with {$any: true} if any value will do" if fault.keyword == "required" else "Correct the value"
        if fault.keyword == "type" and fault.message.endswith('"string"'):
            fix = "Put it in quotes"
        where = f"{call.name}{fault.path[1:]}"
        refuse(
            (*place, "arguments", *fault.place),
            f"the expected call breaks its schema at {excerpt(where)}: {excerpt(fault.message, 160)}. {fix}.",
        )
    return {"name": call.name, "arguments": pattern}, {"name": call.name, "arguments": sample}


def _is_phrase(pattern: Any) -> bool:
    if matcher_of(pattern) == "$one_of":
        return all(map(_is_phrase, pattern["$one_of"]))
    return (
        matcher_of(pattern) == "$pattern" or is_number(pattern) or (isinstance(pattern, str) and bool(pattern.strip()))
    )


def _step(written: WrittenStep, tools: Tools, place: Place, refuse: Refuse) -> CaseStep:
    says = () if written.says is None else tuple(as_list(written.says))
    _check_patterns(written.says, (*place, "says"), refuse)
    if not all(map(_is_phrase, says)):
        refuse((*place, "says"), "`says` lists words, numbers, $one_of or $pattern.")
    expect = [] if written.expect is UNSET else written.expect
    if expect and says:
        refuse((*place, "says"), "`says` is for a reply in words. Put it in a step of its own, with `expect: []`.")
    if expect == _ANY:
        first = {"name": tools[0]["function"]["name"], "arguments": _ANY}
        return CaseStep(
            any_call=True, results=tuple(written.results or ()), sample=(_call(first, tools, place, refuse)[1],)
        )
    pairs = [_call(each, tools, (*place, "expect", at), refuse) for at, each in enumerate(as_list(expect))]
    calls, samples = tuple(call for call, _ in pairs), tuple(sample for _, sample in pairs)
    if written.results is not None and len(written.results) != len(calls):
        refuse((*place, "results"), f"`results` needs one entry for each of the {len(calls)} calls in `expect`.")
    return CaseStep(calls, False, tuple(written.results or ()), says, () if samples == calls else samples)


def read_steps(case: WrittenCase, tools: Tools, refuse: Refuse) -> tuple[CaseStep, ...]:
    has_own_step = case.expect is not UNSET or case.says is not None
    if case.steps is None:
        if not has_own_step and (case.must_pass or case.results is not None):
            refuse((), "this case needs `expect`. Write `expect: []` if no call is right.")
        return (_step(case, tools, (), refuse),) if has_own_step else ()
    if has_own_step or case.results is not None:
        refuse(("steps",), "a case with `steps` has its `expect`, `results` and `says` inside them.")
    steps = tuple(_step(each, tools, ("steps", at), refuse) for at, each in enumerate(case.steps))
    for at, step in enumerate(steps[:-1]):
        if not step.wants_calls:
            refuse(("steps", at), "a reply in words ends the case. Put what follows in another case, with `messages`.")
        if not step.results:
            refuse(("steps", at), "this step needs `results`, for the model to go on from.")
    return steps


@dataclass(frozen=True)
class CaseFile:
    cases: tuple[Case, ...]
    catalogs: tuple[Path, ...]  # the files that it names


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document, self._place = document, tuple[str | int, ...]()
        self._catalogs: dict[Path, Tools] = {}
        self._inline: dict[str, Tools] = {}
        self._cases: dict[str, Case] = {}
        self._unnamed = Counter[str]()
        self._system: str | None = None
        self._tools: Tools = ()

    def _refuse(self, place: Place, problem: str) -> NoReturn:
        self._document.refuse((*self._place, *place), problem)

    def _earlier(self, name: object, key: str) -> Case:
        if str(name) not in self._cases:
            self._refuse((key,), f"no earlier case has the id {excerpt(str(name))}. Restore it, or write this one out.")
        return self._cases[str(name)]

    def _read_tools(self, written: Any) -> Tools:
        if isinstance(written, dict) and "same_as" in written:
            return self._earlier(written["same_as"], "tools").tools
        if isinstance(written, str) and not written.lstrip().startswith("["):
            path = self._document.path.parent / written
            if not path.is_file():
                self._refuse(("tools",), f"{path} is not a file. A catalog's path starts from the case file's folder.")
            return self._catalogs.get(path) or self._catalogs.setdefault(path, read_catalog(path))
        try:  # equal catalogs become one object, which is checked, hashed and stored once
            return self._inline.get(key := digest(written)) or self._inline.setdefault(key, read_tools(written))
        except CatalogError as error:
            self._refuse(("tools", *error.place), f"{error}.")

    def _messages(self, written: WrittenCase, earlier: tuple[Json, ...]) -> list[Json]:
        if (written.user is None) == (written.messages is None):
            self._refuse((), "a case needs either `user` or `messages`.")
        if written.messages is None:
            if not str(written.user).strip():
                self._refuse(("user",), "`user` is empty. Write the request.")
            return [*earlier, {"role": "user", "content": str(written.user)}]
        try:
            messages = [*earlier, *read_messages(written.messages, len(earlier), answered=True)]
        except ValueError as error:
            self._refuse(("messages",), f"{error}.")
        if all(each["role"] != "user" for each in messages) or messages[-1]["role"] not in ("user", "tool"):
            self._refuse(
                ("messages",), "`messages` must have a user's message, and end with one or with a tool's result."
            )
        return messages

    def _system_of(self, written: WrittenCase, earlier: Case | None) -> str | None:
        if isinstance(written.system, dict):
            return self._earlier(written.system.get("same_as"), "system").system
        return written.system if written.system is not UNSET else earlier.system if earlier else self._system

    def _name(self, written: WrittenCase, messages: list[Json]) -> str:
        if written.id is not None:
            if str(written.id) in self._cases:
                self._refuse(("id",), f"an earlier case has the id {excerpt(str(written.id))}. Give each its own.")
            return str(written.id)
        self._unnamed[asked := digest(messages)] += 1
        return asked if self._unnamed[asked] == 1 else f"{asked}-{self._unnamed[asked]}"

    def _case(self, values: Any) -> Case:
        try:
            written = convert(values, WrittenCase, "case")
        except ConversionError as error:
            self._refuse(error.place, str(error).replace("Unknown setting case.", "a case has no key "))
        earlier = None if written.after is None else self._earlier(written.after, "after")
        system, messages = (
            self._system_of(written, earlier),
            self._messages(written, earlier.messages if earlier else ()),
        )
        while messages[0]["role"] == "system":
            system = messages.pop(0)["content"]
        tools = (
            self._read_tools(written.tools) if written.tools is not None else earlier.tools if earlier else self._tools
        )
        if not tools:
            self._refuse((), "this case has no tools. Give it, or the file, `tools`: a catalog's path or a list.")
        steps = read_steps(written, tools, self._refuse)
        if sum(len(step.calls) + step.any_call for step in steps) > MAX_CALLS:
            self._refuse((), f"this case is over the limit of {MAX_CALLS} calls. Split it.")
        # Cases with the same messages are not independent, whatever their ids.
        usual_cluster = earlier.cluster if earlier else digest(messages)
        return Case(
            name=self._name(written, messages),
            cluster=usual_cluster if written.cluster in (None, "") else str(written.cluster),
            tags=tuple(map(str, as_list(written.tags))),
            must_pass=written.must_pass,
            system=system or None,
            tools=tools,
            messages=tuple(messages),
            steps=steps,
        )

    def _listed(self) -> tuple[Place, list[Any]]:
        values = self._document.values
        if isinstance(values, list | None):
            return (), values or []
        try:
            top = convert(values, WrittenFile, "file")
        except ConversionError as error:
            self._refuse(error.place, str(error).replace("Unknown setting file.", "a case file has no key "))
        if top.format_version > FORMAT_VERSION:
            self._refuse(
                ("format_version",), f"this toolgauge reads case files up to version {FORMAT_VERSION}. Upgrade it."
            )
        self._system, self._tools = top.system, () if top.tools is None else self._read_tools(top.tools)
        return ("cases",), top.cases

    def read(self) -> CaseFile:
        place, listed = self._listed()
        if not 0 < len(listed) <= MAX_RECORDS:
            raise InputError(f"{self._document.path} must hold from 1 to {MAX_RECORDS:,} cases.")
        for at, values in enumerate(listed):
            self._place = (*place, at)
            case = self._case(values)
            self._cases[case.name] = case
        return CaseFile(tuple(self._cases.values()), tuple(self._catalogs))


def read_case_file(path: Path) -> CaseFile:
    document = Document(path, has_prose=True)
    document.unwrap("cases")
    return _Reader(document).read()
