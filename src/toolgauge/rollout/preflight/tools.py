"""The preflight's checks of tool calling."""

from os.path import commonprefix

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.history import opening, round_of_calls, with_servers_state
from toolgauge.conversation.reply import Reply
from toolgauge.core.records import Call, Json, Step, ToolMode
from toolgauge.core.task import Tool, string_parameters
from toolgauge.io.console import excerpt
from toolgauge.rollout.adapting import EMPTIED_FIX, is_emptied
from toolgauge.rollout.left_as_text import blames_the_parser, is_own_form, left_as_text, with_grammar_of
from toolgauge.rollout.preflight import rendering
from toolgauge.rollout.preflight.probe import NO_TOOLS_FIX, Findings, Probe, say, stop

_TOOL = Tool("get_code", "Get the code of a door.", string_parameters(door="The door's name."), lambda *_: None)
_OFFER = {"tools": [_TOOL.schema], "tool_choice": "auto"}
_MOST_REFUSALS = 10


def _ask_for(door: str) -> Json:
    return say(f"Use the tool to get the code of the {door} door.")


def _made_up_call(door: str) -> Step:
    return Step({}, calls=(Call(_TOOL.name, arguments={"door": door}),))


def _answered(step: Step, code: object, mode: ToolMode, position: int) -> list[Json]:
    calls = tuple(replace(call, error=None, result={"code": code}) for call in step.calls)
    reply, *results = round_of_calls(replace(step, calls=calls), mode, position)
    return [with_servers_state(reply, step), *results]


def _invite_call(mode: ToolMode) -> list[Json]:
    """With a worked example first, even a very small model makes the call."""
    answer = {"role": "assistant", "content": "The code is 4172."}
    return [_ask_for("red"), *_answered(_made_up_call("red"), 4172, mode, 0), answer, _ask_for("blue")]


def _room_for_a_call(probe: Probe) -> int:
    return 64 if probe.needs.config.model.thinking is False else 512


async def _invited(probe: Probe) -> tuple[list[Json], Step]:
    """The messages that invite a call, and the reply."""
    invitation, options = _invite_call("auto"), _OFFER | {"max_tokens": _room_for_a_call(probe)}
    outcome = await probe.send(messages=invitation, **options)
    if isinstance(outcome, Fault) and outcome.kind == "request_error" and not outcome.fix:
        # A server that wants its own fields back on every call refuses one that we made up.
        alone = await probe.send(messages=invitation[-1:], **options)
        if isinstance(alone, Reply) and alone.step.calls:
            return invitation[-1:], alone.step
    return invitation, probe.accept(outcome, "a request with tools", NO_TOOLS_FIX).step


async def _check_own_form(probe: Probe, invitation: list[Json]) -> None:
    """llama-server makes a parser and a grammar for any template, and they may refuse the template's own calls."""
    client, answered = probe.model.client, _answered(_made_up_call("blue"), 9058, "auto", len(invitation))
    show = rendering.ROUTES[rendering.LLAMA_SERVER]
    before, after = [
        await show(client, probe.as_sent(_OFFER | {"messages": [*invitation, *more]})) or "" for more in ([], answered)
    ]
    written = await rendering.written_freely(client, before, _room_for_a_call(probe))
    own = after.partition(asked := invitation[-1]["content"])[2]
    start = len(commonprefix([own, before.partition(asked)[2]]))  # noqa: RUF071 (these are not paths)
    if "blue" in written and "blue" not in own and markup.whole_call_in(written, [_TOOL.name]) == "marked":
        stop(left_as_text(written, probe.engine))  # it makes no parser from a template that cannot write a call
    # The two prompts may part inside a special token.
    if "blue" in written and any(is_own_form(written, own[at:]) for at in (start, own.rfind("<", 0, start))):
        stop(
            f"The model writes its call as its chat template does, and the server cannot read it: "
            f"{excerpt(written, 160)}\nUse a newer llama.cpp, or tool_mode=prompted."
        )


async def check_tools(probe: Probe, findings: Findings) -> Findings:
    """A call that is parsed says nothing of whether the tools arrive, since the invitation shows a call."""
    invitation, step = await _invited(probe)
    is_right = any(call.arguments == {"door": "blue"} for call in step.calls)
    is_plain_answer = step.text.strip() and not step.calls and _TOOL.name not in step.text
    is_llama_server = findings.prompt is not None and findings.prompt.seen_by == rendering.LLAMA_SERVER
    if is_llama_server and not (is_right or is_plain_answer or probe.request_format.reads_text):
        await _check_own_form(probe, invitation)
    rest = _answered(step if step.calls else _made_up_call("blue"), 9058, "auto", len(invitation))
    outcome = await probe.send(messages=[*invitation, *rest], max_tokens=1, **_OFFER)
    # Having taken the result in the invitation, a server that refuses this one only objects to a call not its own.
    if step.calls or not (isinstance(outcome, Fault) and outcome.kind == "request_error"):
        probe.accept(outcome, "a request with a tool result", NO_TOOLS_FIX)
    if step.calls:
        probe.passed("a tool call is parsed, and its result is accepted")
        return replace(with_grammar_of(step, findings), parsed_a_call=True)
    if "blue" in step.text and blames_the_parser(markup.whole_call_in(step.text, [_TOOL.name]), probe.engine, findings):
        stop(left_as_text(step.text, probe.engine))
    if markup.count_attempts(step.text, (_TOOL.name,), has_called=False):
        probe.model.warn(f"The model wrote a call in a form that the parser does not read: {excerpt(step.text, 160)}")
    probe.left_unchecked("the server's tool parser, since the model made no call when invited to")
    return findings


async def check_schemas(probe: Probe) -> None:
    refused = []
    for tool in probe.needs.schemas:
        outcome = await probe.send(messages=[say("Hello.")], tools=[tool], tool_choice="auto", max_tokens=1)
        if isinstance(outcome, Fault) and outcome.kind != "unparsable":
            refused.append(f"  {tool['function']['name']}: {outcome.message}")
        if len(refused) == _MOST_REFUSALS:
            break
    if refused:
        listing = "\n".join(refused)
        stop(f"The server refuses these tools. Simplify their schemas, or use tool_mode=prompted.\n{listing}")
    probe.passed(f"the server accepts each of the {len(probe.needs.schemas)} tools' schemas")


async def check_forcing(probe: Probe) -> None:
    offer = _OFFER | {"tool_choice": "required"}
    reply = await probe.ask("a forced call", None, messages=[say("Say hello.")], max_tokens=64, **offer)
    step = reply.step
    if not (step.calls or reply.cut_off or markup.count_attempts(step.text, (_TOOL.name,), has_called=False)):
        stop(
            "The server ignores tool_choice=required. Use one that honours it, such as vLLM or llama.cpp, "
            "or leave `required` out of tool_mode and of your cases."
        )
    if step.calls:
        probe.passed("tool_choice=required forces a call")
    else:
        probe.left_unchecked("whether tool_choice=required forces a call, since the model finished none")


async def check_prompted(probe: Probe) -> None:
    messages = [*opening("Be brief.", [_TOOL.schema], "prompted")[0], *_invite_call("prompted")]
    reply = await probe.ask("a request with prompted tools", messages=messages, max_tokens=_room_for_a_call(probe))
    if is_emptied(reply):
        stop(f"The model wrote {reply.step.completion_tokens} tokens, and the server returned none. {EMPTIED_FIX}")
    probe.passed("a reply to prompted tools comes back")
