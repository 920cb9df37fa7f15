"""What reaches the model of a fixed conversation, and the repairs that bring back what a chat template drops."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NoReturn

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

PLAIN, WITH_TOOLS, AFTER_RESULTS = "without tools", "with tools", "after results"
EARLIER_CALLS = "earlier calls"
# Each part, with the request that holds it and the word that stands only there.
_PARTS = {
    "the system prompt": (PLAIN, "lantern"),
    "the system prompt beside tools": (WITH_TOOLS, "lantern"),
    "tools": (WITH_TOOLS, "ring_gong"),  # one that is never called, so that no call can stand in for it
    "tool descriptions": (WITH_TOOLS, "brass"),
    "parameter descriptions": (WITH_TOOLS, "loudness"),
    "enums": (WITH_TOOLS, "fortissimo"),
    "limits such as minimum": (WITH_TOOLS, "7319"),
    "nested schemas": (WITH_TOOLS, "handle_wood"),
    "nested descriptions": (WITH_TOOLS, "walnut"),
    "the system prompt after a result": (AFTER_RESULTS, "lantern"),
    "tools after a result": (AFTER_RESULTS, "ring_gong"),
    "text beside a call": (AFTER_RESULTS, "promptly"),
    EARLIER_CALLS: (AFTER_RESULTS, "crimson"),
    "a second parallel call": (AFTER_RESULTS, "indigo"),
    "results": (AFTER_RESULTS, "quartz"),
    "a second result": (AFTER_RESULTS, "marble"),
}
_ASKED = "cellar"  # in the user's message, which every template shows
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
_TOKEN_COUNTS, _TEMPLATE = "token counts", "the chat template"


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
    problem = f"The chat template leaves {part} out of the prompt, so even a right model would fail."
    if engine.launch:
        stop(f"{problem} No repair is certain for this template. {NO_TOOLS_FIX}")
    fix = "Use tool_mode=prompted, or serve the model with another template."
    if part == EARLIER_CALLS:
        fix = f"If the model writes JSON in <tool_call> tags, set model.tool_parser=text. Otherwise: {fix}"
    stop(f"{problem} {fix} {AS_DEPLOYED}")


def check_parts_arrive(messages: list[Json], findings: Findings, engine: ResolvedEngine) -> None:
    """Stop before a request from which the chat template would drop something that the model needs."""
    for part in findings.prompt.dropped if findings.prompt else ():
        if part in _NEEDED_PARTS and _NEEDED_PARTS[part](messages):
            _stop_for_dropped(part, engine)


def calls_as_rendered(findings: Findings) -> str | None:
    """How the chat template writes the calls of the fixed conversation, if the server showed that."""
    prompt = findings.prompt.rendered.get(AFTER_RESULTS, "") if findings.prompt else ""
    after_question = prompt.partition(_ASKED)[2]
    return after_question if _PARTS[EARLIER_CALLS][1] in after_question else None


def can_shrink(findings: Findings) -> bool:
    """Whether a longer conversation may be a shorter prompt, as the template drops what it showed before a result."""
    return findings.prompt is not None and any(part.endswith("after a result") for part in findings.prompt.dropped)


def _tool(name: str, description: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def probe_requests(longer: str = "") -> dict[str, Json]:
    """With the word `longer` drawn out, which a server that shows no prompt still betrays by its count of tokens."""

    def word(text: str) -> str:
        return text + ("48261593" if text.isdigit() else "_4k8_2z6_1q5_9x3") * (text == longer)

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
    """In the forms that templates write, and in any time zone."""
    days = [date.today() + timedelta(days) for days in (-1, 0, 1)]
    forms = ("{0:%Y}[-/]{0:%m}[-/]{0:%d}", "0?{0.day} {0:%b}[a-z]* {0:%Y}", "{0:%b}[a-z]* 0?{0.day},? {0:%Y}")
    return re.compile("|".join(form.format(day) for day in days for form in forms))


@dataclass(frozen=True)
class _PromptCoverage:
    arrives: dict[str, bool]  # by part, for those that could be checked
    rendered: dict[str, str]

    @property
    def dropped(self) -> tuple[str, ...]:
        return tuple(part for part, arrives in self.arrives.items() if not arrives)


async def _render(probe: Probe, route: str, request: Json) -> str | None:
    if route == _TEMPLATE:
        prompt = probe.engine.render and probe.engine.render(probe.as_sent(request))
    else:
        prompt = await rendering.ROUTES[route](probe.model.client, probe.as_sent(request))
    return prompt if prompt and _ASKED in prompt else None


async def _find_route(probe: Probe) -> str:
    hello = {"messages": [say(f"Open the {_ASKED}.")]}
    for route in [_TEMPLATE] if probe.engine.render else list(rendering.ROUTES):
        if await _render(probe, route, hello):
            return route
    return _TOKEN_COUNTS


async def _count(probe: Probe, name: str, longer: str = "") -> int:
    outcome = await probe.send(**probe_requests(longer)[name])
    return outcome.step.prompt_tokens if isinstance(outcome, Reply) else 0


async def _knows_a_tool(probe: Probe) -> bool:
    """Some gateways leave tools out of their counts. A model that calls one which no message names has seen it."""
    request = probe_requests()[WITH_TOOLS] | {"messages": [say("Strike the disc softly.")], "max_tokens": 512}
    outcome = await probe.send(**request)
    return isinstance(outcome, Reply) and any(call.name == "ring_gong" for call in outcome.step.calls)


async def _look(probe: Probe, route: str) -> _PromptCoverage:
    coverage = _PromptCoverage({}, {})
    for name, request in probe_requests().items():
        if name != PLAIN and not probe.needs.native_calls:
            continue
        parts = {part: word for part, (where, word) in _PARTS.items() if where == name}
        if route == _TOKEN_COUNTS:
            if 0 < (usual := await _count(probe, name)) < await _count(probe, name, _ASKED):
                counts = {part: await _count(probe, name, word) for part, word in parts.items()}
                coverage.arrives.update({part: count != usual for part, count in counts.items() if count})
            continue
        if not (prompt := await _render(probe, route, request)):
            await probe.send(**request)  # if the template refuses it, this finds the rewrite that it takes
            prompt = await _render(probe, route, request)
        if prompt:
            coverage.rendered[name] = prompt
            coverage.arrives.update({part: word in prompt for part, word in parts.items()})
    doubts_tools = route == _TOKEN_COUNTS and probe.needs.native_calls and not coverage.arrives.get("tools")
    if doubts_tools and await _knows_a_tool(probe):
        arriving = [part for part, arrives in coverage.arrives.items() if arrives]
        return _PromptCoverage(dict.fromkeys([*arriving, "tools"], True), {})
    return coverage


async def _repaired(probe: Probe, route: str, coverage: _PromptCoverage) -> tuple[Probe, _PromptCoverage]:
    """The probe with the repairs that work, and what then reaches the model.

    A repair works if its part then arrives, and no other is lost.
    """
    for name, part in _REPAIRS:
        is_certain = name != CALLS_AS_TEXT.name or markup.teaches_hermes(coverage.rendered.get(WITH_TOOLS, ""))
        if part in coverage.dropped and is_certain and name not in probe.repairs:
            trial = replace(probe, repairs=(*probe.repairs, name))
            with_repair = await _look(trial, route)
            if with_repair.arrives.get(part) and set(with_repair.dropped) < set(coverage.dropped):
                probe = trial
                coverage = with_repair
    return probe, coverage


def _report(probe: Probe, check: PromptCheck) -> None:
    if probe.needs.config.rollout.preflight:
        for part in filter(check.dropped.__contains__, _FATAL):
            stop(_FATAL[part])
        if (
            EARLIER_CALLS in check.dropped
            and probe.needs.sends_calls_back
            and not probe.needs.config.engine.as_deployed
        ):
            _stop_for_dropped(EARLIER_CALLS, probe.engine)
        if check.arrives:
            probe.passed(f"by {check.seen_by}, the model gets {listed([*check.arrives, *check.restored])}")
        wanted = [part for part, (request, _) in _PARTS.items() if request == PLAIN or probe.needs.native_calls]
        unseen = [part for part in wanted if part not in check.fates]
        if "the system prompt" in unseen:
            probe.left_unchecked("what reaches the model, since the server shows neither its prompts nor their lengths")
        elif unseen:
            probe.left_unchecked(f"whether the model gets {listed(unseen)}")
    warn = probe.model.warn
    if check.restored:
        how = "calls are read from the model's text and sent back as text" if probe.request_format.reads_text else ""
        warn(
            f"The chat template drops {listed(check.restored)}, which this run repairs{how and ': '}{how}. "
            "An app on this server would get no such repair."
        )
    if check.dropped:
        warn(f"By {check.seen_by}, the model never gets {listed(check.dropped)}.")
    if check.adds_date:
        warn("The chat template adds today's date, so replies may differ from one day to the next.")


async def check_prompt(probe: Probe) -> Findings:
    """On an engine that we start it measures the model, so it repairs. On an endpoint it measures the deployment."""
    route = await _find_route(probe)
    if route == _TOKEN_COUNTS and not probe.needs.config.rollout.preflight:
        return Findings(repairs=probe.repairs)
    first = await _look(probe, route)
    coverage = first
    if probe.engine.launch:
        probe, coverage = await _repaired(probe, route, first)
    today, restored = _todays_date(), tuple(part for part in first.dropped if coverage.arrives.get(part))
    check = PromptCheck(
        seen_by=route,
        arrives=tuple(part for part, arrives in coverage.arrives.items() if arrives and part not in restored),
        restored=restored,
        dropped=coverage.dropped,
        adds_date=any(map(today.search, coverage.rendered.values())),
        rendered={name: today.sub("[today's date]", prompt) for name, prompt in coverage.rendered.items()},
    )
    _report(probe, check)
    grammar = None
    if route == rendering.LLAMA_SERVER and probe.needs.native_calls:
        grammar = await rendering.has_grammar(probe.model.client, probe.as_sent(probe_requests()[WITH_TOOLS]))
    return Findings(check, probe.repairs, has_grammar=grammar)
