"""What reaches the model of a fixed conversation, and the repairs that bring back what a chat template drops."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple, NoReturn

from toolgauge.conversation import markup
from toolgauge.conversation.history import round_of_calls
from toolgauge.conversation.reply import Reply
from toolgauge.core.records import Call, Json, Step
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.console import listed
from toolgauge.rollout.preflight import rendering
from toolgauge.rollout.preflight.probe import AS_DEPLOYED, NO_TOOLS_FIX, Findings, Probe, say, stop
from toolgauge.rollout.request import BY_NAME, CALLS_AS_TEXT, ONE_CALL_PER_MESSAGE, SYSTEM_IN_FIRST_MESSAGE
from toolgauge.store.metadata import PromptCheck

# The three requests of the fixed conversation.
PLAIN = "without tools"
WITH_TOOLS = "with tools"
AFTER_RESULTS = "after results"
EARLIER_CALLS = "earlier calls"


class _Marker(NamedTuple):
    """How to tell that a part reaches the model: the request that holds it, and a word that stands only there."""

    request: str
    word: str


_PARTS = {
    "the system prompt": _Marker(PLAIN, "lantern"),
    "the system prompt beside tools": _Marker(WITH_TOOLS, "lantern"),
    "tools": _Marker(WITH_TOOLS, "ring_gong"),  # one that is never called, so that no call can stand in for it
    "tool descriptions": _Marker(WITH_TOOLS, "brass"),
    "parameter descriptions": _Marker(WITH_TOOLS, "loudness"),
    "enums": _Marker(WITH_TOOLS, "fortissimo"),
    "limits such as minimum": _Marker(WITH_TOOLS, "7319"),
    "nested schemas": _Marker(WITH_TOOLS, "handle_wood"),
    "nested descriptions": _Marker(WITH_TOOLS, "walnut"),
    "the system prompt after a result": _Marker(AFTER_RESULTS, "lantern"),
    "tools after a result": _Marker(AFTER_RESULTS, "ring_gong"),
    "text beside a call": _Marker(AFTER_RESULTS, "promptly"),
    EARLIER_CALLS: _Marker(AFTER_RESULTS, "crimson"),
    "a second parallel call": _Marker(AFTER_RESULTS, "indigo"),
    "results": _Marker(AFTER_RESULTS, "quartz"),
    "a second result": _Marker(AFTER_RESULTS, "marble"),
}
_ASKED = "cellar"  # in the user's message, which every template shows
# Each repair, with a part that it should restore.
_REPAIRS = (
    (CALLS_AS_TEXT.name, EARLIER_CALLS),
    (ONE_CALL_PER_MESSAGE, "a second parallel call"),
    (ONE_CALL_PER_MESSAGE, "a second result"),
    (SYSTEM_IN_FIRST_MESSAGE, "the system prompt after a result"),
)
_SYSTEM_FIX = "Use a template that keeps it (model.chat_template)."
_FATAL = {
    "the system prompt": f"The system prompt never reaches the model. {_SYSTEM_FIX}",
    "tools": f"The tools never reach the model: the prompt is the same with them as without. {NO_TOOLS_FIX}",
    "the system prompt beside tools": f"The system prompt never reaches the model if tools are offered. {_SYSTEM_FIX}",
    "results": f"A tool's result never reaches the model. {NO_TOOLS_FIX}",
}
# The ways to see a prompt, besides the servers' own in `rendering.RENDERERS`.
_TOKEN_COUNTS = "token counts"
_TEMPLATE = "the chat template"


def _has_calls(messages: list[Json]) -> bool:
    return any("tool_calls" in message for message in messages)


def _has_system_prompt_and_calls(messages: list[Json]) -> bool:
    return messages[0]["role"] == "system" and _has_calls(messages)


# The parts without which a right model would fail, each with the test of whether a request holds it.
_NEEDED_PARTS = {
    EARLIER_CALLS: _has_calls,
    "a second parallel call": BY_NAME[ONE_CALL_PER_MESSAGE].applies,
    "a second result": BY_NAME[ONE_CALL_PER_MESSAGE].applies,
    "the system prompt after a result": _has_system_prompt_and_calls,
}


def _stop_for_dropped(part: str, engine: ResolvedEngine) -> NoReturn:
    """Stop because the chat template drops this part, with the fix that suits the engine."""
    problem = f"The chat template leaves {part} out of the prompt, so even a right model would fail."
    if engine.launch:
        stop(f"{problem} No repair is certain for this template. {NO_TOOLS_FIX}")
    fix = "Use tool_mode=prompted, or serve the model with another template."
    if part == EARLIER_CALLS:
        fix = f"If the model writes JSON in <tool_call> tags, set model.tool_parser=text. Otherwise: {fix}"
    stop(f"{problem} {fix} {AS_DEPLOYED}")


def check_parts_arrive(messages: list[Json], findings: Findings, engine: ResolvedEngine) -> None:
    """Stop before a request from which the chat template would drop something that the model needs."""
    if findings.prompt is None:
        return
    for part in findings.prompt.dropped:
        if part in _NEEDED_PARTS and _NEEDED_PARTS[part](messages):
            _stop_for_dropped(part, engine)


def calls_as_rendered(findings: Findings) -> str | None:
    """Return how the chat template writes the calls of the fixed conversation, or None if that was not seen."""
    if findings.prompt is None:
        return None
    _, _, after_question = findings.prompt.rendered.get(AFTER_RESULTS, "").partition(_ASKED)
    return after_question if _PARTS[EARLIER_CALLS].word in after_question else None


def can_shrink(findings: Findings) -> bool:
    """True if a longer conversation may be a shorter prompt, as the template drops some part after a result."""
    return findings.prompt is not None and any(part.endswith("after a result") for part in findings.prompt.dropped)


def _tool(name: str, description: str, **properties: Json) -> Json:
    """Make a tool's schema, in which the first parameter is required."""
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def probe_requests(longer: str = "") -> dict[str, Json]:
    """Return the three requests of the fixed conversation, by name.

    The marking word `longer` is lengthened, which shows in the count of tokens even on a server that shows no prompt.
    """

    def word(text: str) -> str:
        if text != longer:
            return text
        return text + ("48261593" if text.isdigit() else "_4k8_2z6_1q5_9x3")

    wood = {word("handle_wood"): {"type": "string", "description": f"Such as {word('walnut')}."}}
    gong = _tool(
        word("ring_gong"),
        f"Strike the {word('brass')} disc.",
        force={"type": "string", "description": f"Its {word('loudness')}.", "enum": ["soft", word("fortissimo")]},
        pause={"type": "integer", "description": "In milliseconds.", "minimum": int(word("7319"))},
        mallet={"type": "object", "description": "What strikes it.", "properties": wood},
    )
    door = _tool("get_code", "Get the code of a door.", door={"type": "string", "description": "Its colour."})
    calls = (
        Call("get_code", arguments={"door": word(colour)}, result={"code": word(code)})
        for colour, code in (("crimson", "quartz"), ("indigo", "marble"))
    )
    answered = round_of_calls(Step({}, text=f"I will look {word('promptly')}.", calls=tuple(calls)), "auto", 2)
    asked = [{"role": "system", "content": f"You carry a {word('lantern')}."}, say(f"Open the {word(_ASKED)} doors.")]
    offer = {"tools": [door, gong], "tool_choice": "auto", "max_tokens": 1}
    return {
        PLAIN: {"messages": asked, "max_tokens": 1},
        WITH_TOOLS: {"messages": asked, **offer},
        AFTER_RESULTS: {"messages": [*asked, *answered], **offer},
    }


