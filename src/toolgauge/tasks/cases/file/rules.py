"""Read a case's rules: what it allows and forbids. The file gives the defaults, and a case's own key replaces one."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import replace

from toolgauge.core.catalog import Catalog, Tools
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import (
    DEFAULT_MAX_ALLOWED,
    DEFAULT_MAX_BEYOND_A_ROUTE,
    NO_EXPECTATION,
    Alternative,
    CallPattern,
    Route,
    Rules,
    Steps,
    alternatives_in,
    policy_of,
    schemas_by_name,
)
from toolgauge.tasks.cases.file.calls import check_call_of_a_rule, check_tool_exists, read_call
from toolgauge.tasks.cases.file.phrases import check_no_contradiction, read_phrases
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenDefaults
from toolgauge.tasks.cases.match.patterns import as_list, matcher_of
from toolgauge.tasks.cases.match.schema import ValueSchema
from toolgauge.tasks.cases.match.values import matches

_GROUPS: tuple[Literal["any", "read_only"], ...] = ("any", "read_only")  # the words that `allow` takes beside calls
_NO_RULES = Rules()
HasTool = Callable[[str, Place], bool]  # whether a rule about this tool applies. It may refuse an unknown one


def _is_a_group(written: Any, tools: Tools) -> bool:
    return written in _GROUPS and written not in schemas_by_name(tools)


def _read_calls(
    key: Literal["allow", "never"], listed: list[Any], tools: Tools, has_tool: HasTool, refuse: Refuse
) -> tuple[CallPattern, ...]:
    """Each entry is a call, or just a tool's name."""
    calls = []
    for position, written in enumerate(listed):
        place = (key, position)
        if key == "allow" and _is_a_group(written, tools):
            continue
        call = CallPattern(written, {}) if isinstance(written, str) else read_call(written, key, place, refuse)
        if key == "never" and call.result is not UNSET:
            refuse(place, "a call in `never` ends the turn, so it has no `result`. Remove that.")
        if has_tool(call.name, place):
            if call.arguments:
                check_call_of_a_rule(call, tools, place, refuse)
            calls.append(call)
    return tuple(calls)


def _overridden(rules: Rules, written: WrittenDefaults, tools: Tools, has_tool: HasTool, refuse: Refuse) -> Rules:
    """These rules, with each key that is written in place of theirs."""
    if written.allow is not UNSET:
        listed = as_list(written.allow or [])
        group = next((word for word in _GROUPS if word in listed and _is_a_group(word, tools)), None)
        rules = replace(rules, allow=_read_calls("allow", listed, tools, has_tool, refuse), allow_all=group)
    if written.never is not UNSET:
        rules = replace(rules, never=_read_calls("never", as_list(written.never or []), tools, has_tool, refuse))
    if written.read_only is not UNSET:
        names = enumerate(as_list(written.read_only))
        rules = replace(rules, read_only=tuple(name for at, name in names if has_tool(name, ("read_only", at))))
    if written.max_allowed is not UNSET:
        rules = replace(rules, max_allowed=written.max_allowed)
    if written.strings is not UNSET:
        rules = replace(rules, exact=written.strings == "exact")
    if written.says_not is not UNSET:
        rules = replace(rules, says_not=read_phrases(written.says_not, ("says_not",), refuse))
    return rules


def _forbids_every_match(forbidden: CallPattern, expected_arguments: Any, schema: ValueSchema) -> bool:
    """`never` may rightly take some values away from a matcher, so a matcher counts as no value of it."""
    if not forbidden.arguments:
        return True
    return not matcher_of(expected_arguments) and matches(forbidden.arguments, expected_arguments, schema)


def _check_can_pass(rules: Rules, expectations: Iterable[Alternative | Route], tools: Tools, refuse: Refuse) -> None:
    """Refuse rules that contradict what the case expects."""
    for expectation in expectations:
        check_no_contradiction(expectation.says, rules.says_not, (), refuse)
        for call in expectation.calls:
            schema = ValueSchema.of_tool(schemas_by_name(tools)[call.name], exact=rules.exact, only_named=True)
            for forbidden in rules.never:
                if forbidden.name == call.name and _forbids_every_match(forbidden, call.arguments, schema):
                    refuse((), f"this case expects a call to {excerpt(call.name)} that `never` forbids. Change one.")


