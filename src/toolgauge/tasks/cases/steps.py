"""Check the steps of a written case against its tools."""

from collections.abc import Callable
from typing import Any, NoReturn

from msgspec import UNSET

from toolgauge.core.records import Json
from toolgauge.errors import suggest
from toolgauge.importers.catalog import Tools, misnamed_argument
from toolgauge.importers.tools import read_object
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.schema import Place
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.case import CaseStep, WrittenCall, WrittenCase, WrittenStep, parameters_of
from toolgauge.tasks.cases.patterns import as_list, matcher_of, mistakes_in
from toolgauge.tasks.cases.samples import sample_arguments

Refuse = Callable[[Place, str], NoReturn]
_ANY = {"$any": True}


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