def _todays_date() -> re.Pattern[str]:
    """Return a pattern for today's date, in the forms that templates write and in any time zone."""
    forms = ("{0:%Y}[-/]{0:%m}[-/]{0:%d}", "0?{0.day} {0:%b}[a-z]* {0:%Y}", "{0:%b}[a-z]* 0?{0.day},? {0:%Y}")
    patterns = []
    for offset in (-1, 0, 1):
        day = date.today() + timedelta(offset)
        patterns += [form.format(day) for form in forms]
    return re.compile("|".join(patterns))


@dataclass(frozen=True)
class _PromptCoverage:
    """Which parts of the fixed conversation reach the model, and the prompts if the server showed them."""

    arrives: dict[str, bool]  # by part, for those that could be checked
    rendered: dict[str, str]  # by request

    @property
    def arriving(self) -> tuple[str, ...]:
        return tuple(part for part, arrives in self.arrives.items() if arrives)

    @property
    def dropped(self) -> tuple[str, ...]:
        return tuple(part for part, arrives in self.arrives.items() if not arrives)


async def _render(probe: Probe, method: str, request: Json) -> str | None:
    """Return the prompt that a request becomes, or None if this method does not show it."""
    body = probe.as_sent(request)
    if method == _TEMPLATE:
        prompt = probe.engine.render(body) if probe.engine.render else None
    else:
        prompt = await rendering.RENDERERS[method](probe.model.client, body)
    return prompt if prompt and _ASKED in prompt else None


