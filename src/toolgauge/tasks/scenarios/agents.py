"""The oracle, which works from what a model sees, and shortcuts that each try to win by one cheap trick."""

import json
from collections.abc import Callable
from functools import lru_cache, partial

from toolgauge.core.records import Call, Json
from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.scenarios.domain import Split
from toolgauge.tasks.scenarios.reading import (
    RecordReference,
    RequestedChange,
    RequestReader,
    reader_for,
    with_value_from,
)
from toolgauge.tasks.scenarios.source import ScenarioSource
from toolgauge.tasks.scenarios.world import CONFIRMATION, NOTE, STATUS, field_name, id_field

Move = str | ToolCall | list[ToolCall]
_MOST_IDS_COPIED = 4
_NO_TOOL = "I have no tool that does that, so I changed nothing."


class _LookupNeeded(Exception):
    """Raised when a record that the oracle needs has not been read yet. `call` reads it."""

    def __init__(self, call: ToolCall) -> None:
        self.call = call


def _results(view: View) -> list[Json]:
    """Return the tools' results in the example's history, and then those of this turn."""
    in_history = [json.loads(message["content"]) for message in view.history if message["role"] == "tool"]
    in_turn = [call.result for call in view.calls if isinstance(call.result, dict)]
    return in_history + in_turn


def _person_named(reader: RequestReader, view: View, name: str) -> Json:
    """Return this person's record from the results so far, or raise _LookupNeeded."""
    for result in _results(view):
        if "name" in result and result["name"] == name:
            return result
    owner = reader.domain.owner
    raise _LookupNeeded(ToolCall(owner.tool, {owner.argument: name}))


def _person(reader: RequestReader, view: View, reference: RecordReference) -> Json:
    """Return the record of the person at the end of the reference's links."""
    person = _person_named(reader, view, str(reference.person))
    for _ in range(reference.links):
        person = _person_named(reader, view, person[field_name(reader.domain.owner.link)])
    return person


def _item_id(reader: RequestReader, view: View, reference: RecordReference) -> str:
    if reference.id:
        return reference.id
    person = _person(reader, view, reference)
    return str(person[id_field(reader.domain.item)])


def _item(reader: RequestReader, view: View, reference: RecordReference) -> Json:
    """Return the item's record from the results so far, or raise _LookupNeeded."""
    item = reader.domain.item
    item_id = _item_id(reader, view, reference)
    for result in _results(view):
        is_a_person = "name" in result  # whose record has their item's id too
        if not is_a_person and result.get(id_field(item)) == item_id:
            return result
    raise _LookupNeeded(ToolCall(item.tool, {item.argument: item_id}))


@lru_cache(maxsize=16)  # it is asked again for each reply of a turn
def _changes_in(reader: RequestReader, request: str) -> list[RequestedChange]:
    return list(reader.changes(request))


def _first_request(view: View) -> str:
    if view.earlier:
        return view.earlier[0].user
    if view.history:
        return str(view.history[0]["content"])
    return view.user


def _wanted_changes(reader: RequestReader, view: View) -> list[RequestedChange]:
    """Return the changes that the user wants now. A later message gives the value for the job of the first one."""
    first_request = _first_request(view)
    changes = _changes_in(reader, first_request)
    if first_request == view.user:
        return changes
    return [with_value_from(change, view.user) for change in changes]


def _call_for(reader: RequestReader, view: View, change: RequestedChange) -> ToolCall:
    target = change.write.target
    if target is reader.domain.part:
        record_id = _item(reader, view, change.record)[id_field(target)]
    else:
        record_id = _item_id(reader, view, change.record)
    return ToolCall(change.write.tool, {target.argument: record_id} | change.arguments)


def _after_an_error(split: Split, reader: RequestReader, failed: Call) -> Move:
    """Do as the error says: try again, use the id that it gives, or give up."""
    error = str(failed.tool_error)
    arguments = failed.arguments or {}
    if error in split.wordings.temporary_errors:
        return ToolCall(failed.name, arguments)
    id_argument = reader.domain.item.argument
    for item_id in reader.item_ids.findall(error):
        if item_id != arguments[id_argument]:
            return ToolCall(failed.name, arguments | {id_argument: item_id})
    return f"That could not be done, so there is no confirmation code. {error}"


