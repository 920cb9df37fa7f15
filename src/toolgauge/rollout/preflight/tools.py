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
    """Return the messages for a reply's calls and their results, each of which gives this code."""
    calls = tuple(replace(call, error=None, result={"code": code}) for call in step.calls)
    reply, *results = round_of_calls(replace(step, calls=calls), mode, position)
    return [with_servers_state(reply, step), *results]


def _invite_call(mode: ToolMode) -> list[Json]:
    """Return messages that ask for a call. With a worked example first, even a very small model makes it."""
    answer = {"role": "assistant", "content": "The code is 4172."}
    return [_ask_for("red"), *_answered(_made_up_call("red"), 4172, mode, 0), answer, _ask_for("blue")]


def _room_for_a_call(probe: Probe) -> int:
    """Return a token limit that a call fits in, with room to reason unless that is turned off."""
    return 64 if probe.needs.config.model.thinking is False else 512


async def _invited(probe: Probe) -> tuple[list[Json], Step]:
    """Invite a call, and return the messages that did so with the model's reply."""
    invitation = _invite_call("auto")
    options = _OFFER | {"max_tokens": _room_for_a_call(probe)}
    outcome = await probe.send(messages=invitation, **options)
    if isinstance(outcome, Fault) and outcome.kind == "request_error" and not outcome.fix:
        # A server that wants its own fields back on every call refuses one that we made up.
        question = invitation[-1:]
        without_example = await probe.send(messages=question, **options)
        if isinstance(without_example, Reply) and without_example.step.calls:
            return question, without_example.step
    return invitation, probe.accept(outcome, "a request with tools", NO_TOOLS_FIX).step


async def _llama_servers_prompt(probe: Probe, messages: list[Json]) -> str:
    return await rendering.apply_template(probe.model.client, probe.as_sent(_OFFER | {"messages": messages})) or ""


async def _check_templates_own_calls(probe: Probe, invitation: list[Json]) -> None:
    """Stop if llama-server cannot read a call that the model writes correctly when it is left free.

    llama-server makes a parser and a grammar for any template, and they may refuse the template's own calls.
    """
    call_and_result = _answered(_made_up_call("blue"), 9058, "auto", len(invitation))
    prompt_before_call = await _llama_servers_prompt(probe, invitation)
    prompt_with_call = await _llama_servers_prompt(probe, [*invitation, *call_and_result])
    written = await rendering.written_freely(probe.model.client, prompt_before_call, _room_for_a_call(probe))
    if "blue" not in written:
        return
    question = invitation[-1]["content"]
    _, _, rendered_call = prompt_with_call.partition(question)
    _, _, reply_opening = prompt_before_call.partition(question)
    if "blue" not in rendered_call and markup.whole_call_in(written, [_TOOL.name]) == "marked":
        stop(left_as_text(written, probe.engine))  # it makes no parser from a template that cannot write a call
    call_start = len(commonprefix([rendered_call, reply_opening]))  # noqa: RUF071 (these are not paths)
    token_start = rendered_call.rfind("<", 0, call_start)  # the two prompts may begin to differ inside a special token
    if any(is_own_form(written, rendered_call[start:]) for start in (call_start, token_start)):
        stop(
            f"The model writes its call as its chat template does, and the server cannot read it: "
            f"{excerpt(written, 160)}\nUse a newer llama.cpp, or tool_mode=prompted."
        )


async def _check_result_is_accepted(probe: Probe, invitation: list[Json], reply: Step) -> None:
    """Stop if the server refuses a request that holds a call and its result."""
    call = reply if reply.calls else _made_up_call("blue")
    messages = [*invitation, *_answered(call, 9058, "auto", len(invitation))]
    outcome = await probe.send(messages=messages, max_tokens=1, **_OFFER)
    # Having taken the result in the invitation, a server that refuses this one only objects to a call not its own.
    refuses_made_up_call = not reply.calls and isinstance(outcome, Fault) and outcome.kind == "request_error"
    if not refuses_made_up_call:
        probe.accept(outcome, "a request with a tool result", NO_TOOLS_FIX)


async def check_tools(probe: Probe, findings: Findings) -> Findings:
    """Check that the server parses a call and accepts its result, and return the findings with what that showed.

    A call that is parsed says nothing of whether the tools arrive, since the invitation shows a call.
    """
    invitation, reply = await _invited(probe)
    is_right = any(call.arguments == {"door": "blue"} for call in reply.calls)
    is_plain_answer = reply.text.strip() and not reply.calls and _TOOL.name not in reply.text
    is_llama_server = findings.prompt is not None and findings.prompt.seen_by == rendering.LLAMA_SERVER
    if is_llama_server and not (is_right or is_plain_answer or probe.request_format.reads_text):
        await _check_templates_own_calls(probe, invitation)
    await _check_result_is_accepted(probe, invitation, reply)
    if reply.calls:
        probe.passed("a tool call is parsed, and its result is accepted")
        return replace(with_grammar_of(reply, findings), parsed_a_call=True)
    text = reply.text
    if "blue" in text and blames_the_parser(markup.whole_call_in(text, [_TOOL.name]), probe.engine, findings):
        stop(left_as_text(text, probe.engine))
    if markup.count_attempts(text, (_TOOL.name,), has_called=False):
        probe.model.warn(f"The model wrote a call in a form that the parser does not read: {excerpt(text, 160)}")
    probe.left_unchecked("the server's tool parser, since the model made no call when invited to")
    return findings


async def check_schemas(probe: Probe) -> None:
    """Offer the user's tools one at a time, and stop with those whose schemas the server refuses."""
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
    """Stop if the server lets the model reply in words under `tool_choice=required`."""
    offer = _OFFER | {"tool_choice": "required"}
    reply = await probe.ask("a forced call", None, messages=[say("Say hello.")], max_tokens=64, **offer)
    has_called = bool(reply.step.calls)
    has_tried = has_called or markup.count_attempts(reply.step.text, (_TOOL.name,), has_called=False)
    if not (has_tried or reply.cut_off):
        stop(
            "The server ignores tool_choice=required. Use one that honours it, such as vLLM or llama.cpp, "
            "or leave `required` out of tool_mode and of your cases."
        )
    if has_called:
        probe.passed("tool_choice=required forces a call")
    else:
        probe.left_unchecked("whether tool_choice=required forces a call, since the model finished none")


async def check_prompted(probe: Probe) -> None:
    """Stop if the server's parser swallows a call that the model writes as text, as `prompted` mode needs."""
    system_messages, _ = opening("Be brief.", [_TOOL.schema], "prompted")
    messages = [*system_messages, *_invite_call("prompted")]
    reply = await probe.ask("a request with prompted tools", messages=messages, max_tokens=_room_for_a_call(probe))
    if is_emptied(reply):
        stop(f"The model wrote {reply.step.completion_tokens} tokens, and the server returned none. {EMPTIED_FIX}")
    probe.passed("a reply to prompted tools comes back")
