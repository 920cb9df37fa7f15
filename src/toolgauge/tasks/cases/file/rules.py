"""Read a case's rules: what it allows and forbids.

A case's own `never` and `says_not` add to the file's. Any other field of a case replaces the file's.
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
    """A case's rules, and the part of them that goes into its id."""

    rules: Rules
    in_identity: Rules


def _is_a_group(written: Any, tools: Tools) -> bool:
    """Whether an entry of `allow` is the word `any` or `read_only`, and not the name of a tool."""
    return written in _GROUPS and written not in schemas_by_name(tools)


def _allowed_group(entries: list[Any], tools: Tools) -> Literal["any", "read_only"] | None:
    """Return the widest group of tools that `allow` names, or None if it names none."""
    for group in _GROUPS:
        if group in entries and _is_a_group(group, tools):
            return group
    return None


def _read_calls(
    field: Literal["allow", "never"], entries: list[Any], tools: Tools, has_tool: HasTool, refuse: Refuse
) -> tuple[CallPattern, ...]:
    """Read the calls under `allow` or `never`. Each entry is a call, or just a tool's name."""
    calls = []
    for position, written in enumerate(entries):
        place = (field, position)
        if field == "allow" and _is_a_group(written, tools):
            continue
        call = CallPattern(written, {}) if isinstance(written, str) else read_call(written, field, place, refuse)
        if field == "never" and call.result is not UNSET:
            refuse(place, "a call in `never` ends the turn, so it has no `result`. Remove that.")
        if has_tool(call.name, place):
            if call.arguments:
                check_call_of_a_rule(call, tools, place, refuse)
            calls.append(call)
    return tuple(calls)


def _overridden(rules: Rules, written: WrittenDefaults, tools: Tools, has_tool: HasTool, refuse: Refuse) -> Rules:
    """Return these rules, with each field that a file or a case has written in place of theirs."""
    if written.allow is not UNSET:
        entries = as_list(written.allow or [])
        allow = _read_calls("allow", entries, tools, has_tool, refuse)
        rules = replace(rules, allow=allow, allow_all=_allowed_group(entries, tools))
    if written.never is not UNSET:
        rules = replace(rules, never=_read_calls("never", as_list(written.never or []), tools, has_tool, refuse))
    if written.read_only is not UNSET:
        names = as_list(written.read_only)
        read_only = tuple(name for position, name in enumerate(names) if has_tool(name, ("read_only", position)))
        rules = replace(rules, read_only=read_only)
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
    """Whether an entry of `never` forbids every call that has the expected arguments.

    `never` may rightly take some values away from a matcher, so a matcher does not count as a forbidden value.
    """
    if not forbidden.arguments:
        return True
    return not matcher_of(expected_arguments) and matches(forbidden.arguments, expected_arguments, schema)


def _check_can_pass(rules: Rules, expectations: Iterable[Alternative | Route], tools: Tools, refuse: Refuse) -> None:
    """Refuse rules that contradict what the case expects."""
    for expectation in expectations:
        check_no_contradiction(expectation.says, rules.says_not, (), refuse)
        needs_words = isinstance(expectation, Route) or not expectation.wants_calls
        if rules.must_call and needs_words:
            refuse((), "this case needs a reply in words, which `tool_choice: required` rules out. Change one.")
        for call in expectation.calls:
            parameters = schemas_by_name(tools)[call.name]
            schema = ValueSchema.of_tool(parameters, strings=rules.strings_in_never, only_named=True)
            for forbidden in rules.never:
                if forbidden.name == call.name and _forbids_every_match(forbidden, call.arguments, schema):
                    refuse((), f"this case expects a call to {excerpt(call.name)} that `never` forbids. Change one.")


def _in_identity(case_rules: Rules) -> Rules:
    """Return the part of a case's rules that goes into its id.

    Stored runs pair by ids that cover neither `strings: folded`, nor the file's `never` and `says_not` where a case has
    its own.
    """
    return replace(case_rules, folded=False)