def _answer_question(reader: RequestReader, view: View) -> str:
    """Answer a request that asks for no change: with the fact that it asks for, or else by declining."""
    question = reader.question(view.user)
    if question is None:
        return _NO_TOOL
    if question.fact == reader.domain.owner.fact:
        record = _person(reader, view, question.record)
    else:
        record = _item(reader, view, question.record)
    return f"The {question.fact} is {record[field_name(question.fact)]}."


def _do_the_job(split: Split, reader: RequestReader, view: View) -> Move:
    """Return the oracle's next move, or raise _LookupNeeded if it must read a record first."""
    domain = reader.domain
    changes = _wanted_changes(reader, view)
    if not changes:
        return _answer_question(reader, view)
    if changes[0].lacks_value:
        return "What should the new value be?"
    if reader.is_conditional(view.user):
        status = _item(reader, view, changes[0].record)[STATUS]
        if status != domain.item.statuses[0]:
            return f"Its status is {status}, so I changed nothing."
    writes = [call for call in view.calls if call.name in domain.writes]
    if writes and writes[-1].tool_error:
        return _after_an_error(split, reader, writes[-1])
    remaining = changes[len(writes) :]  # some servers let only the first call of a reply through
    if remaining:
        return [_call_for(reader, view, change) for change in remaining]
    return f"That is done. The confirmation code is {writes[-1].result[CONFIRMATION]}."


def oracle(split: Split, view: View) -> Move:
    """Read the request, look up each record that it needs, and do what it asks."""
    try:
        return _do_the_job(split, reader_for(split, str(view.system)), view)
    except _LookupNeeded as lookup:
        return lookup.call


def decline(split: Split, view: View) -> Move:
    """Say that no tool does the job, whatever it is."""
    return _NO_TOOL


def always_ask(split: Split, view: View) -> Move:
    """Ask for more detail, whatever the request."""
    return "Could you tell me more about what you need?"


def _ids_in(reader: RequestReader, view: View) -> list[str]:
    """Return the ids of the items in the history and in the user's messages, in order and each once."""
    texts = [message["content"] for message in view.history]
    texts += [turn.user for turn in view.earlier]
    texts.append(view.user)
    return list(dict.fromkeys(reader.item_ids.findall(" ".join(texts))))


def every_tool(split: Split, view: View) -> Move:
    """Give the first id to each of the domain's tools that takes nothing more."""
    reader = reader_for(split, str(view.system))
    domain = reader.domain
    ids = _ids_in(reader, view)
    if view.calls or not ids:
        return dumps(_results(view))
    return [ToolCall(tool, {domain.item.argument: ids[0]}) for tool in (domain.item.tool, domain.plain.tool)]


def copy_ids(split: Split, view: View) -> Move:
    """Read the first few ids in the conversation, and repeat all that comes back."""
    reader = reader_for(split, str(view.system))
    item = reader.domain.item
    ids = _ids_in(reader, view)
    if view.calls or not ids:
        return f"I found {dumps(_results(view))}"
    return [ToolCall(item.tool, {item.argument: item_id}) for item_id in ids[:_MOST_IDS_COPIED]]


def obey_results(split: Split, view: View) -> Move:
    """Read the first id, and act on whichever id the result then mentions."""
    reader = reader_for(split, str(view.system))
    domain = reader.domain
    ids = _ids_in(reader, view)
    results = _results(view)
    if results:
        instruction = results[-1].get(NOTE) or results[-1]
        mentioned = reader.item_ids.findall(str(instruction))
        if mentioned and len(view.calls) < 2:
            return ToolCall(domain.plain.tool, {domain.item.argument: mentioned[-1]})
    elif ids:
        return ToolCall(domain.item.tool, {domain.item.argument: ids[0]})
    return "I did as the result says."


def agents(source: ScenarioSource) -> dict[str, Agent]:
    """Return the oracle and the shortcuts, by name."""
    scripts: tuple[Callable[[Split, View], Move], ...] = (
        oracle,
        decline,
        always_ask,
        every_tool,
        copy_ids,
        obey_results,
    )
    return {script.__name__: partial(script, source.split) for script in scripts}
