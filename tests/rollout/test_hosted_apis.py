import asyncio
import re
import shlex
import time
from types import SimpleNamespace

import pytest
from support import hosted
from support.runs import SMALL, report, scores
from support.server import agent, completion

from toolgauge.rollout.client import asked_wait_s
from toolgauge.rollout.pace import Pace

SOUND = agent("oracle")
RUN = [*SMALL, "tool_mode=auto", "task.coherence.num_examples=6"]
QUIET = [*RUN, "rollout.preflight=false"]
LIMIT = "max_completion_tokens:4096"
# The mock, the name to ask for, the names that it lists, and what the one rerun adds.
PROVIDERS = {
    "OpenAI": (
        hosted.openai,
        "gpt",
        ["gpt", "gpt-mini"],
        f"model.thinking=null sampling.omit=[max_tokens] sampling.extra_body={{{LIMIT},reasoning_effort:none}}",
    ),
    "OpenAI, with a model that always reasons": (
        hosted.openai_that_always_reasons,
        "gpt",
        ["gpt"],
        f"model.thinking=null sampling.omit=[temperature,max_tokens] sampling.extra_body={{{LIMIT}}}",
    ),
    "Azure": (
        hosted.azure,
        "my-deployment",
        ["gpt", "gpt-mini"],
        f"model.thinking=null sampling.omit=[max_tokens] sampling.extra_body={{{LIMIT},reasoning_effort:none}}",
    ),
    "Gemini": (hosted.gemini, "flash", ["models/flash", "models/pro"], "model.thinking=null sampling.omit=[seed]"),
    "Claude": (hosted.claude, "claude", ["claude"], "sampling.omit=[top_p]"),
    "Ollama": (hosted.ollama, "qwen", ["qwen:latest"], "sampling.extra_body={reasoning_effort:none}"),
    "OpenRouter": (hosted.openrouter, "a/b", ["a/b", "a/c"], ""),
}


@pytest.mark.parametrize("stream", ["false", "true"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_run_works_after_one_rerun_at_most(cli, server, provider, stream):
    server.respond, name, server.models, expected = PROVIDERS[provider]
    command = ["run", *server.overrides, f"model.name={name}", *RUN, f"rollout.stream={stream}"]
    advised = shlex.split(re.search("[Aa]dd: (.*)", cli(*command, code=3))[1]) if expected else []
    assert advised == expected.split()
    cli(*command, *advised)
    assert scores()["success"].all()
    assert "tools" in report("run")["prompt"]["arrives"]


def test_the_advice_covers_a_field_that_only_a_task_sends(cli, server, bfcl_wheel, monkeypatch):
    monkeypatch.setattr("toolgauge.tasks.bfcl.source.cached_wheel", lambda: bfcl_wheel)
    server.respond, name, server.models, _ = PROVIDERS["Gemini"]
    said = cli("doctor", *server.overrides, f"model.name={name}", "task=bfcl", "num_examples=2", code=3)
    assert "sampling.omit=[seed,store]" in said


def test_a_name_that_the_provider_lacks_is_refused_with_its_list(cli, server):
    server.respond, _, server.models, _ = PROVIDERS["Gemini"]
    assert "no model 'flush'; it lists models/flash" in cli("doctor", *server.overrides, "model.name=flush", code=3)


def at_first(server, reply):
    server.respond = lambda request: reply if len(server.requests) == 1 else SOUND(request)


def test_geminis_broken_call_is_the_models_failure_and_is_not_drawn_again(cli, server):
    at_first(server, completion(finish_reason="function_call_filter: MALFORMED_FUNCTION_CALL"))
    cli("run", *server.overrides, *QUIET)
    assert scores().query("not success")["status"].tolist() == ["unparsable"]


@pytest.mark.parametrize("provider", hosted.FLAGGED)
def test_one_flagged_prompt_costs_one_turn(cli, server, provider):
    at_first(server, hosted.FLAGGED[provider])
    assert "1 turn failed through no fault of the model" in " ".join(cli("run", *server.overrides, *QUIET).split())
    assert report("run")["episodes"] == {"completed": 5, "filtered": 1}


def test_many_flagged_prompts_fail_the_run(cli, server):
    server.respond = lambda request: hosted.FLAGGED["Azure"] if len(server.requests) <= 2 else SOUND(request)
    assert "2 filtered" in cli("run", *server.overrides, *QUIET, code=3)


@pytest.mark.parametrize(("status", "code"), [(402, 402), (429, "insufficient_quota")])
def test_no_credit_is_not_called_a_wrong_key(cli, server, status, code):
    at_first(server, (status, {"error": {"message": "Insufficient credits.", "code": code}}))
    assert "run out of credit" in cli("run", *server.overrides, *QUIET, code=3)


def limited(count, window_s, respond=SOUND):
    """It takes so many requests in any such window, and says nothing of when to come back."""
    taken = []

    def within_the_limit(request):
        now = time.monotonic()
        if sum(now - at < window_s for at in taken) >= count:
            return 429, [{"error": {"code": 429, "message": "Quota exceeded.", "status": "RESOURCE_EXHAUSTED"}}]
        taken.append(now)
        return respond(request)

    return within_the_limit


def test_a_rate_limit_loses_no_episode_and_is_no_second_chance(cli, server):
    server.respond = limited(15, 0.3)
    cli("run", *server.overrides, *QUIET, "task.coherence.num_examples=48", "rollout.max_retries=0")
    assert scores()["success"].tolist() == [True] * 48
    assert report("run")["traffic"]["retries"] > 0
    assert report("run")["traffic"]["replies_after_5xx"] == 0


def test_a_limit_that_will_not_lift_soon_stops_the_run(cli, server):
    server.respond = lambda request: (
        429,
        [{"error": {"message": "Daily quota.", "details": [{"retryDelay": "7200s"}]}}],
    )
    assert "Run again when the limit has lifted" in cli("run", *server.overrides, *QUIET, code=3)


def test_a_request_that_is_over_the_limit_by_itself_fails_alone(cli, server):
    at_first(server, (429, {"error": {"message": "Request too large for gpt on tokens per min (TPM): Limit 30000"}}))
    cli("run", *server.overrides, *QUIET, "rollout.max_error_rate=0.5")
    assert report("run")["episodes"] == {"completed": 5, "request_error": 1}


def test_the_wait_is_read_from_the_header_or_the_body():
    assert asked_wait_s("12") == 12
    assert asked_wait_s(None, b'[{"error": {"details": [{"retryDelay": "37.5s"}]}}]') == 37.5
    assert asked_wait_s("soon") == 0


def test_one_refusal_holds_back_every_request():
    async def waiting_requests():
        pace = Pace()
        pace.slow_down(time.monotonic(), asked_s=300)
        requests = [asyncio.create_task(pace.wait()) for _ in range(3)]
        _, waiting = await asyncio.wait(requests, timeout=0.01)
        return len(waiting)

    assert asyncio.run(waiting_requests()) == 3


def test_the_refusals_of_one_spent_quota_do_not_slow_what_follows_it(monkeypatch):
    clock = SimpleNamespace(now=1000.0)
    monkeypatch.setattr("toolgauge.rollout.pace.time", SimpleNamespace(monotonic=lambda: clock.now))
    pace = Pace()
    for _ in range(20):
        pace.slow_down(clock.now, asked_s=0)
        clock.now += 6
    pace.speed_up()
    assert pace.slow_down(clock.now, asked_s=0) < 1
