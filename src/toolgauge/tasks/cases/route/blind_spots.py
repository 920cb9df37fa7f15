"""Warnings of writes that the state may not show, and for which a wrong model could therefore pass."""

from collections.abc import Iterator, Mapping, Sequence

from toolgauge.io.console import excerpt, listed
from toolgauge.io.schema import walk
from toolgauge.tasks.cases.case import CallPattern, RouteCase, schemas_by_name
from toolgauge.tasks.cases.file.live import may_change_state
from toolgauge.toolboxes.live.config import LiveConfig


def _writing_tools_within_reach(config: LiveConfig, cases: Sequence[RouteCase]) -> set[str]:
    """The tools that write, and that some case would really run. A case that only reads runs none of them."""
    tools = set()
    for case in cases:
        if any(may_change_state(route, config) for route in case.routes):
            not_forbidden = (
                tool for tool in schemas_by_name(case.tools) if CallPattern(tool, {}) not in case.rules.never
            )
            tools |= set(filter(config.may_write, not_forbidden))
    return tools


def _texts_written_unchecked(config: LiveConfig, case: RouteCase) -> Iterator[str]:
    """The texts that the case's routes give to a tool that writes, in turns without a `check`."""
    for route in case.routes:
        for call in () if route.checks else route.calls:
            if config.may_write(call.name):
                yield from (value for _, value in walk(call.arguments) if isinstance(value, str))


def _ignored_value(config: LiveConfig, cases: Sequence[RouteCase]) -> str | None:
    normaliser = config.normaliser()
    for case in cases:
        for text in _texts_written_unchecked(config, case):
            if normaliser.ignores_part_of(text):
                return f'`live.ignore` matches "{excerpt(text)}" in the route of {case.name}, so a wrong one may pass.'
    return None


def blind_spots(config: LiveConfig, cases: Sequence[RouteCase], is_write_seen: Mapping[str, bool]) -> Iterator[str]:
    """`is_write_seen` has each writing tool that a route called, and whether the state ever showed its effect."""
    if unseen := sorted(tool for tool, is_seen in is_write_seen.items() if not is_seen):
        yield (
            f"the state never shows what {listed(unseen)} does, so a model can pass that leaves it out or calls it "
            "unasked. Add a read to `live.state`, or list it in `read_only` if it only reads."
        )
    state_is_the_whole_workspace = config.workspace is not None and not config.state_reads
    untried = sorted(_writing_tools_within_reach(config, cases) - is_write_seen.keys())
    if untried and not state_is_the_whole_workspace:
        yield (
            f"no route calls {excerpt(listed(untried), 300)}. If `live.state` does not show what one of them does, "
            "a model can call it unasked and pass: add a read, or list it in `never`."
        )
    if warning := _ignored_value(config, cases):
        yield warning