class RuleReader:
    """Reads the rules of each case of one file. `refuse` takes a place in the case, and `refuse_file` one in the file.

    The cases may have different tools. So a tool that the file's own rules name need exist in only one of them, and
    `check_every_tool_was_found` must be called after the last.
    """

    def __init__(self, defaults: WrittenDefaults, refuse_file: Refuse) -> None:
        self._defaults = defaults
        self._refuse_file = refuse_file
        # By the id of a catalog. Holding the catalog keeps that id from being used again.
        self._file_rules: dict[int, tuple[Catalog, Rules]] = {}
        self._not_found: dict[Place, tuple[str, Tools]] = {}
        self._found: set[Place] = set()

    def _rules_of_file(self, catalog: Catalog) -> Rules:
        """The file's rules, without those about tools that this catalog lacks."""

        def has_tool(name: str, place: Place) -> bool:
            if name in schemas_by_name(catalog.tools):
                self._found.add(place)
                return True
            self._not_found.setdefault(place, (name, catalog.tools))
            return False

        if id(catalog) not in self._file_rules:
            rules = _overridden(_NO_RULES, self._defaults, catalog.tools, has_tool, self._refuse_file)
            self._file_rules[id(catalog)] = catalog, rules
        return self._file_rules[id(catalog)][1]

    def _as_written(self, case: WrittenDefaults, catalog: Catalog, refuse: Refuse) -> Rules:
        def must_have_tool(name: str, place: Place) -> bool:
            check_tool_exists(name, catalog.tools, place, refuse)
            return True

        return _overridden(self._rules_of_file(catalog), case, catalog.tools, must_have_tool, refuse)

    def for_routes(self, case: WrittenDefaults, catalog: Catalog, routes: Sequence[Route], refuse: Refuse) -> Rules:
        """A route allows any call anyway, and `max_allowed` counts the calls beyond it."""
        rules = replace(self._as_written(case, catalog, refuse), allow=(), allow_all=None)
        if case.max_allowed is UNSET and self._defaults.max_allowed is UNSET:
            rules = replace(rules, max_allowed=DEFAULT_MAX_BEYOND_A_ROUTE)
        _check_can_pass(rules, routes, catalog.tools, refuse)
        return rules

    def for_steps(self, case: WrittenDefaults, catalog: Catalog, turns: tuple[Steps, ...], refuse: Refuse) -> Rules:
        rules = self._as_written(case, catalog, refuse)
        if turns == NO_EXPECTATION:  # nothing says what is right here, but `never` still says what is wrong
            return Rules(never=rules.never, read_only=rules.read_only, exact=rules.exact) if rules.never else _NO_RULES
        if rules == _NO_RULES:
            return rules
        # A case that begins in words is there to see whether the model holds back, so the file's `allow` skips it.
        if case.allow is UNSET and policy_of(turns[0]) == "unnecessary":
            rules = replace(rules, allow=(), allow_all=None)
        if not rules.allows_calls:
            if case.max_allowed is not UNSET:
                refuse(("max_allowed",), "this case allows no call. Give it `allow`, or remove `max_allowed`.")
            rules = replace(rules, max_allowed=DEFAULT_MAX_ALLOWED)  # it has no effect, and so must not change the id
        if rules.allow_all == "read_only" and rules.read_only is None and catalog.marked is None:
            refuse_where_written = self._refuse_file if case.allow is UNSET else refuse
            problem = "nothing says which tools only read. List them in `read_only`, or name them in `allow`."
            refuse_where_written(("allow",), problem)
        _check_can_pass(rules, alternatives_in(*turns), catalog.tools, refuse)
        return rules

    def check_every_tool_was_found(self) -> None:
        for place, (name, tools) in self._not_found.items():
            if place not in self._found:
                check_tool_exists(name, tools, place, self._refuse_file)
