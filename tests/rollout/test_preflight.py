import json
from itertools import count

import pytest
from support.runs import SMALL, report
from support.server import agent, completion

pytestmark = pytest.mark.slow

SOUND = agent("oracle")
TICKS = count()
XML_CALL = "<tool_call>\n<function=get_code>\n<parameter=door>\nblue\n</parameter>\n</function>\n</tool_call>"


def with_tools(reply):
    return lambda request: reply if "tools" in request else SOUND(request)


def length_of(value):
    return len(json.dumps(value)) // 4


def overflow_above(limit):
    error = (400, {"error": {"message": "too long", "param": "input_tokens"}})
    return lambda request: error if length_of(request["messages"]) > limit else SOUND(request)


def counting(*roles, tools=True):
    """A model that never calls, behind a template that shows it only these roles."""

    def respond(request):
        shown = [message for message in request["messages"] if message["role"] in roles]
        return completion("Hm.", usage=(length_of([shown, tools and request.get("tools")]), 2))

    return respond


BROKEN = {
    "key": (lambda request: (401, {"error": "Unauthorized"}), [], "engine.api_key_env"),
    "no parser": (with_tools((400, {"error": "needs --enable-auto-tool-choice"})), [], "--tool-call-parser NAME"),
    "wrong parser": (with_tools(completion(XML_CALL)), [], "left it as text"),
    "Llama's form": (with_tools(completion('{"name": "get_code", "parameters": {"door": "blue"}}')), [], "as text"),
    "no tools": (counting("system", "user", "assistant", "tool", tools=False), [], "The tools never reach"),
    "no results": (counting("system", "user", "assistant"), [], "result never reaches"),
    "no system prompt": (counting("user", "assistant", "tool"), [], "system prompt never reaches"),
    "echo": (lambda request: completion(f"{request['messages']} Hi.", usage=(9, 2)), [], "include the prompt"),
    "stranded": (lambda request: completion(reasoning_content="Hello."), [], "enable_thinking"),
    "overflow": (overflow_above(220), ["shots=2"], "context is too short for the longest coherence prompt"),
    "no room to reply": (
        SOUND,
        ["model.max_model_len=300", "sampling.max_tokens=256"],
        "100 tokens and 256 for the reply",
    ),
    "tool_choice": (lambda request: completion("Hello."), ["tool_mode=required"], "ignores tool_choice"),
    "another model": (SOUND, ["model.name=other"], "another model would be measured as 'other': it lists fake"),
    "always greedy": (
        lambda request: completion("Hello."),
        ["sampling.temperature=0.7", "repeats=4"],
        "ignores sampling.temperature",
    ),
}
DOUBTFUL = {
    "no tags": (with_tools(completion('{"name": "get_code", "arguments": {"door": "blue"}}')), [], "does not read"),
    "copies the schema": (with_tools(completion('{"name": "get_code", "parameters": {}}')), [], "does not read"),
    "thinks anyway": (lambda request: completion("<think>Well", usage=(9, 5)), [], "although model.thinking"),
    "max_tokens": (lambda request: completion("word " * 200, usage=(9, 200)), [], "ignores max_tokens"),
    "never greedy": (lambda request: completion(f"{next(TICKS)}"), [], "although sampling.temperature=0"),
    "seed": (lambda request: completion(f"{next(TICKS)}"), ["sampling.temperature=0.7"], "ignores sampling.seed"),
}
WEAK = {
    "never calls": lambda request: completion("Hm.", usage=(length_of(request), 2)),
    "garbles its call": with_tools(completion('<tool_call>{"name": "get_code", "arguments": {door}</tool_call>')),
    "breaks the parser": with_tools((500, {"error": "Failed to parse input at pos 3"})),
    "rambles": lambda request: completion("la " * 16, finish_reason="length"),
    "says nothing": lambda request: completion(""),
}


@pytest.mark.parametrize("command", ["doctor", "run"])
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_setup_is_caught_with_its_fix(cli, server, fault, command):
    server.respond, overrides, fix = BROKEN[fault]
    said = cli(command, *server.overrides, *SMALL, *overrides, code=3)
    assert fix in said
    assert "rollout.preflight=false" in said.splitlines()[-1]
    assert all("Compute" not in str(request) or request["max_tokens"] == 1 for request in server.requests)


@pytest.mark.parametrize("doubt", DOUBTFUL)
def test_what_leaves_the_scores_true_is_only_a_warning(cli, server, doubt):
    server.respond, overrides, warning = DOUBTFUL[doubt]
    server.render = json.dumps
    said = cli("run", *server.overrides, *SMALL, *overrides)
    (recorded,) = report("run")["warnings"]
    assert warning in recorded
    assert f"Warning: {recorded}" in said


def test_a_name_that_is_none_of_several_is_refused(cli, server):
    server.models = ["one", "two"]
    assert "it lists one, two" in cli("doctor", *server.overrides, code=3)


def test_a_url_without_v1_is_caught(cli, server):
    assert "ends in /v1" in cli("doctor", *server.overrides, f"engine.base_url={server.url[:-3]}", code=3)


@pytest.mark.parametrize("habit", WEAK)
def test_a_weak_model_passes(cli, server, habit):
    server.respond = WEAK[habit]
    assert "Ready to run" in cli("doctor", *server.overrides, *SMALL)


def test_a_sound_server_passes_every_check(cli, server):
    server.respond = lambda request: SOUND(request) | {"usage": {"prompt_tokens": len(json.dumps(request))}}
    said = cli("doctor", *server.overrides, "tool_mode=required", "sampling.temperature=0.7")
    assert said.count("unchecked") == 0
    for check in ("a tool call is parsed", "forces a call", "temperature and seed take effect", "fits the context"):
        assert check in said


def test_a_check_that_cannot_be_made_is_never_ok(cli, server):
    server.respond = lambda request: SOUND(request) | {"usage": None}
    said = cli("doctor", *server.overrides, *SMALL)
    assert "fits the context" not in said
    assert "Could not check whether the server cuts a long prompt" in said
    assert "Ready to run, but 2 checks could not be made" in said
    cli("run", *server.overrides, *SMALL)
    assert "Could not check what reaches the model" in " ".join(cli.out.split())
