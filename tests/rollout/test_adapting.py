"""Sound servers whose template refuses a history, or whose parser removes text."""

import json
import re

import pytest
from support.runs import SMALL, report, scores, turns
from support.server import agent, completion, unmerged
from support.stages import play_and_score

from toolgauge.rollout.request import RequestFormat

pytestmark = pytest.mark.slow

SOUND = agent("oracle")
REFUSALS = {
    "vLLM": lambda text: (400, {"error": {"message": text, "type": "BadRequestError", "param": None}}),
    "llama.cpp": lambda text: (500, {"error": {"message": f"Error: Jinja Exception: {text}", "type": "server_error"}}),
    "no reason given": lambda text: (500, {"detail": "Internal Server Error"}),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_parallel_calls_go_back_one_at_a_time_where_the_template_demands_it(server, refusal):
    def respond(request):
        if any(len(message.get("tool_calls", ())) > 1 for message in request["messages"]):
            return REFUSALS[refusal]("This model only supports single tool-calls at once!")
        if "tools" in request and request["messages"][-1]["role"] == "user":
            return completion("Two.", [("lookup_signal", {"record_id": name}) for name in "ab"])
        return completion("Done.")

    server.respond = respond
    play_and_score(*server.overrides, *SMALL, "tool_mode=auto", "rollout.preflight=false")
    assert set(scores()["status"]) == {"completed"}
    assert {len(turn["steps"][0]["calls"]) for turn in turns()} == {2}
    history = server.requests[-1]["messages"][2:]
    assert [(message["role"], message["content"][:4]) for message in history[::2]] == [
        ("assistant", "Two."),
        ("assistant", ""),
    ]
    assert [message["tool_calls"][0]["id"] for message in history[::2]] == [
        each["tool_call_id"] for each in history[1::2]
    ]
    assert report("run")["traffic"]["history_rewrites"] == ["one_call_per_message"]


def like_gemma(refuse):
    def respond(request):
        if {message["role"] for message in request["messages"]} - {"user", "assistant"}:
            return refuse("System role not supported")
        return SOUND(unmerged(request))

    return respond


@pytest.mark.parametrize("preflight", ["true", "false"])
@pytest.mark.parametrize("refusal", REFUSALS)
def test_the_system_prompt_moves_where_the_template_has_no_such_role(cli, server, refusal, preflight):
    server.respond = like_gemma(REFUSALS[refusal])
    said = cli("run", *server.overrides, *SMALL, "tool_mode=[none,prompted]", f"rollout.preflight={preflight}")
    assert said.count("has no system role") == 1
    assert scores().query("not control")["success"].all()


def test_a_rewrite_survives_a_replay_and_shows_in_transcripts_and_comparisons(cli, server):
    words = ["run", *server.overrides, *SMALL, "tool_mode=prompted"]
    cli(*words, "out=plain")
    server.respond = like_gemma(REFUSALS["vLLM"])
    for _ in range(2):
        server.requests = []
        cli(*words, "model.revision=v1")
    assert server.requests == []
    assert report("run")["traffic"]["history_rewrites"] == ["system_in_first_message"]
    assert "candidate's requests were rewritten for its server: system_in_first_message" in cli(
        "compare", "plain", "out"
    )
    example = scores()["example_id"][0]
    assert re.search(r"first user .*<tool_call>", cli("show", "out", example), re.DOTALL)
    assert re.search(r"system .*<tool_call>", cli("show", "plain", example), re.DOTALL)


def test_the_system_prompt_never_joins_an_assistants_greeting():
    texts = {"system": "Be brief.", "assistant": "Welcome!", "user": "Hi."}
    messages = [{"role": role, "content": text} for role, text in texts.items()]
    sent = RequestFormat("model", {}, (), False, rewrites=("system_in_first_message",)).as_sent({"messages": messages})
    assert [each["content"] for each in sent["messages"]] == ["Welcome!", "Be brief.\n\nHi."]


def test_a_template_without_a_tool_role_is_pointed_to_prompted(cli, server):
    server.respond = like_gemma(REFUSALS["vLLM"])
    assert "Use tool_mode=prompted" in cli("run", *server.overrides, *SMALL, code=3)


def test_an_outage_rewrites_no_prompt(server):
    server.respond = lambda request: (500, {}) if len(server.requests) <= 2 else SOUND(request)
    quiet = ["rollout.preflight=false", "rollout.max_retries=0", "rollout.concurrency=1", "rollout.max_error_rate=1"]
    play_and_score(*server.overrides, *SMALL, *quiet)
    assert report("run")["traffic"]["history_rewrites"] == []


def like_vllm(script, removed=r"<tool_call>.*"):
    """A parser that removes calls from the text, behind vLLM's way of returning tokens: here, one a character."""

    def respond(request):
        reply = script(request)
        choice = reply["choices"][0]
        text = choice["message"]["content"] or ""
        choice["token_ids"] = [*map(ord, text), 0] if request.get("return_token_ids") else None
        choice["message"]["content"] = re.sub(removed, "", text, flags=re.DOTALL) or None
        return reply

    return respond


@pytest.fixture
def vllm(server):
    server.detokenize = lambda tokens: "".join(map(chr, tokens))
    return server


def test_removed_calls_are_restored_and_kept_in_the_journal(cli, vllm):
    vllm.respond = like_vllm(SOUND, r'<tool_call>.*|^\{"name".*')
    words = ["run", *vllm.overrides, "model.revision=v1", *SMALL, "task=[coherence,repair]", "tool_mode=prompted"]
    for _ in range(2):
        vllm.requests = []
        cli(*words)
        assert scores()["success"].all()
    assert vllm.requests == []


def test_a_broken_call_that_the_parser_removed_is_still_an_attempt(vllm):
    vllm.respond = like_vllm(lambda request: completion("<think>Hm.</think><tool_call>{broken"))
    play_and_score(*vllm.overrides, *SMALL, "tool_mode=auto", "rollout.preflight=false")
    assert set(scores()["failed_at"]) == {"call"}
    assert {turn["steps"][0]["text"] for turn in turns()} == {"<tool_call>{broken"}


def test_a_journal_of_replies_that_may_have_lost_text_is_not_reused(cli, vllm, monkeypatch):
    vllm.respond = like_vllm(SOUND)
    words = ["run", *vllm.overrides, "model.revision=v1", *SMALL, "tool_mode=prompted", "rollout.preflight=false"]
    with monkeypatch.context() as as_the_first_release_did:
        as_the_first_release_did.setattr("toolgauge.rollout.adapting.field_for_text", lambda *_: None)
        cli(*words)
    assert not scores()["success"].all()
    cli(*words)
    assert scores()["success"].all()


def test_without_the_tokens_text_a_prompted_run_is_refused(cli, server):
    call = json.dumps({"name": "get_code", "arguments": {"door": "blue"}})
    server.respond = like_vllm(lambda request: completion(f"<tool_call>{call}</tool_call>", usage=(100, 15)))
    said = cli("run", *server.overrides, *SMALL, "tool_mode=prompted", code=3)
    assert "/detokenize is out of reach" in said
    assert "Its tool parser removes what looks like a call" in said
    assert "came back empty" in cli("run", *server.overrides, *SMALL, "task=repair", "rollout.preflight=false", code=3)


def test_replies_that_could_not_be_checked_are_asked_for_again(cli, server):
    server.respond = like_vllm(SOUND)
    words = ["run", *server.overrides, "model.revision=v1", *SMALL, "tool_mode=prompted", "rollout.preflight=false"]
    assert "/detokenize is out of reach" in cli(*words)
    server.detokenize = lambda tokens: "".join(map(chr, tokens))
    cli(*words)
    assert scores()["success"].all()


def test_a_failing_detokenize_is_an_error_and_no_score(cli, vllm):
    vllm.respond, vllm.detokenize = like_vllm(SOUND), lambda tokens: 1 / 0
    cli("run", *vllm.overrides, *SMALL, "tool_mode=prompted", "rollout.preflight=false", code=3)
    assert set(scores()["status"]) == {"server_error"}


@pytest.mark.parametrize(
    ("roles", "sent"),
    [
        ("system system user", ["system: 0 1", "user: 2"]),
        ("user assistant system user", ["user: 0", "assistant: 1", "user: 2 3"]),
        ("system user system assistant user", ["system: 0", "user: 1 2", "assistant: 3", "user: 4"]),
        ("user assistant tool system", ["user: 0", "assistant: 1", "tool: 2", "user: 3"]),
    ],
)
def test_a_later_system_message_keeps_its_place_and_its_words(roles, sent):
    messages = [{"role": role, "content": str(at)} for at, role in enumerate(roles.split())]
    rewritten = RequestFormat("model", {}, (), False, rewrites=("no_later_system_message",)).rewritten(messages)
    assert [" ".join([f"{message['role']}:", *message["content"].split()]) for message in rewritten] == sent