class RuleReader:
    """Reads the rules of each case of one file.

    `refuse` takes a place in the case, and `refuse_file` a place in the file.

    The cases may have different tools. So a tool that the file's own rules name need exist in only one case, and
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
        _, rules = self._file_rules[id(catalog)]
        return rules

    def _as_written(self, case: WrittenDefaults, catalog: ToolCatalog, refuse: Refuse) -> Rules:
        """Return the file's rules, with each field that the case has written in place of the file's."""

        def must_have_tool(name: str, place: Place) -> bool:
            check_tool_exists(name, catalog.tools, place, refuse)
            return True

        return _overridden(self._rules_of_file(catalog), case, catalog.tools, must_have_tool, refuse)

    def _with_file_bans(self, case_rules: Rules, catalog: ToolCatalog) -> Rules:
        """Add the file's `never` and `says_not` back, where the case's own have replaced them."""
        file_rules = self._rules_of_file(catalog)
        more_calls = [call for call in file_rules.never if call not in case_rules.never]
        more_phrases = [phrase for phrase in file_rules.says_not if phrase not in case_rules.says_not]
        return replace(
            case_rules, never=(*case_rules.never, *more_calls), says_not=(*case_rules.says_not, *more_phrases)
        )

    def for_routes(
        self, case: WrittenDefaults, catalog: ToolCatalog, routes: Sequence[Route], refuse: Refuse
    ) -> CaseRules:
        """Read and check the rules of a case that has routes.

        `allow` is dropped, since a route allows any call anyway. `max_allowed` counts the calls beyond the route's.
        """
        case_rules = replace(self._as_written(case, catalog, refuse), allow=(), allow_all=None)
        if case.max_allowed is UNSET and self._defaults.max_allowed is UNSET:
            case_rules = replace(case_rules, max_allowed=DEFAULT_MAX_BEYOND_A_ROUTE)
        rules = self._with_file_bans(case_rules, catalog)
        _check_can_pass(rules, routes, catalog.tools, refuse)
        return CaseRules(rules, _in_identity(case_rules))

    def _without_an_expectation(self, case_rules: Rules, catalog: ToolCatalog) -> CaseRules:
        """Return the rules of a case that expects nothing.

        Nothing says what is right in such a case, but `never` and `says_not` still say what is wrong.
        """
        rules = replace(self._with_file_bans(case_rules, catalog), allow=(), allow_all=None)
        in_identity = Rules(must_call=case_rules.must_call)
        if case_rules.never:
            in_identity = replace(
                in_identity, never=case_rules.never, read_only=case_rules.read_only, exact=case_rules.exact
            )
        return CaseRules(rules, in_identity)

    def for_steps(
        self, case: WrittenDefaults, catalog: ToolCatalog, turns: tuple[Steps, ...], refuse: Refuse
    ) -> CaseRules:
        """Read and check the rules of a case that lists its expected steps, or that expects nothing."""
        case_rules = self._as_written(case, catalog, refuse)
        if turns == NO_EXPECTATION:
            return self._without_an_expectation(case_rules, catalog)
        # A case that begins in words is there to see whether the model holds back, so the file's `allow` skips it.
        if case.allow is UNSET and case_rules.allows_calls and policy_of(turns[0]) == "unnecessary":
            case_rules = replace(case_rules, allow=(), allow_all=None)
        if not case_rules.allows_calls and _in_identity(case_rules) != _NO_RULES:
            if case.max_allowed is not UNSET:
                refuse(("max_allowed",), "this case allows no call. Give it `allow`, or remove `max_allowed`.")
            # The file's `max_allowed` has no effect here, and so must not change the id.
            case_rules = replace(case_rules, max_allowed=DEFAULT_MAX_ALLOWED)
        if case_rules.allow_all == "read_only" and case_rules.read_only is None and catalog.marked is None:
            refuse_where_written = self._refuse_file if case.allow is UNSET else refuse
            problem = "nothing says which tools only read. List them in `read_only`, or name them in `allow`."
            refuse_where_written(("allow",), problem)
        rules = self._with_file_bans(case_rules, catalog)
        if rules != _NO_RULES:
            _check_can_pass(rules, alternatives_in(*turns), catalog.tools, refuse)
        return CaseRules(rules, _in_identity(case_rules))

    def check_every_tool_was_found(self, live_tools: Container[str]) -> None:
        """Refuse a tool in the file's rules that no case has.

        A live tool exists even if no case offers it.
        """
        for place, (name, tools) in self._not_found.items():
            if place not in self._found and name not in live_tools:
                check_tool_exists(name, tools, place, self._refuse_file)
