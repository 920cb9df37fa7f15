"""Read a case's rules: what it allows and forbids. The file gives the defaults, and a case's own key replaces one."""

from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import replace

from toolgauge.core.catalog import Catalog, Tools
from toolgauge.core.records import Json
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import BEYOND_A_ROUTE, CaseStep, Rules, WrittenCall, WrittenDefaults, parameters_of
from toolgauge.tasks.cases.file.steps import (
    Refuse,
    check_name,
    check_no_clash,
    check_partial_call,
    read_phrases,
    written_call,
)
from toolgauge.tasks.cases.match.patterns import as_list, matcher_of
from toolgauge.tasks.cases.match.values import SchemaAt, matches

_KEYS = ("allow", "never", "read_only", "max_allowed", "strings", "says_not")
_GROUPS: tuple[Literal["any", "read_only"], ...] = ("any", "read_only")


class RuleReader:
    """The cases of a file may have different tools, so a name in the file's own keys need fit only one of them."""

    def __init__(self, defaults: WrittenDefaults, refuse: Refuse) -> None:
        self._defaults, self._refuse = defaults, refuse
        self._of_file: dict[int, tuple[Catalog, Rules]] = {}  # holding each catalog keeps its id from being used again
        self._unknown: dict[Place, tuple[str, Tools]] = {}
        self._known: set[Place] = set()

    def _is_there(self, name: str, tools: Tools, place: Place, refuse: Refuse) -> bool:
        if refuse is not self._refuse:
            check_name(name, tools, place, refuse)
        elif name not in parameters_of(tools):
            self._unknown.setdefault(place, (name, tools))
            return False
        else:
            self._known.add(place)
        return True

    def _calls(self, key: str, listed: list[Any], tools: Tools, refuse: Refuse) -> tuple[Json, ...]:
        calls = []
        for at, each in enumerate(listed):
            if key == "allow" and each in _GROUPS and each not in parameters_of(tools):
                continue
            call = WrittenCall(each, {}) if isinstance(each, str) else written_call(each, (key, at), refuse)
            if key == "never" and call.result is not UNSET:
                refuse((key, at), "a call in `never` ends the turn, so it has no `result`. Remove that.")
            if self._is_there(call.name, tools, (key, at), refuse):
                if call.arguments:
                    check_partial_call(call, tools, (key, at), refuse)
                result = {} if call.result is UNSET else {"result": call.result}
                calls.append({"name": call.name, "arguments": call.arguments} | result)
        return tuple(calls)

    def _over(self, rules: Rules, written: WrittenDefaults, tools: Tools, refuse: Refuse) -> Rules:
        given = {key: value for key in _KEYS if (value := getattr(written, key)) is not UNSET}
        own: Json = {"max_allowed": given["max_allowed"]} if "max_allowed" in given else {}
        for key in given.keys() & {"allow", "never"}:
            own[key] = self._calls(key, as_list(given[key] or []), tools, refuse)
        if "allow" in given:
            groups = (each for each in _GROUPS if each in as_list(given["allow"]) and each not in parameters_of(tools))
            own["allow_all"] = next(groups, None)
        if "read_only" in given:
            names = enumerate(as_list(given["read_only"]))
            own["read_only"] = tuple(n for at, n in names if self._is_there(n, tools, ("read_only", at), refuse))
        if "strings" in given:
            own["exact"] = given["strings"] == "exact"
        if "says_not" in given:
            own["says_not"] = read_phrases(given["says_not"], ("says_not",), refuse)
        return replace(rules, **own) if own else rules

    def read(self, case: WrittenDefaults, catalog: Catalog, steps: tuple[CaseStep, ...], refuse: Refuse) -> Rules:
        if id(catalog) not in self._of_file:
            self._of_file[id(catalog)] = catalog, self._over(Rules(), self._defaults, catalog.tools, self._refuse)
        rules = self._over(self._of_file[id(catalog)][1], case, catalog.tools, refuse)
        if not steps:  # nothing says what is right here, but `never` still says what is wrong
            return Rules(never=rules.never, read_only=rules.read_only, exact=rules.exact) if rules.never else Rules()
        if steps[0].by_outcome:
            most = (each.max_allowed for each in (case, self._defaults) if each.max_allowed is not UNSET)
            rules = replace(rules, allow=(), allow_all=None, max_allowed=next(most, BEYOND_A_ROUTE))
            _check_passable(rules, steps, catalog.tools, refuse)
            return rules
        if rules == Rules():
            return rules
        # Such a case is there to see whether the model holds back.
        if case.allow is UNSET and not any(each.wants_calls for each in steps[0].alternatives):
            rules = replace(rules, allow=(), allow_all=None)
        if not rules.allows:
            if case.max_allowed is not UNSET:
                refuse(("max_allowed",), "this case allows no call. Give it `allow`, or remove `max_allowed`.")
            rules = replace(rules, max_allowed=Rules().max_allowed)
        if rules.allow_all == "read_only" and rules.read_only is None and catalog.marked is None:
            (self._refuse if case.allow is UNSET else refuse)(
                ("allow",), "nothing says which tools only read. List them in `read_only`, or name them in `allow`."
            )
        _check_passable(rules, steps, catalog.tools, refuse)
        return rules

    def check_names(self) -> None:
        for place, (name, tools) in self._unknown.items():
            if place not in self._known:
                check_name(name, tools, place, self._refuse)


def _check_passable(rules: Rules, steps: tuple[CaseStep, ...], tools: Tools, refuse: Refuse) -> None:
    for step in (each for own in steps for each in own.alternatives):
        check_no_clash(step.says, rules.says_not, (), refuse)
        for call in step.calls:
            schema = SchemaAt.top(parameters_of(tools)[call["name"]], exact=rules.exact, partial=True)
            forbidden = (each["arguments"] for each in rules.never if each["name"] == call["name"])
            # No value of `never` equals a matcher, of which it may rightly take some values away.
            is_known = not matcher_of(call["arguments"])
            if any(not each or (is_known and matches(each, call["arguments"], schema)) for each in forbidden):
                refuse((), f"this case expects a call to {excerpt(call['name'])} that `never` forbids. Change one.")