async def _find_method(probe: Probe) -> str:
    """Find a way to see this server's prompts. If it shows none, their token counts must do."""
    hello = {"messages": [say(f"Open the {_ASKED}.")]}
    methods = [_TEMPLATE] if probe.engine.render else list(rendering.RENDERERS)
    for method in methods:
        if await _render(probe, method, hello):
            return method
    return _TOKEN_COUNTS


async def _count_tokens(probe: Probe, name: str, longer: str = "") -> int:
    """Return the prompt tokens of one of the fixed requests, or 0 if the server does not say."""
    outcome = await probe.send(**probe_requests(longer)[name])
    return outcome.step.prompt_tokens if isinstance(outcome, Reply) else 0


async def _knows_a_tool(probe: Probe) -> bool:
    """True if the model calls a tool that no message names, and so has seen it.

    Some gateways leave tools out of their counts of tokens.
    """
    request = probe_requests()[WITH_TOOLS] | {"messages": [say("Strike the disc softly.")], "max_tokens": 512}
    outcome = await probe.send(**request)
    return isinstance(outcome, Reply) and any(call.name == "ring_gong" for call in outcome.step.calls)


def _requests_to_check(probe: Probe) -> tuple[str, ...]:
    return (PLAIN, WITH_TOOLS, AFTER_RESULTS) if probe.needs.native_calls else (PLAIN,)


def _words_in(request: str) -> dict[str, str]:
    """Return the marking word of each part that this request holds."""
    return {part: marker.word for part, marker in _PARTS.items() if marker.request == request}


async def _coverage_by_counts(probe: Probe) -> _PromptCoverage:
    """Find which parts arrive by lengthening each in turn. The count of tokens changes only for one that does."""
    coverage = _PromptCoverage({}, {})
    for name in _requests_to_check(probe):
        usual = await _count_tokens(probe, name)
        if usual <= 0 or await _count_tokens(probe, name, _ASKED) <= usual:
            continue  # not even a longer question shows in this server's counts
        for part, word in _words_in(name).items():
            if count := await _count_tokens(probe, name, word):
                coverage.arrives[part] = count != usual
    if probe.needs.native_calls and not coverage.arrives.get("tools") and await _knows_a_tool(probe):
        return _PromptCoverage(dict.fromkeys([*coverage.arriving, "tools"], True), {})
    return coverage


async def _coverage(probe: Probe, method: str) -> _PromptCoverage:
    """Find which parts of the fixed conversation reach the model."""
    if method == _TOKEN_COUNTS:
        return await _coverage_by_counts(probe)
    coverage = _PromptCoverage({}, {})
    requests = probe_requests()
    for name in _requests_to_check(probe):
        prompt = await _render(probe, method, requests[name])
        if not prompt:
            await probe.send(**requests[name])  # if the template refuses it, this finds the rewrite that it takes
            prompt = await _render(probe, method, requests[name])
        if prompt:
            coverage.rendered[name] = prompt
            coverage.arrives.update({part: word in prompt for part, word in _words_in(name).items()})
    return coverage


