"""Read what a case expects, allows and forbids, and check it against the case's tools."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from msgspec import UNSET
from msgspec.structs import replace

from toolgauge.core.catalog import MAX_CALLS_AT_ONCE, Tools, misnamed_argument, read_object
from toolgauge.core.records import Json
from toolgauge.errors import suggest
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.schema import Place
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.case import MAX_CALLS, CaseStep, WrittenCall, WrittenCase, WrittenStep, parameters_of
from toolgauge.tasks.cases.match.patterns import ANY, REST, as_list, describe, matcher_of, mistakes_in
from toolgauge.tasks.cases.match.samples import sample_arguments
from toolgauge.tasks.cases.match.values import SchemaAt, says, undeclared

Refuse = Callable[[Place, str], NoReturn]
_MOST_ALTERNATIVES = 50


def check_patterns(pattern: Any, place: Place, refuse: Refuse) -> None:
    for at, mistake in mistakes_in(pattern, place):
        refuse(at, f"{mistake}.")


def check_name(name: str, tools: Tools, place: Place, refuse: Refuse) -> None:
    if name not in (known := parameters_of(tools)):
        refuse(place, f"there is no tool {excerpt(name)}. {excerpt(suggest(name, known), 300)}")


def written_call(written: Any, place: Place, refuse: Refuse) -> WrittenCall:
    """With its `arguments` as a pattern."""
    try:
        body = written.get("function", written) if isinstance(written, dict) else written
        call = convert(
            body, WrittenCall, next(step for step in reversed(place) if step in ("expect", "allow", "never"))
        )
        pattern = read_object(call.arguments or {}, "`arguments`")
    except ConversionError as error:
        problem = str(error).replace("Unknown setting ", "a call has no key ")
        refuse((*place, *error.place), f"{problem} A call looks like {{name: TOOL, arguments: {{...}}}}.")
    except ValueError as error:
        refuse(place, f"{error}.")
    check_patterns(pattern, (*place, "arguments"), refuse)
    if (matcher := matcher_of(pattern)) not in (None, "$any", "$one_of", "$exact"):
        refuse((*place, "arguments"), f"`arguments` is an object, so {matcher} belongs on one of its values.")
    return replace(call, arguments=pattern)


def sample_call(name: str, pattern: Any, tools: Tools, place: Place, refuse: Refuse) -> Json:
    """A call that matches, which shows that the pattern can be met."""
    check_name(name, tools, (*place, "name"), refuse)
    parameters = parameters_of(tools)[name]
    if slip := misnamed_argument(parameters, pattern):
        refuse((*place, "arguments", slip[0]), f"{name} has no argument {excerpt(slip[0])}. {slip[1]}.")
    for at, declared in undeclared(pattern, SchemaAt.top(parameters)):
        hint = excerpt(suggest(str(at[-1]), declared), 300)
        refuse((*place, "arguments", *at), f"{name} has no argument {excerpt('.'.join(map(str, at)))}. {hint}")
    sample, fault = sample_arguments(pattern, {"type": "object"} | parameters)
    if fault:
        fix = "Name it, with {$any: true} if any value will do" if fault.keyword == "required" else "Correct the value"
        if fault.keyword == "type" and fault.message.endswith('"string"'):
            fix = "Put it in quotes"
        where, what = excerpt(f"{name}{fault.path[1:]}"), "the expected call" if "expect" in place else "this call"
        refuse(
            (*place, "arguments", *fault.place),
            f"{what} breaks its schema at {where}: {excerpt(fault.message, 160)}. {fix}.",
        )
    return {"name": name, "arguments": sample}


def _left_free(pattern: Any) -> Any:
    if not isinstance(pattern, dict):
        return list(map(_left_free, pattern)) if isinstance(pattern, list) else pattern
    inner = {name: _left_free(each) for name, each in pattern.items()}
    return inner if matcher_of(pattern) else inner | {REST: "any"}


def _narrowed(pattern: Any) -> Iterator[Any]:
    """The pattern with one option of a $one_of in the place of them all, for each option."""
    if matcher_of(pattern) == "$one_of":
        yield from (each for option in pattern["$one_of"] for each in (option, *_narrowed(option)))
    elif isinstance(pattern, dict):
        yield from (pattern | {name: each} for name, own in pattern.items() for each in _narrowed(own))
    elif isinstance(pattern, list):
        yield from ([*pattern[:at], e, *pattern[at + 1 :]] for at, own in enumerate(pattern) for e in _narrowed(own))


def check_partial_call(call: WrittenCall, tools: Tools, place: Place, refuse: Refuse) -> None:
    """One of `allow` or `never`, where a slip in any option would match nothing and so go unnoticed."""
    pattern = _left_free(call.arguments)
    for each in (pattern, *_narrowed(pattern)):
        sample_call(call.name, each, tools, place, refuse)


def _is_phrase(pattern: Any) -> bool:
    match matcher_of(pattern):
        case "$one_of":
            return all(map(_is_phrase, pattern["$one_of"]))
        case "$exact":
            return _is_phrase(pattern["$exact"])
        case "$pattern" | "$word":
            return True
    return is_number(pattern) or (isinstance(pattern, str) and bool(pattern.strip()))


def read_phrases(written: Any, place: Place, refuse: Refuse) -> tuple[Any, ...]:
    phrases = () if written is None else tuple(as_list(written))
    check_patterns(written, place, refuse)
    if not all(map(_is_phrase, phrases)):
        refuse(place, f"`{place[-1]}` lists texts, numbers, $word, $exact, $one_of or $pattern.")
    return phrases


def check_no_clash(wanted: tuple[Any, ...], unwanted: tuple[Any, ...], place: Place, refuse: Refuse) -> None:
    bare = (each.get("$word", each.get("$exact", each)) if isinstance(each, dict) else each for each in wanted)
    for phrase in (each for each in bare if not matcher_of(each)):
        if any(matcher_of(each) is None and says(each, str(phrase)) for each in unwanted):
            refuse(place, f"`says` asks for {excerpt(describe(phrase))}, which `says_not` rules out. Change one.")


def _alternative(listed: Any, step: WrittenStep, tools: Tools, place: Place, refuse: Refuse) -> CaseStep:
    results_place = (*place[: place.index("expect")], "results")
    if listed == ANY:
        first = sample_call(tools[0]["function"]["name"], ANY, tools, place, refuse)
        return CaseStep(any_call=True, results=tuple(step.results or ()), sample=(first,))
    if len(listed := as_list(listed)) > MAX_CALLS_AT_ONCE:
        refuse(place, f"a step is over the limit of {MAX_CALLS_AT_ONCE} calls. Split it.")
    if any(matcher_of(each) == "$one_of" for each in listed):
        refuse(place, "$one_of takes whole alternatives, as in `expect: {$one_of: [[CALL, CALL], [CALL]]}`.")
    written = [written_call(each, (*place, at), refuse) for at, each in enumerate(listed)]
    calls = tuple({"name": each.name, "arguments": each.arguments} for each in written)
    samples = tuple(sample_call(c.name, c.arguments, tools, (*place, at), refuse) for at, c in enumerate(written))
    results = [each.result for each in written if each.result is not UNSET]
    if results and (step.results is not None or len(results) < len(calls)):
        refuse(place, "give each of these calls its `result`, or list them all in `results`.")
    if step.results is not None and len(step.results) != len(calls):
        refuse(results_place, f"`results` needs one entry for each of the {len(calls)} calls in `expect`.")
    return CaseStep(calls, results=tuple(step.results or results), sample=() if samples == calls else samples)


def _step(written: WrittenStep, tools: Tools, place: Place, refuse: Refuse) -> CaseStep:
    phrases = {key: read_phrases(getattr(written, key), (*place, key), refuse) for key in ("says", "says_not")}
    check_no_clash(phrases["says"], phrases["says_not"], (*place, "says"), refuse)
    expect, where = [] if written.expect is UNSET else written.expect, (*place, "expect")
    listed: list[tuple[Any, Place]] = [(expect, where)]
    if isinstance(expect, dict) and "$one_of" in expect:
        options = expect["$one_of"]
        if len(expect) > 1 or not isinstance(options, list) or not 0 < len(options) <= _MOST_ALTERNATIVES:
            refuse(where, f"$one_of must stand alone, with a list of 1 to {_MOST_ALTERNATIVES} alternatives.")
        listed = [(each, (*where, "$one_of", at)) for at, each in enumerate(options)]
    alternatives = [_alternative(each, written, tools, at, refuse) for each, at in listed]
    if all(each.wants_calls for each in alternatives):
        for key in (key for key, given in phrases.items() if given):
            refuse((*place, key), f"`{key}` is for a reply in words. Put it in a step of its own, with `expect: []`.")
    first, *others = (each if each.wants_calls else replace(each, **phrases) for each in alternatives)
    if written.user is not None and not str(written.user).strip():
        refuse((*place, "user"), "`user` is empty. Write the request.")
    return replace(first, others=tuple(others), user=None if written.user is None else str(written.user))


def _joined(steps: list[CaseStep], refuse: Refuse, *, is_live: bool) -> Iterator[CaseStep]:
    """The model answers in words before the user speaks again, whether or not the case says so."""
    for at, (step, following) in enumerate(zip(steps, steps[1:], strict=False)):  # noqa: RUF007
        calling = [each for each in step.alternatives if each.wants_calls]
        if len(calling) < len(step.alternatives) and following.user is None:
            refuse(("steps", at), "a reply in words ends the turn. Give the next step the `user` message that follows.")
        if not is_live and not all(each.results for each in calling):
            refuse(("steps", at), "this step needs `results`, or a `result` on each call, for the model to go on from.")
        yield from [step, CaseStep()] if calling and following.user is not None else [step]
    yield steps[-1]


def read_steps(case: WrittenCase, tools: Tools, refuse: Refuse, *, is_live: bool) -> tuple[CaseStep, ...]:
    has_own_step = case.expect is not UNSET or case.says is not None
    if case.steps is None:
        needs_one = case.must_pass or case.results is not None or any([case.allow, case.never, case.says_not])
        if needs_one and not has_own_step:
            refuse((), "this case needs `expect`. Write `expect: []` if no call is needed.")
        return (
            (_step(WrittenStep(None, case.expect, case.results, case.says), tools, (), refuse),) if has_own_step else ()
        )
    if has_own_step or case.results is not None:
        refuse(("steps",), "a case with `steps` has its `expect`, `results` and `says` inside them.")
    first, *later = (_step(each, tools, ("steps", at), refuse) for at, each in enumerate(case.steps))
    steps = tuple(_joined([replace(first, user=None), *later], refuse, is_live=is_live))
    if sum(max(len(each.calls) + each.any_call for each in step.alternatives) for step in steps) > MAX_CALLS:
        refuse((), f"this case is over the limit of {MAX_CALLS} calls. Split it.")
    return steps
