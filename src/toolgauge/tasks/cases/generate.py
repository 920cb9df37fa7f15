"""One case in one family, as the `Problem` that an example is made from."""

import random
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from toolgauge.core.catalog import ToolCatalog, Tools
from toolgauge.core.records import ToolPolicy
from toolgauge.core.task import Problem
from toolgauge.tasks.cases import families
from toolgauge.tasks.cases.case import Case, RouteCase, StepsCase, calls_in, policy_of, schemas_by_name
from toolgauge.tasks.cases.describe import expectations_of
from toolgauge.tasks.cases.key import Effect, identity_of, write_key
from toolgauge.toolboxes.live.state import Outcome


class Variant(NamedTuple):
    """A case as one family changes it."""

    written: Case  # as the file has it
    family: str
    case: Case
    real_names: dict[str, str]  # of tools that were renamed, by their new names
    removed_tools: tuple[str, ...] = ()


def variant_of(
    written: Case, family: str, rng: random.Random, add_distractors: Callable[[Tools], Tools], *, is_live: bool
) -> Variant:
    """Change a case as its family asks. On live tools, also give the tools names that any API accepts."""
    if family == families.RENAMED:
        case, real_names = families.renamed(written)
    elif is_live:
        case, real_names = families.with_portable_names(written)
    else:
        case = written
        real_names = {}
    variant = Variant(written, family, case, real_names)
    match family:
        case families.REORDERED:
            return variant._replace(case=families.reordered(rng, case))
        case families.CROWDED:
            return variant._replace(case=replace(case, tools=add_distractors(case.tools)))
        case families.TYPO:
            return variant._replace(case=families.with_typo(rng, case))
        case families.TOOL_REMOVED if isinstance(case, StepsCase):
            removed = families.tools_of_first_step(case)
            return variant._replace(case=families.without_tools(case, removed), removed_tools=removed)
    return variant


def _effects(variant: Variant, distractors: ToolCatalog) -> list[Effect]:
    """Say whether each of the variant's tools reads or writes, in their order.

    The list is empty where unasked writes cannot be judged.
    """
    written = variant.written
    case = variant.case
    read_only = case.read_only_tools
    says_what_is_wrong = written.is_judged or bool(written.rules.never)
    if read_only is None or not says_what_is_wrong:
        return []
    own_tools = variant.real_names or schemas_by_name(written.tools)
    # In `tool_removed` the case expects nothing. But the user did ask for the writes of its later expected steps.
    still_asked_for = set()
    if variant.removed_tools and isinstance(written, StepsCase):
        still_asked_for = {call.name for call in calls_in(written.turns[0])}

    def effect_of(tool: str) -> Effect:
        known_to_read = read_only if tool in own_tools else distractors.marked
        if known_to_read is None:
            return Effect.UNKNOWN
        if tool in known_to_read:
            return Effect.READS
        if variant.real_names.get(tool, tool) in still_asked_for:
            return Effect.UNKNOWN  # it does write, but must not count as an unasked write
        return Effect.WRITES

    return [effect_of(tool) for tool in schemas_by_name(case.tools)]


def _tool_policy(case: Case) -> ToolPolicy | None:
    """Say whether the case's first turn should begin with a call, or return None if it may begin either way."""
    if isinstance(case, RouteCase):  # before a model declines, it may look around
        return "recommended" if case.routes[0].calls else None
    return policy_of(case.turns[0])


def problem_of(variant: Variant, distractors: ToolCatalog, *, is_live: bool, outcomes: tuple[Outcome, ...]) -> Problem:
    """Build the `Problem` for a variant. `outcomes` are the states that its routes leave, if it has any."""
    case = variant.case
    is_as_written = variant.family == families.RECORDED
    ends_in_a_result = case.messages[-1]["role"] != "user"
    key = write_key(
        case,
        effects=_effects(variant, distractors),
        real_names=variant.real_names,
        removed_tools=variant.removed_tools,
        is_live=is_live,
        outcomes=outcomes,
    )
    return Problem(
        family=variant.family,
        system=case.system,
        tools=case.tools,
        history=case.messages if ends_in_a_result else case.messages[:-1],
        turns=(case.request, *case.follow_ups),
        resumes=ends_in_a_result,
        key=key,
        identity=identity_of(variant.written),
        variant_of=None if is_as_written else families.RECORDED,
        cluster=case.cluster,
        tool_policy=_tool_policy(case),
        expected=expectations_of(case, variant.removed_tools),
        must_pass=case.must_pass and is_as_written,
        judged=variant.written.is_judged,
        name=case.name if case.has_id else None,
    )
