"""Marked secrets and marked words in every input, and where they end up."""

import json
import os
import stat
from pathlib import Path

import pandas as pd
import pytest
from support.live import LIVE, files, write_cases
from support.runs import SMALL, checkpoint, commit, logged, new_repository, shell, turns
from support.server import completion

from toolgauge.config.drift import conf_settings
from toolgauge.io.secrets import data_without_keys, keys_in_environment
from toolgauge.io.yaml import YamlFile

pytestmark = pytest.mark.slow

WORDS = "Quillon"  # stands in each text that a user or a model wrote
KEY = "sk-" + "Marked1Secret2Marked3Secret4"
PARAMETERS = {"type": "object", "properties": {"to": {"type": "object", "description": f"For {WORDS}."}}}
TOOL = {"type": "function", "function": {"name": "send", "description": f"Of {WORDS}.", "parameters": PARAMETERS}}
EXPECTED = {"to": {f"{WORDS} Street": WORDS}}
QUIET = ["rollout.preflight=false", "tool_mode=auto"]


def content_of(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_json()
    return path.read_bytes().decode(errors="replace")


def files_with(text, paths):
    return [str(path) for path in map(Path, paths) if path.is_file() and text in content_of(path)]


def write_private_log():
    call = {"id": "1", "type": "function", "function": {"name": "send", "arguments": json.dumps(EXPECTED)}}
    lines = []
    for number in range(4):
        messages = [{"role": "system", "content": f"Serve {WORDS}."}, {"role": "user", "content": f"{WORDS} {number}"}]
        lines.append(
            json.dumps({"tools": [TOOL], "messages": [*messages, {"role": "assistant", "tool_calls": [call]}]})
        )
    Path("log.jsonl").write_text("\n".join(lines))
    Path("log.jsonl").chmod(0o600)


def wrong_in_every_way(request):
    replies = [
        completion(calls=[("send", {"to": {f"{WORDS} Street": f"Not {WORDS}"}})]),
        completion(calls=[(f"tell {WORDS}", {})]),
        completion(f"No, {WORDS}."),
        (400, {"error": {"message": f"Cannot take {WORDS} with {request.get('api_key')}"}}),
    ]
    return replies[int(request["messages"][-1]["content"][-1])]


def test_neither_reaches_git_or_markdown_from_files_that_git_ignores(cli, server, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    new_repository()
    Path(".gitignore").write_text("/*.jsonl\n/*.csv\n/*.txt\n/cache\n")
    write_private_log()
    cli("import", "log.jsonl")
    Path("prompts.csv").write_text("prompt,family\n" + "".join(f"{WORDS} {n},notes\n" for n in range(20)))
    Path("prompt.txt").write_text(f"Never serve {WORDS}.")
    cli("init", "evals", "--cases", "cases.jsonl", "--endpoint", server.url, "--model", "fake")
    monkeypatch.chdir("evals")
    settings = [*QUIET, "sampling.extra_body={api_key:env:GATEWAY_KEY}", "audit.prompts=../prompts.csv"]
    cli("run", "--cfg", "job", *settings, "rollout.max_error_rate=0.5")
    Path("params.yaml").write_text(cli.out)
    server.respond = lambda _: completion(calls=[("send", EXPECTED)])
    shell("dvc", "repro")
    commit()
    assert server.requests[-1]["api_key"] == KEY

    server.respond = wrong_in_every_way
    cli("gate", "HEAD", "task.cases.system=../prompt.txt", "--max-broken=0", "--markdown", code=1)
    markdown = cli.out
    assert f"+ the system prompt: Never serve {WORDS}" in cli("compare", "HEAD", "runs/gate")
    for stage in ("resolve", "generate", "rollout", "score", "baseline", "audit", "aggregate", "report"):
        cli("stage", stage)
    cli("compare", "HEAD", ".", "--markdown")
    markdown += cli.out
    assert (WORDS in markdown, KEY in markdown, "failed at arguments" in markdown) == (False, False, True)
    assert WORDS in cli("show", ".", "--failures")
    cli("export", ".", "--oracle", "--keep-evaluated", "-o", "runs/train.jsonl")
    cli("compare", "HEAD", ".", "--html", "runs/page.html")

    commit()
    for revision in ("HEAD", "HEAD~1"):
        shell("git", "checkout", "-q", revision)
        assert files_with(WORDS, shell("git", "ls-files", "..").splitlines()) == []
    everything = [path for path in Path("..").rglob("*") if ".git" not in path.parts]
    assert files_with(KEY, everything) == []

    def anyone_can_read(path):
        inside = [path, *(folder for folder in path.parents if folder != Path(".."))]
        return all(part.stat().st_mode & (stat.S_IROTH | stat.S_IRGRP) for part in inside[:-1])

    made_from_the_log = [Path(name) for name in files_with(WORDS, everything) if "prompt" not in Path(name).name]
    assert len(made_from_the_log) > 10
    assert [path for path in [*made_from_the_log, Path("runs/page.html")] if anyone_can_read(path)] == []


def test_a_journal_is_as_private_as_the_cases(cli, server):
    write_private_log()
    cli("import", "log.jsonl")
    server.respond = lambda _: completion("No.")
    cli("run", *server.overrides, *QUIET, "task=cases", "task.cases.file=cases.jsonl", "model.revision=1")
    assert [stat.S_IMODE(path.stat().st_mode) for path in Path("cache").rglob("*.sqlite")] == [0o600]


def test_text_that_git_tracks_already_is_quoted(cli):
    new_repository()
    Path("cases.json").write_text(json.dumps({"tools": [TOOL], "cases": [{"user": WORDS, "expect": []}]}))
    shell("git", "add", "cases.json")
    cli("run", "engine=scripted", "task=cases", "task.cases.file=cases.json", "out=out")
    assert WORDS in cli("gate", "out", "engine.agent=idle", "--max-broken=0", "--markdown", code=1)


@pytest.mark.parametrize("written", [KEY, "'${oc.env:GATEWAY_KEY}'"])
def test_a_secret_is_refused_before_dvc_stores_it(cli, monkeypatch, written):
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    cli("run", "--cfg", "job", "engine=scripted", *SMALL[:-1])
    Path("params.yaml").write_text(cli.out.replace("extra_body: null", f"extra_body: {{api_key: {written}}}"))
    said = cli("stage", "resolve", code=2)
    assert "sampling.extra_body.api_key holds a secret" in said
    assert ("Write env:GATEWAY_KEY" in said, KEY in said + Path("params.yaml").read_text()) == (True, False)
    assert not Path("data/fingerprints").exists()


@pytest.mark.parametrize(
    "flags", [["--cfg=job"], ["--cfg=all"], ["--cfg=job", "--package=sampling"], ["--info=config"]]
)
def test_a_printed_config_has_no_secret(cli, monkeypatch, flags):
    assert "[key]" in cli("run", *flags, f"sampling.extra_body={{api_key:{KEY}}}")
    assert KEY not in cli.out
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    said = cli("run", "--cfg=job", "--resolve", "sampling.extra_body={api_key:${oc.env:GATEWAY_KEY}}")
    assert ("api_key: env:GATEWAY_KEY" in said, KEY in said) == (True, False)


def test_a_variable_reaches_a_servers_flags_and_its_url_and_must_be_a_secret(cli, server, monkeypatch):
    monkeypatch.setenv("STORE_TOKEN", KEY)
    cli("run", *checkpoint("oracle"), *SMALL, "engine.extra_args=[--store-token,env:STORE_TOKEN]")
    assert KEY in logged("starts")[0]["arguments"]
    assert "env:STORE_TOKEN" in Path("out/reports/run.json").read_text()
    monkeypatch.setenv("PATH_TOKEN", "v1")
    cli("run", *server.overrides[:-1], *SMALL, f"engine.base_url={server.url[:-2]}env:PATH_TOKEN")
    assert "only for secrets" in cli("run", *server.overrides, "sampling.extra_body={adapter:env:HOME}", code=2)
    assert "is not set" in cli("run", *server.overrides, "sampling.extra_body={key:env:UNSET_KEY}", code=2)


def test_a_key_in_a_live_tools_result_reaches_neither_the_model_nor_the_run(cli, server, no_clock):
    source = "def read(path: str):\n    return open(path).read()\nread.read_only = True\n"
    files(".", {"reading.py": source, "folder/.env": f"OPENAI_API_KEY={KEY}\n", "folder/list": "milk"})
    case = {"user": "My list?", "route": [{"name": "read", "arguments": {"path": "list"}}], "says": "milk"}
    write_cases([case], {"python": "reading:read", "workspace": "folder"})
    reads = completion(calls=[("read", {"path": ".env"})])
    server.respond = lambda request: reads if len(request["messages"]) == 1 else completion("Done.")
    cli("run", *LIVE, *server.overrides, *QUIET, "baselines=false")
    assert turns()[0]["steps"][0]["calls"][0]["result"] == "OPENAI_API_KEY=[key]\n"
    assert KEY not in str(server.requests)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('{"access_token": "ab12.cd34-ef56gh78"}', '{"access_token": "[key]"}'),
        ("postgres://app:swordfish@db/shop", "postgres://app:[key]@db/shop"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END", "[key]-----END"),
        ("-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4\nMIIE\n-----END", "[key]-----END"),
        ("STRIPE=sk_live_" + "51Hxyz0123456789abcdefGHIJ, xoxb-" + "1234-5678-abcd", "STRIPE=[key], [key]"),
        ("OPENAI_KEY=0123456789abcdef0123 DB_PASSWORD=Xy7!pQ2#vL9", "OPENAI_KEY=[key] DB_PASSWORD=[key]"),
        ('{"token": "a1b2c3d4e5f6a7b8c9"} redis://:s3cret@host', '{"token": "[key]"} redis://:[key]@host'),
        ('{"nextPageToken": "a1b2c3d4e5f6a7b8c9"}', None),
        ("It is plain-words-in-a-variable.", "It is [key]."),
        ("Wifi password: hunter2. Order a1B2c3D4e5F6g7H8i9J0k1L2", None),
    ],
)
def test_what_counts_as_a_key_in_a_tools_result(text, shown, monkeypatch):
    monkeypatch.setitem(os.environ, "SHOP_SECRET", "plain-words-in-a-variable")
    assert data_without_keys(text, keys_in_environment()) == (shown or text)


def test_a_project_exports_nothing_that_it_evaluates(cli):
    cli("init", ".", "--quick")
    other_seed = ["engine=scripted", "seed=1000", "tool_mode=auto", "audit.enabled=false", "baselines=false"]
    cli("run", *other_seed, "task=cases", "task.cases.task_families=[recorded,typo]", "out=cases")
    assert "evaluates every example" in cli("export", "cases", code=2)
    cli("export", "cases", "--keep-evaluated")
    cli("run", *other_seed, "task=[cases,repair]", "out=both")
    assert "Left out 6 rows" in cli("export", "both")
    assert {len(json.loads(line)["tools"]) for line in cli.out.splitlines()} == {0}


def test_a_key_in_the_url_of_conf_is_not_recorded_and_a_broken_conf_stops_no_stage(cli):
    cli("init", ".", "--quick", "--endpoint", "http://127.0.0.1:1/v1")
    endpoint = Path("conf/engine/endpoint.yaml")
    endpoint.write_text(endpoint.read_text().replace("/v1", "/9f8e7d6c5b4a39281706f5e4/v1"))
    settings = YamlFile(Path("params.yaml")).values
    assert conf_settings(settings)["engine.base_url"] == "http://127.0.0.1:1/[key]/v1"
    endpoint.write_text("defaults: [absent]")
    assert conf_settings(settings) == {"conf/": "(it does not compose)"}


def test_untracking_a_case_file_makes_dvc_write_the_reports_again(cli):
    new_repository()
    Path("cases.json").write_text(json.dumps({"tools": [TOOL], "cases": [{"user": WORDS, "expect": []}]}))
    cli("run", "--cfg=job", "engine=scripted", "task=cases", "task.cases.file=cases.json")
    Path("params.yaml").write_text(cli.out)
    seen = set()
    for command in (["add"], ["rm", "--cached"]):
        shell("git", *command, "cases.json")
        cli("stage", "resolve")
        seen |= {Path(f"data/fingerprints/{stage}.json").read_text() for stage in ("rollout", "score")}
    assert len(seen) == 4
