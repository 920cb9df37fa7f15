"""Faults that show only in the replies to a run's own requests."""

import json
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import checkpoint, report, scores
from support.server import agent, completion

from toolgauge.conversation.markup import write_call

SOUND = agent("oracle")
CASES = ["task=cases", "task.cases.file=cases.json", "tool_mode=auto", "baselines=false", "out=out"]


def write_cases(count):
    cases = [{"user": f"Dim to {n}", "expect": [{"name": "dim", "arguments": {"level": n}}]} for n in range(count)]
    Path("cases.json").write_text(json.dumps({"tools": [tool("dim", level={"type": "integer"})], "cases": cases}))


def on_cases(reply_for):
    """Passes the preflight. `reply_for` gets a case's level, and gives None for the right reply."""

    def respond(request):
        asked = request["messages"][-1]["content"]
        if not asked.startswith("Dim to"):
            return SOUND(request)
        level = int(asked.split()[2])
        return reply_for(level) or completion(calls=[("dim", {"level": level})])

    return respond


def repeating(character="!"):
    return completion(character * 16, finish_reason="length")


@pytest.mark.parametrize("command", ["doctor", "run"])
@pytest.mark.parametrize("token", ["!", "<unk>"])
def test_nan_logits_stop_the_preflight(cli, server, command, token):
    write_cases(1)
    server.respond = lambda request: repeating(token)
    assert "logits are likely NaN" in cli(command, *server.overrides, *CASES, code=3)


def test_nan_on_the_real_prompts_alone_is_no_regression_and_is_not_kept(cli, server):
    write_cases(6)
    server.respond = on_cases(lambda level: None)
    cli("run", *server.overrides, *CASES, "out=before")
    server.respond = on_cases(lambda level: repeating())
    assert "6 of 6 replies are only one token" in cli("gate", "before", "model.revision=v2", code=3)
    server.respond = on_cases(lambda level: None)
    cli("run", *server.overrides, *CASES, "model.revision=v2")
    assert scores()["success"].all()


def test_a_weak_model_that_loops_at_times_is_scored(cli, server):
    write_cases(6)
    server.respond = on_cases(lambda level: repeating() if level < 3 else None)
    cli("run", *server.overrides, *CASES)
    assert scores()["status"].tolist().count("truncated") == 3


def test_a_sweep_lists_a_model_with_nan_logits_as_failed_and_goes_on(cli):
    checkpoint("nan", "broken")
    engine = checkpoint("oracle", "sound")
    small = ["task=coherence", "num_examples=2", "baselines=false", "audit.enabled=false", "out=out"]
    cli("run", "-m", *engine, *small, "model.name=broken,sound", code=3)
    broken, sound = json.loads(Path("out/sweep.json").read_text())["jobs"]
    assert "NaN" in broken["error"]
    assert sound["error"] is None


def test_replies_that_are_all_empty_at_the_limit_are_no_score(cli, server):
    write_cases(3)
    server.respond = on_cases(lambda level: completion("", finish_reason="length"))
    assert "3 of 3 replies reached the token limit and came back empty" in cli("run", *server.overrides, *CASES, code=3)


def as_mistral_writes(name, arguments):
    return f"[TOOL_CALLS]{name}[ARGS]{json.dumps(arguments)}"


def template_with(write):
    def render(request):
        calls = (call["function"] for message in request["messages"] for call in message.get("tool_calls", ()))
        texts = [message["content"] for message in request["messages"]]
        written = (write(call["name"], json.loads(call["arguments"])) for call in calls)
        return json.dumps([request.get("tools"), texts]) + "".join(written)

    return render


def test_one_call_as_text_behind_an_unseen_template_may_be_the_models_slip(cli, server):
    write_cases(40)
    server.respond = on_cases(lambda level: completion(write_call("dim", {"level": level})) if level == 7 else None)
    assert "may be the server's parser" in " ".join(cli("run", *server.overrides, *CASES).split())


