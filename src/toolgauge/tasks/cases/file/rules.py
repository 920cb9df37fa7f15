"""Read a case's rules: what it allows and forbids.

A case's own `never` and `says_not` add to the file's. Any other key of a case replaces the file's.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from toolgauge.core.catalog import ToolCatalog, Tools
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


class CaseRules(NamedTuple):
    rules: Rules
    in_identity: Rules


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
        rules = replace(rules, exact=written.strings == "exact", folded=written.strings == "folded")
    if written.tool_choice is not UNSET:
        rules = replace(rules, must_call=written.tool_choice == "required")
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
        if rules.must_call and not (isinstance(expectation, Alternative) and expectation.wants_calls):
            refuse((), "this case needs a reply in words, which `tool_choice: required` rules out. Change one.")
        for call in expectation.calls:
            parameters = schemas_by_name(tools)[call.name]
            schema = ValueSchema.of_tool(parameters, strings=rules.strings_in_never, only_named=True)
            for forbidden in rules.never:
                if forbidden.name == call.name and _forbids_every_match(forbidden, call.arguments, schema):
                    refuse((), f"this case expects a call to {excerpt(call.name)} that `never` forbids. Change one.")


def _in_identity(own: Rules) -> Rules:
    """Stored runs pair by ids that cover neither `strings: folded`, nor the file's rules beside a case's own."""
    return replace(own, folded=False)


class RuleReader:
    """Reads the rules of each case of one file. `refuse` takes a place in the case, and `refuse_file` one in the file.

    The cases may have different tools. So a tool that the file's own rules name need exist in only one of them, and
    `check_every_tool_was_found` must be called after the last.
    """

    def __init__(self, defaults: WrittenDefaults, refuse_file: Refuse) -> None:
        self._defaults = defaults
        self._refuse_file = refuse_file
        # By the id of a catalog. Holding the catalog keeps that id from being used again.
        self._file_rules: dict[int, tuple[ToolCatalog, Rules]] = {}
        self._not_found: dict[Place, tuple[str, Tools]] = {}
        self._found: set[Place] = set()

    def _rules_of_file(self, catalog: ToolCatalog) -> Rules:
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

    def _as_written(self, case: WrittenDefaults, catalog: ToolCatalog, refuse: Refuse) -> Rules:
        def must_have_tool(name: str, place: Place) -> bool:
            check_tool_exists(name, catalog.tools, place, refuse)
            return True

        return _overridden(self._rules_of_file(catalog), case, catalog.tools, must_have_tool, refuse)

    def _with_the_files(self, own: Rules, catalog: ToolCatalog) -> Rules:
        """Add what the file forbids, where the case's own key stands in its place."""
        of_file = self._rules_of_file(catalog)
        never = (*own.never, *(call for call in of_file.never if call not in own.never))
        says_not = (*own.says_not, *(phrase for phrase in of_file.says_not if phrase not in own.says_not))
        return replace(own, never=never, says_not=says_not)

    def for_routes(
        self, case: WrittenDefaults, catalog: ToolCatalog, routes: Sequence[Route], refuse: Refuse
    ) -> CaseRules:
        """A route allows any call anyway, and `max_allowed` counts the calls beyond it."""
        own = replace(self._as_written(case, catalog, refuse), allow=(), allow_all=None)
        if case.max_allowed is UNSET and self._defaults.max_allowed is UNSET:
            own = replace(own, max_allowed=DEFAULT_MAX_BEYOND_A_ROUTE)
        rules = self._with_the_files(own, catalog)
        _check_can_pass(rules, routes, catalog.tools, refuse)
        return CaseRules(rules, _in_identity(own))

    def _without_an_expectation(self, own: Rules, catalog: ToolCatalog) -> CaseRules:
        """Nothing says what is right in such a case, but `never` and `says_not` still say what is wrong."""
        rules = replace(self._with_the_files(own, catalog), allow=(), allow_all=None)
        in_identity = Rules(never=own.never, read_only=own.read_only, exact=own.exact) if own.never else _NO_RULES
        return CaseRules(rules, replace(in_identity, must_call=own.must_call))

    def for_steps(
        self, case: WrittenDefaults, catalog: ToolCatalog, turns: tuple[Steps, ...], refuse: Refuse
    ) -> CaseRules:
        own = self._as_written(case, catalog, refuse)
        if turns == NO_EXPECTATION:
            return self._without_an_expectation(own, catalog)
        # A case that begins in words is there to see whether the model holds back, so the file's `allow` skips it.
        if case.allow is UNSET and own.allows_calls and policy_of(turns[0]) == "unnecessary":
            own = replace(own, allow=(), allow_all=None)
        if not own.allows_calls and _in_identity(own) != _NO_RULES:
            if case.max_allowed is not UNSET:
                refuse(("max_allowed",), "this case allows no call. Give it `allow`, or remove `max_allowed`.")
            own = replace(own, max_allowed=DEFAULT_MAX_ALLOWED)  # it has no effect, and so must not change the id
        if own.allow_all == "read_only" and own.read_only is None and catalog.marked is None:
            refuse_where_written = self._refuse_file if case.allow is UNSET else refuse
            problem = "nothing says which tools only read. List them in `read_only`, or name them in `allow`."
            refuse_where_written(("allow",), problem)
        rules = self._with_the_files(own, catalog)
        if rules != _NO_RULES:
            _check_can_pass(rules, alternatives_in(*turns), catalog.tools, refuse)
        return CaseRules(rules, _in_identity(own))

    def check_every_tool_was_found(self, live_tools: Container[str]) -> None:
        """A live tool exists even if no case offers it."""
        for place, (name, tools) in self._not_found.items():
            if place not in self._found and name not in live_tools:
                check_tool_exists(name, tools, place, self._refuse_file)