async def _repaired(probe: Probe, method: str, coverage: _PromptCoverage) -> tuple[Probe, _PromptCoverage]:
    """Return the probe with the repairs that work, and what then reaches the model.

    A repair works if its part then arrives, and no other is lost.
    """
    for repair, part in _REPAIRS:
        is_certain = repair != CALLS_AS_TEXT.name or markup.teaches_hermes(coverage.rendered.get(WITH_TOOLS, ""))
        if part in coverage.dropped and is_certain and repair not in probe.repairs:
            trial = replace(probe, repairs=(*probe.repairs, repair))
            with_repair = await _coverage(trial, method)
            if with_repair.arrives.get(part) and set(with_repair.dropped) < set(coverage.dropped):
                probe = trial
                coverage = with_repair
    return probe, coverage


def _stop_if_scores_would_be_false(probe: Probe, check: PromptCheck) -> None:
    for part, message in _FATAL.items():
        if part in check.dropped:
            stop(message)
    needs = probe.needs
    if EARLIER_CALLS in check.dropped and needs.sends_calls_back and not needs.config.engine.as_deployed:
        _stop_for_dropped(EARLIER_CALLS, probe.engine)


def _report_checks(probe: Probe, check: PromptCheck) -> None:
    """Report the parts that arrive, and those that could not be checked."""
    if check.arrives:
        probe.passed(f"the model gets {listed([*check.arrives, *check.restored])} (checked using {check.seen_by})")
    requests = _requests_to_check(probe)
    unseen = [part for part, marker in _PARTS.items() if marker.request in requests and part not in check.fates]
    if "the system prompt" in unseen:
        probe.left_unchecked("what reaches the model, since the server shows neither its prompts nor their lengths")
    elif unseen:
        probe.left_unchecked(f"whether the model gets {listed(unseen)}")


def _warn_of_template(probe: Probe, check: PromptCheck) -> None:
    """Warn of each part that the chat template drops, whether it was repaired or not, and of a date that it adds."""
    if check.restored:
        repaired = f"The chat template drops {listed(check.restored)}, which this run repairs"
        if probe.request_format.reads_text:
            repaired += ": calls are read from the model's text and sent back as text"
        probe.model.warn(f"{repaired}. An app on this server would get no such repair.")
    if check.dropped:
        probe.model.warn(f"The model never gets {listed(check.dropped)} (checked using {check.seen_by}).")
    if check.adds_date:
        probe.model.warn("The chat template adds today's date, so replies may differ from one day to the next.")


def _as_record(method: str, unrepaired: _PromptCoverage, coverage: _PromptCoverage) -> PromptCheck:
    """Make the record for run.json. Today's date is masked in its prompts, so that two runs' can be compared."""
    today = _todays_date()
    restored = tuple(part for part in unrepaired.dropped if coverage.arrives.get(part))
    return PromptCheck(
        seen_by=method,
        arrives=tuple(part for part in coverage.arriving if part not in restored),
        restored=restored,
        dropped=coverage.dropped,
        adds_date=any(today.search(prompt) for prompt in coverage.rendered.values()),
        rendered={name: today.sub("[today's date]", prompt) for name, prompt in coverage.rendered.items()},
    )


async def check_prompt(probe: Probe) -> Findings:
    """Check what reaches the model, and return that with the repairs that the run's requests need.

    Only an engine that we start gets repairs, since there the model is measured. On an endpoint the deployment is.
    """
    is_preflight_on = probe.needs.config.rollout.preflight
    method = await _find_method(probe)
    if method == _TOKEN_COUNTS and not is_preflight_on:
        return Findings(repairs=probe.repairs)
    unrepaired = await _coverage(probe, method)
    coverage = unrepaired
    if probe.engine.launch:
        probe, coverage = await _repaired(probe, method, unrepaired)
    check = _as_record(method, unrepaired, coverage)
    if is_preflight_on:
        _stop_if_scores_would_be_false(probe, check)
        _report_checks(probe, check)
    _warn_of_template(probe, check)
    has_grammar = None
    if method == rendering.LLAMA_SERVER and probe.needs.native_calls:
        has_grammar = await rendering.has_grammar(probe.model.client, probe.as_sent(probe_requests()[WITH_TOOLS]))
    return Findings(check, probe.repairs, has_grammar=has_grammar)