@pytest.mark.parametrize("shows_prompts", [True, False])
@pytest.mark.parametrize("write", [write_call, as_mistral_writes])
def test_right_calls_that_the_parser_leaves_as_text_stop_the_run(cli, server, write, shows_prompts):
    write_cases(40)
    server.render = template_with(write) if shows_prompts else None
    server.render_route, server.detokenize = "/tokenize", lambda tokens: "".join(map(chr, tokens))
    server.respond = on_cases(lambda level: completion(write("dim", {"level": level})) if level < 6 else None)
    said = cli("run", *server.overrides, *CASES, code=3)
    assert "6 of 40 calls came back as text" in said
    assert "engine.as_deployed=true" in said
    cli("run", *server.overrides, *CASES, "engine.as_deployed=true")
    assert scores()["success"].sum() == 34


def test_a_rare_one_is_named_as_the_servers_doing(cli, server):
    write_cases(60)
    server.render = template_with(write_call)
    server.respond = on_cases(lambda level: completion(write_call("dim", {"level": level})) if level == 7 else None)
    said = " ".join(cli("run", *server.overrides, *CASES).split())
    (failed,) = scores().query("not success")["example_id"]
    assert f"Changed by the parser in example {failed}" in said
    assert "the server did not return it" in " ".join(cli("show", "out", failed).split())
    assert report("run")["parser_faults"]["first_changes"][0]["change"] is None  # git does not track these cases


def test_a_call_in_another_form_than_the_templates_is_the_models_mistake(cli, server):
    def as_qwen_writes(name, arguments):
        return f"<tool_call><function={name}><parameter=door>{arguments['door']}</parameter></function></tool_call>"

    write_cases(10)
    server.render = template_with(as_qwen_writes)
    server.respond = on_cases(lambda level: completion(write_call("dim", {"level": level})) if level < 5 else None)
    cli("run", *server.overrides, *CASES)
    assert report("run")["parser_faults"]["changed_a_sound_call"] == 0


def test_no_call_at_all_behind_a_server_that_shows_nothing_is_no_score(cli, server):
    write_cases(3)
    server.respond = lambda request: completion("I have no tools for that.") | {"usage": None}
    assert "A gateway may be dropping them" in cli("run", *server.overrides, *CASES, code=3)
    server.render = json.dumps
    cli("run", *server.overrides, *CASES)
    assert not scores()["success"].any()


def test_llama_servers_own_text_is_asked_for_and_its_slots_set_the_concurrency(cli, server):
    def like_llama_server(request):
        reply = on_cases(lambda level: None)(request) | {"timings": {"predicted_per_second": 1.0}}
        if request.get("verbose") and request["messages"][-1]["content"].startswith("Dim to"):
            level = request["messages"][-1]["content"].split()[2]
            text = '<tool_call>{"name": "dim", "arguments": {"level": 9, "level": LEVEL}}</tool_call>'
            reply["__verbose"] = {"content": text.replace("LEVEL", level), "prompt": "A long prompt."}
        return reply

    write_cases(5)
    server.respond = like_llama_server
    server.listed, server.props = {"owned_by": "llamacpp"}, {"total_slots": 3}
    said = cli("run", *server.overrides, *CASES)
    assert set(scores()["failed_at"]) == {"call"}
    assert "dropped or mended a broken call in 5 turns" in " ".join(said.split())
    assert "rollout.concurrency at 3" in " ".join(cli("show", "out", "--all").split())


def test_a_gateway_that_refuses_to_show_that_text_gets_a_setting(cli, server):
    def gateway(request):
        if "verbose" in request:
            return 400, {"error": {"message": "Unknown parameter: 'verbose'."}}
        return on_cases(lambda level: None)(request) | {"timings": {"predicted_per_second": 1.0}}

    write_cases(2)
    server.respond = gateway
    assert "Add: 'sampling.omit=[verbose]'" in cli("run", *server.overrides, *CASES, code=3)
    cli("run", *server.overrides, *CASES, "sampling.omit=[verbose]")
    assert scores()["success"].all()
