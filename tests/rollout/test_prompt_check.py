"""What reaches the model, behind templates that drop things. The templates here are written for these tests."""

import json
import re
from datetime import date
from pathlib import Path

import pytest
from support.runs import SMALL, checkpoint, logged, report, scores, turns
from support.server import agent, completion, without_a_parser
from support.stages import play_and_score, preflight

from toolgauge.conversation.markup import whole_call_in
from toolgauge.engines.chat_template import ChatTemplate

pytestmark = pytest.mark.slow

SOUND = agent("oracle")
TEACHES = 'Write <tool_call>\n{"name": <its name>, "arguments": <its arguments>}\n</tool_call>'
LOOKUPS = [*SMALL, "tool_mode=auto", "task.coherence.task_families=lookup_required"]


def template(tools="{{ tools | tojson }}", calls="message.tool_calls or []", text="true", before=""):
    return (
        f"{before}{tools}\n{{% for message in messages %}}[{{{{ message.role }}}}]"
        f"{{% if {text} %}}{{{{ message.content }}}}{{% endif %}}"
        f"{{% for call in {calls} %}}<tool_call>{{{{ call.function | tojson }}}}</tool_call>{{% endfor %}}"
        "[end]\n{% endfor %}"
    )


def serve(server, source, route="/apply-template", respond=SOUND):
    server.render, server.render_route, server.respond = ChatTemplate(source, source).prompt, route, respond
    server.detokenize = lambda tokens: "".join(map(chr, tokens))
    if route == "token counts":

        def counted(request):
            reply = respond(request)
            return reply | {"usage": reply["usage"] | {"prompt_tokens": len(server.render(request))}}

        server.respond = counted


def local(source, weights="oracle"):
    overrides = checkpoint(weights)
    Path("checkpoint/chat_template.jinja").write_text(source)
    return overrides


