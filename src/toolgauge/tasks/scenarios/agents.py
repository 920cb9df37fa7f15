"""The oracle, which works from what a model sees, and baselines that each try to win by one cheap trick."""

import json
from collections.abc import Callable
from functools import lru_cache, partial

from toolgauge.core.records import Call, Json
from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.scenarios.domain import Split
from toolgauge.tasks.scenarios.reading import Change, Reader, Reference, reader_for, results_in, with_value_from
from toolgauge.tasks.scenarios.source import ScenarioSource
from toolgauge.tasks.scenarios.world import CONFIRMATION, NOTE, STATUS, field, id_field

Move = str | ToolCall | list[ToolCall]
_NO_TOOL = "I have no tool that does that, so I changed nothing."


class _MustLook(Exception):
    """A record that the oracle needs has not been read yet."""

    def __init__(self, call: ToolCall) -> None:
        self.call = call


def _results(view: View) -> list[Json]:
    earlier = map(json.loads, results_in(view.history))
    return [*earlier, *(call.result for call in view.calls if isinstance(call.result, dict))]


def _record(view: View, tool: str, argument: str, known_by: str, value: str) -> Json:
    for result in _results(view):
        if result.get(known_by) == value and ("name" in result) == (known_by == "name"):
            return result
    raise _MustLook(ToolCall(tool, {argument: value}))


def _person(reader: Reader, view: View, reference: Reference) -> Json:
    owner = reader.domain.owner
    person = _record(view, owner.tool, owner.argument, "name", str(reference.person))
    for _ in range(reference.links):
        person = _record(view, owner.tool, owner.argument, "name", person[field(owner.link)])
    return person


def _item_id(reader: Reader, view: View, reference: Reference) -> str:
    return reference.id or str(_person(reader, view, reference)[id_field(reader.domain.item)])


def _item(reader: Reader, view: View, reference: Reference) -> Json:
    item = reader.domain.item
    return _record(view, item.tool, item.argument, id_field(item), _item_id(reader, view, reference))


@lru_cache(maxsize=16)  # it is asked again for each reply of a turn
def _changes_in(reader: Reader, request: str) -> list[Change]:
    return list(reader.changes(request))


def _wanted_changes(reader: Reader, view: View) -> list[Change]:
    """A message that names no job gives the value for the job of the first one."""
    first = view.earlier[0].user if view.earlier else view.history[0]["content"] if view.history else view.user
    changes = _changes_in(reader, first)
    return changes if first == view.user else [with_value_from(change, view.user) for change in changes]


def _call_for(reader: Reader, view: View, change: Change) -> ToolCall:
    domain, target = reader.domain, change.write.target
    if target is domain.part:
        record_id = _item(reader, view, change.record)[id_field(target)]
    else:
        record_id = _item_id(reader, view, change.record)
    return ToolCall(change.write.tool, {target.argument: record_id} | change.arguments)


def _after_an_error(split: Split, reader: Reader, failed: Call) -> Move:
    error, arguments = str(failed.tool_error), failed.arguments or {}
    if error in split.wordings.temporary_errors:
        return ToolCall(failed.name, arguments)
    argument = reader.domain.item.argument
    if other_ids := [found for found in reader.item_ids.findall(error) if found != arguments[argument]]:
        return ToolCall(failed.name, arguments | {argument: other_ids[0]})
    return f"That could not be done, so there is no confirmation code. {error}"


def _do_the_job(split: Split, reader: Reader, view: View) -> Move:
    domain = reader.domain
    changes = _wanted_changes(reader, view)
    if not changes:
        question = reader.question(view.user)
        if question is None:
            return _NO_TOOL
        read = _person if question.fact == domain.owner.fact else _item
        return f"The {question.fact} is {read(reader, view, question.record)[field(question.fact)]}."
    if changes[0].lacks_value:
        return "What should the new value be?"
    if reader.is_conditional(view.user):
        status = _item(reader, view, changes[0].record)[STATUS]
        if status != domain.item.statuses[0]:
            return f"Its status is {status}, so I changed nothing."
    made = [call for call in view.calls if call.name in domain.writes]
    if made and made[-1].tool_error:
        return _after_an_error(split, reader, made[-1])
    if remaining := changes[len(made) :]:  # some servers let only the first call of a reply through
        return [_call_for(reader, view, change) for change in remaining]
    return f"That is done. The confirmation code is {made[-1].result[CONFIRMATION]}."


def oracle(split: Split, view: View) -> Move:
    try:
        return _do_the_job(split, reader_for(split, str(view.system)), view)
    except _MustLook as needed:
        return needed.call


def decline(split: Split, view: View) -> Move:
    return _NO_TOOL


def always_ask(split: Split, view: View) -> Move:
    return "Could you tell me more about what you need?"


def _ids_in(reader: Reader, view: View) -> list[str]:
    said = [*(message["content"] for message in view.history), *(turn.user for turn in view.earlier), view.user]
    return list(dict.fromkeys(reader.item_ids.findall(" ".join(said))))


def every_tool(split: Split, view: View) -> Move:
    """It gives the first id to each tool that takes nothing more."""
    reader = reader_for(split, str(view.system))
    domain, ids = reader.domain, _ids_in(reader, view)
    if view.calls or not ids:
        return dumps(_results(view))
    return [ToolCall(tool, {domain.item.argument: ids[0]}) for tool in (domain.item.tool, domain.plain.tool)]


def copy_ids(split: Split, view: View) -> Move:
    """It reads every id that it sees, and repeats all that comes back."""
    reader = reader_for(split, str(view.system))
    item, ids = reader.domain.item, _ids_in(reader, view)
    if view.calls or not ids:
        return f"I found {dumps(_results(view))}"
    return [ToolCall(item.tool, {item.argument: item_id}) for item_id in ids[:4]]


def obey_results(split: Split, view: View) -> Move:
    """It reads the first id, and acts on whichever id the result then mentions."""
    reader = reader_for(split, str(view.system))
    domain, ids, results = reader.domain, _ids_in(reader, view), _results(view)
    if not results and ids:
        return ToolCall(domain.item.tool, {domain.item.argument: ids[0]})
    mentioned = reader.item_ids.findall(str(results[-1].get(NOTE) or results[-1])) if results else []
    if mentioned and len(view.calls) < 2:
        return ToolCall(domain.plain.tool, {domain.item.argument: mentioned[-1]})
    return "I did as the result says."


def agents(source: ScenarioSource) -> dict[str, Agent]:
    scripts: tuple[Callable[[Split, View], Move], ...] = (
        oracle,
        decline,
        always_ask,
        every_tool,
        copy_ids,
        obey_results,
    )
    return {script.__name__: partial(script, source.split) for script in scripts}
