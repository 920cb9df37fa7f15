"""No secret in any setting reaches a file, a page or a comment."""

import json
from pathlib import Path

import pandas as pd
import pytest
from support.runs import SMALL, checkpoint, program, report
from support.server import agent

from toolgauge.io.secrets import secrets_of, without_secrets

KEY = "hunter2-pw"
SHAPED = "A1b2C3d4E5f6G7h8I9j0K1"


@pytest.mark.parametrize(
    "settings",
    [
        {"command": ["serve", "--api-key", KEY]},
        {"command": f"env HF_TOKEN={KEY} vllm serve"},
        {"command": f"serve --admin_password '{KEY} too' --port 1"},
        {"command": ["docker", "run", "-e", f"MY_KEY={KEY}"]},
        {"extra_args": [f"--hf-token={KEY}"]},
        {"extra_args": ["--header", f"Authorization: Bearer {KEY}"]},
        {"extra_args": [json.dumps({"store": {"token": KEY}})]},
        {"extra_args": [f"redis://me:{KEY}@host"]},
        {"extra_args": [f"https://host/?a=1&key={KEY}&b=2"]},
        {"extra_args": [f"sk-{KEY}"]},
        {"command": ["serve", "--api-key", "first-one", KEY, "--port", 1]},
        {"command": f"serve --api-keys first-one {KEY} --port 1"},
        {"command": f"env API_KEYS=first-one,{KEY} HF_TOKEN_READ={KEY} serve"},
        {"command": f"serve --password first&{KEY} --jwt {KEY} --passphrase {KEY} --db-pwd {KEY}"},
        {"command": f"fetch -u me:{KEY} x"},
        {"command": ["fetch", "-u", f"me:{KEY}"]},
        {"extra_args": ["-H", f"Authorization: Token {KEY}"]},
        {"extra_args": ["-H", f"X-Upstream: Bearer {KEY}"]},
        {"extra_args": ["-H", f"Cookie: a=b; sid={KEY}"]},
        {"extra_args": [f"redis://me:{KEY}/too@host"]},
        {"extra_body": {"api_keys": [KEY], "backend_token": KEY}},
        {"extra_body": {"user": SHAPED}},
        {"extra_body": {"headers": {"x-litellm-key": KEY}}},
        {"extra_body": {"credentials": {"any": [KEY]}}},
        {"task": {"mine": {"apiKey": KEY}}},
        {"task": {"mine": {"note": f"use sk-proj-{SHAPED}"}}},
        {"task": {"mine": {"note": "from-the-environment"}}},
    ],
    ids=str,
)
def test_a_secret_is_hidden_however_it_is_given(settings, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")
    hidden = without_secrets(settings)
    assert not any(secret in str(hidden) for secret in (KEY, SHAPED, "from-the-environment", "too"))
    assert "[key]" in str(hidden)
    assert without_secrets(hidden) == hidden
    assert secrets_of(settings)


def test_ordinary_settings_are_left_alone():
    settings = {
        "model": {"name": "hf_checkpoint_000123", "pin": f"org/m@{'a1' * 20}", "revision": "a1" * 20},
        "task": {"mine": {"key": "name", "sort_key": "id", "max_tokens": 5, "file": "sk-learn-cases.yaml"}},
        "engine": {
            "api_key_env": "MY_KEY",
            "command": [f"/opt/{SHAPED}/vllm", "serve", "--tokenizer", "org/t", "--code-revision", "a1" * 20],
            "extra_args": ["--max-num-batched-tokens", 512, "--override-kv", "tokenizer.ggml.add_bos_token=bool:false"],
        },
        "sampling": {"extra_body": {"stop_token_ids": [2], "eos_token": "</s>", "top_k": 20, "logprobs": True}},
    }
    assert without_secrets(settings) == settings


@pytest.mark.parametrize(
    "settings",
    [
        {"extra_body": {"prompt_cache_key": "shop", "think_start_token": "<t>", "add_sep_token": "yes"}},
        {"command": f"docker run -u 1000:1000 image@sha256:{'a1' * 32} --revision {'a1' * 20} --no-auth --port 1"},
        {"command": ["serve", "--no-auth", "model", "--auth", "--port", "1", "http://host:80/a@b"]},
        {"task": {"secret": {"_target_": "mine.TASK", "num_examples": 5}}},
    ],
    ids=str,
)
def test_what_only_resembles_a_secret_is_left_alone(settings):
    assert without_secrets(settings) == settings


@pytest.mark.parametrize("typed", ["sampling.extra_body={api_key:%s", "engine.comand=[serve,--api-key,%s]"])
def test_an_override_that_is_refused_is_not_quoted_with_its_secret(cli, typed):
    assert KEY not in cli("run", typed % KEY, code=2)


def everything_in(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    texts = (
        pd.read_parquet(each).to_csv() if each.suffix == ".parquet" else each.read_text(errors="replace")
        for each in files
    )
    return "".join([*map(str, files), *texts])


def test_no_secret_reaches_a_run_a_sweep_a_page_or_a_comment_even_where_the_server_quotes_it(cli, server):
    server.respond = lambda r: (
        (400, {"error": f"no {r['api_key']}"}) if len(server.requests) == 3 else agent("oracle")(r)
    )
    lenient = [*server.overrides, *SMALL, "rollout.preflight=false", "rollout.max_error_rate=1"]
    said = cli("run", *lenient, f"sampling.extra_body={{api_key:{KEY}}}", "out=runs/a")
    assert "no [key]" in str(report("run", "runs/a")["first_errors"])
    said += cli("run", "-m", *lenient, f"sampling.extra_body={{api_key:{KEY}1}},{{api_key:{KEY}2}}", "out=runs/sweep")
    assert "had one in sampling.extra_body.api_key" in cli("gate", "runs/a", code=2)
    said += cli("gate", "runs/a", f"sampling.extra_body.api_key={KEY}", "--markdown", "--html", "runs/a.html", code=4)
    assert server.requests[-1]["api_key"] == KEY
    assert KEY not in said + everything_in("runs")

    record = report("run", "runs/a")  # as an earlier release wrote it
    record["config"]["engine"]["command"] = ["serve", "--api-key", KEY]
    Path("runs/a/reports/run.json").write_text(json.dumps(record))
    assert KEY not in cli("compare", "runs/a", "runs/gate", "--markdown") + cli(
        "compare", "runs/a", "runs/gate", "--json"
    )


def test_no_secret_is_quoted_from_an_engines_log(cli):
    command = program("bin/serve", 'echo "ValueError: bad $*"; exit 1')
    said = cli("run", *checkpoint("oracle"), f"engine.command=[{command},--password,{KEY}]", *SMALL, code=3)
    assert "--password [key]" in said
    assert KEY not in said + everything_in("cache/logs")