ROUTES = ["/apply-template", "/tokenize", "_debug_render_only", "token counts"]
NAMES_ONLY = "{% for tool in tools or [] %}{{ tool.function.name }}: {{ tool.function.description }}{% endfor %}"
FIRST_CALL = "(message.tool_calls or [])[:1]"
LOSSY = {
    "schemas": (
        template(tools=NAMES_ONLY),
        ["parameter descriptions", "enums", "limits such as minimum", "nested schemas", "nested descriptions"],
    ),
    "calls": (template(calls="[]"), ["earlier calls", "a second parallel call"]),
    "second call": (template(calls=FIRST_CALL), ["a second parallel call"]),
    "text": (template(text="not message.tool_calls"), ["text beside a call"]),
    "late system": (
        template(text="message.role != 'system' or messages[-1].role != 'tool'"),
        ["the system prompt after a result"],
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("loss", LOSSY)
def test_what_an_endpoint_drops_is_found_by_each_route(server, route, loss):
    source, parts = LOSSY[loss]
    serve(server, source, route)
    prompt = preflight(*server.overrides, *LOOKUPS, "model.max_model_len=9000", "engine.as_deployed=true").prompt
    assert (prompt.seen_by, list(prompt.dropped)) == (route, parts)


def test_a_dropped_part_that_no_request_holds_is_only_named(cli, server):
    source, parts = LOSSY["second call"]
    serve(server, source)
    cli("run", *server.overrides, *LOOKUPS)
    record = report("run")
    assert (record["prompt"]["dropped"], record["traffic"]["history_rewrites"]) == (parts, [])
    assert f"never gets {parts[0]}" in " ".join(cli("show", "out").split())
    assert "What reaches the model" in Path("out/reports/report.html").read_text()


@pytest.mark.parametrize("route", ROUTES)
def test_a_call_that_the_worked_example_invited_does_not_show_that_tools_arrive(cli, server, route):
    def copies_the_example(request):
        has_example = any("tool_calls" in message for message in request["messages"])
        return completion(calls=[("get_code", {"door": "blue"})]) if has_example else completion("Hm.")

    serve(server, template(tools=""), route, copies_the_example)
    assert "The tools never reach the model" in cli("run", *server.overrides, *LOOKUPS, code=3)


def test_a_gateway_that_leaves_tools_out_of_its_counts_is_not_blamed(server):
    def knows_its_tools(request):
        is_asked = "Strike the disc" in request["messages"][-1]["content"]
        return completion(calls=[("ring_gong", {"force": "soft"})]) if is_asked else SOUND(request)

    serve(server, template(tools=""), "token counts", knows_its_tools)
    play_and_score(*server.overrides, *LOOKUPS)
    assert report("run")["prompt"]["dropped"] == []


def test_todays_date_is_noticed_and_is_no_difference_between_days(cli, server):
    serve(server, template(before="Today is {{ strftime_now('%d %B %Y') }}."))
    assert "adds today's date" in cli("run", *server.overrides, *LOOKUPS)
    assert str(date.today().year) not in json.dumps(report("run")["prompt"])


def test_a_dropped_connection_does_not_hide_the_route_that_shows_the_prompt(server):
    serve(server, template())
    server.dropped_renders = 1
    play_and_score(*server.overrides, *LOOKUPS)
    assert (server.dropped_renders, report("run")["prompt"]["seen_by"]) == (0, "/apply-template")


def test_doctor_prints_the_prompts(cli, server):
    serve(server, template())
    said = cli("doctor", *server.overrides, *LOOKUPS, "--prompts")
    assert "the model gets the system prompt" in said
    assert "| [user]Open the cellar doors.[end]" in said


def test_compare_shows_how_two_templates_differ(cli, server):
    for name, source in (("a", template()), ("b", template(calls=FIRST_CALL, before="[bos]"))):
        serve(server, source)
        cli("run", *server.overrides, *LOOKUPS, f"out={name}")
    said = " ".join(cli("compare", "a", "b", "--all").split())
    assert "never gets a second parallel call" in said
    assert "[bos]" in said
    difference = json.loads(cli("compare", "a", "b", "--json"))["prompt_difference"]
    assert difference["parts"] == {"a second parallel call": ["arrives", "is dropped"]}
    assert "different prompts" not in cli("compare", "a", "a", "--all")


@pytest.mark.parametrize("has_preflight", [True, False])
def test_on_our_own_engine_calls_are_read_from_text_and_go_back_as_written(cli, has_preflight):
    engine = local(template(calls="[]", before=TEACHES), "without a parser")
    for out in ("asked", "replayed"):
        said = cli("run", *engine, *LOOKUPS, f"rollout.preflight={has_preflight}", f"out={out}")
        assert scores(out)["success"].all()
        assert "An app on this server would get no such repair" in " ".join(said.split())
        assert report("run", out)["traffic"]["history_rewrites"] == ["calls_as_text"]
        assert report("run", out)["prompt"]["restored"] == ["earlier calls", "a second parallel call"]
    assert len(logged("starts")) == 1
    sent_back = logged("requests")[-1]["messages"][2]
    assert list(sent_back) == ["role", "content"]
    assert sent_back["content"].startswith('<tool_call>  {"name": "lookup_signal"')


@pytest.mark.parametrize(
    ("loss", "repair"), [("second call", "one_call_per_message"), ("late system", "system_in_first_message")]
)
def test_on_our_own_engine_other_losses_are_repaired(loss, repair):
    source, parts = LOSSY[loss]
    play_and_score(*local(source), *LOOKUPS, "model.tool_parser=hermes")
    record = report("run")
    assert (record["prompt"]["restored"], record["traffic"]["history_rewrites"]) == (parts, [repair])


def test_on_our_own_engine_dropped_calls_stop_a_run_where_no_repair_is_certain(cli):
    engine = [*local(template(calls="[]")), "model.tool_parser=hermes"]
    assert "No repair is certain" in cli("run", *engine, *LOOKUPS, code=3)
    cases = [*SMALL, "tool_mode=auto", "task=cases", "task.cases.num_examples=40"]  # only some send a call back
    assert "No repair is certain" in cli("run", *engine, *cases, code=3)


def test_an_endpoint_without_a_parser_stops_and_names_the_setting_that_reads_its_calls(cli, server):
    serve(server, template(calls="[]", before=TEACHES), respond=without_a_parser)
    assert "set model.tool_parser=text" in cli("run", *server.overrides, *LOOKUPS, code=3)
    play_and_score(*server.overrides, *LOOKUPS, "model.tool_parser=text")
    assert scores()["success"].all()
    assert {turn["steps"][0]["flags"][0] for turn in turns()} == {"calls_read_from_text"}


def test_calls_left_as_text_stop_a_run_whose_preflight_saw_no_call(cli, server):
    server.respond = lambda request: completion("Hm.") if "get_code" in str(request) else without_a_parser(request)
    assert "the server left it as text" in cli("run", *server.overrides, *LOOKUPS, code=3)


@pytest.mark.parametrize("loss", ["calls", "second call", "late system"])
def test_an_endpoint_that_drops_what_a_request_needs_is_scored_only_as_deployed(cli, server, loss):
    def calls_twice(request):
        if "lookup_signal" not in str(request):
            return SOUND(request)
        calls = [("lookup_signal", {"record_id": name}) for name in "ab"]
        return completion(calls=calls) if request["messages"][-1]["role"] == "user" else completion("Done.")

    source, parts = LOSSY[loss]
    serve(server, source, respond=calls_twice)
    said = cli("run", *server.overrides, *LOOKUPS, code=3)
    assert f"leaves {parts[0]} out of the prompt" in said
    cli("run", *server.overrides, *LOOKUPS, re.search(r"set (engine.as_deployed=true)", said)[1])


def test_a_large_share_of_calls_left_as_text_is_said_although_the_preflight_saw_a_call(cli, server):
    cli("run", *server.overrides, *LOOKUPS, "out=sound")
    server.respond = lambda request: (SOUND if "get_code" in str(request) else without_a_parser)(request)
    said = cli("run", *server.overrides, *LOOKUPS, "engine.as_deployed=true")
    assert "may be the server's parser" in " ".join(said.split())
    assert "whole calls left as text" in " ".join(cli("compare", "sound", "out").split())


@pytest.mark.parametrize(
    "text",
    [
        "call:get_code{door:blue}",
        'get_code{"door": "blue"}',
        'functions.get_code:0{"door": "blue"}',
        'functionget_code\n```json\n{"door": "blue"}\n```',
    ],
)
def test_a_call_whose_special_tokens_were_dropped_stops_the_preflight(cli, server, text):
    server.respond = lambda request: completion(text) if "tools" in request else SOUND(request)
    assert "special tokens may have been dropped" in cli("doctor", *server.overrides, *LOOKUPS, code=3)


@pytest.mark.parametrize(
    "text", ["I will use get_code {if I may}.", 'get_code{"door": "blue"', "get_code", '<tool_call>{"name": "get_code"']
)
def test_a_weak_models_half_call_is_not_a_whole_one(text):
    assert whole_call_in(text, ["get_code"]) is None


def test_the_context_is_that_of_one_slot(cli, server):
    server.listed = {"meta": {"n_ctx": 256}}
    said = cli("doctor", *server.overrides, *LOOKUPS, code=3)
    assert re.search("in a context of 256.*slots has only its share", said)


def test_a_server_that_could_parse_no_call_at_all_is_doubted(cli, server):
    refusal = (500, {"error": "The model produced output that does not match the expected peg-native format"})
    server.respond = lambda request: refusal if "tools" in request else SOUND(request)
    assert "it parsed no call at all" in " ".join(cli("run", *server.overrides, *LOOKUPS).split())


def test_a_bare_call_to_a_made_up_tool_is_an_attempt_and_not_restraint(server):
    server.respond = lambda request: completion('{"name": "web_search", "arguments": {"query": "a joke"}}')
    play_and_score(*server.overrides, *SMALL, "task=cases", "task.cases.num_examples=40", "rollout.preflight=false")
    assert not scores()["success"].any()
