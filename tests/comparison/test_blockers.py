"""A pass is about the candidate that was named, on the examples that were named."""

import json
import shutil
from pathlib import Path

import pytest
from support.cases import bound_cases, tool
from support.live import files
from support.runs import ROOT, SMALL, checkpoint, commit, new_repository, program, report, shell
from support.server import FakeServer, agent, completion
from support.sides import judged, turns

from toolgauge.config.compose import compose_config
from toolgauge.config.drift import conf_edits_left_out
from toolgauge.config.overrides import rerun_config
from toolgauge.config.values import recorded
from toolgauge.engines.choose import resolve_engine
from toolgauge.engines.managed import own_build

RIGHT = "." * 400
LACKS_EDIT = "lacks an edit that was made to conf/ after the baseline ran"
QUIET = ["rollout.preflight=false", "rollout.max_retries=0"]
REPAIRS = [*SMALL, *QUIET, "task=repair", "task.repair.num_examples=200"]


@pytest.mark.parametrize(
    ("before", "after", "rule", "said"),
    [
        (RIGHT, " " * 20 + RIGHT[20:], {}, "20 turns could not be compared"),
        (RIGHT, " " * 9 + RIGHT[9:], {}, "9 turns could not be compared"),
        (RIGHT, " " * 5 + RIGHT[5:], {}, "PASS"),
        ("x" * 20 + RIGHT, " " * 20 + RIGHT, {}, "PASS"),
        (RIGHT, RIGHT + "x" * 100, {}, "PASS"),
        (RIGHT, "e" * 9 + RIGHT[9:], {"tolerance": 0.1}, "9 of the 400 turns of the candidate errored"),
        ("e" * 9 + RIGHT[9:], RIGHT, {"tolerance": 0.1}, "9 of the 400 turns of the baseline errored"),
        (RIGHT + " ", " " + RIGHT, {"max_broken": 0}, "1 turn could not be compared"),
        (RIGHT, "e" + RIGHT[1:], {"max_broken": 0}, "1 turn could not be compared"),
        ("e" + RIGHT, "x" + RIGHT, {"max_broken": 0}, "1 turn could not be compared"),
        ("e" + RIGHT, "." + RIGHT, {"max_broken": 0}, "PASS"),
        ("." * 152, "." * 152 + "x" * 248, {"max_broken": 0}, "248 turns could not be compared"),
        (RIGHT, " x" + RIGHT[2:], {"max_broken": 1}, "1 turn could not be compared"),
        (RIGHT, " x" + RIGHT[2:], {"max_broken": 2}, "PASS"),
    ],
    ids=lambda value: "" if isinstance(value, str) and len(value) > 60 else None,
)
def test_a_pass_holds_even_if_all_that_was_not_compared_broke(before, after, rule, said):
    result = judged(before, after, **rule)
    assert said in result["cause"]
    assert result["gate"] == ("pass" if said == "PASS" else "undecided")


def test_the_candidate_may_add_a_task_and_may_not_lack_one():
    one, both = turns(RIGHT), turns(RIGHT) + turns("." * 6, "other", task="u")
    assert "lacks many or all of the baseline's turns of u/" in judged(both, one)["cause"]
    assert judged(one, both)["gate"] == "pass"


def test_a_family_cannot_collapse_in_turns_that_are_missing():
    rest = turns("." * 3000)
    assert (
        "lacks many or all of the baseline's turns of t/auto few"
        in judged(turns("." * 10, "few") + rest, turns("." * 6, "few") + rest)["cause"]
    )


@pytest.mark.parametrize(
    ("after", "said"),
    [
        (turns(" .", must_pass=True), "1 turn that must pass in the baseline went unchecked"),
        (turns("x"), "1 turn that must pass in the baseline went unchecked"),
        (turns("e", must_pass=True), "must pass"),
        (turns(".", must_pass=True) + turns("e", must_pass=True, repeat=1), "1 turn that must pass errored"),
        (turns(".", must_pass=True, example_id="edited"), "PASS: "),
        (turns("."), "PASS: "),
    ],
    ids=["swapped", "unmarked", "errored", "errored once", "edited and right", "unmarked and right"],
)
def test_each_case_that_must_pass_is_guarded(after, said):
    rest = turns(RIGHT, "rest", family="main")
    result = judged(turns(".", must_pass=True) + rest, after + rest)
    assert said in result["cause"]
    assert result["gate"] == ("pass" if said == "PASS: " else "undecided")


@pytest.mark.parametrize("must_pass", [True, False])
def test_a_case_cannot_hide_by_losing_its_expected_answer(must_pass):
    rest, unjudged = turns(RIGHT, "rest", family="main"), turns(".", success=None, example_id="edited")
    assert judged(turns(".", must_pass=must_pass) + rest, unjudged + rest, max_broken=0)["gate"] == "undecided"


def test_a_setting_that_was_taken_out_of_conf_is_an_edit_too():
    candidate = recorded(compose_config(["sampling.extra_body={top_k:20}"]))
    then = {"sampling.extra_body.top_k": 20}
    assert conf_edits_left_out(then, {"sampling.extra_body": None}, candidate) == dict.fromkeys(then)


def test_a_cluster_may_be_called_0():
    bound = bound_cases([{"user": user, "cluster": 0, "expect": []} for user in "ab"], [tool("f")])
    assert bound.example(1, 0).cluster_id == bound.example(1, 1).cluster_id


def test_the_gate_does_not_inherit_the_baselines_word_for_its_weights(cli, server):
    cli("run", *server.overrides, *REPAIRS, "model.revision=v1")
    assert "under the same model.revision" in " ".join(cli("gate", "out", "model.revision=v1").split())
    server.respond = agent("idle")
    cli("gate", "out", code=1)


def test_the_gate_does_not_take_one_models_revision_for_anothers(cli):
    earlier = recorded(compose_config(["model=custom", "model.name=org/a", "model.revision=step-100"]))
    assert [rerun_config(earlier, [word]).model.revision for word in ("seed=1", "model.name=org/b")] == [
        "step-100",
        None,
    ]
    cli("run", "engine=scripted", *SMALL)
    assert "uses no model" in cli("gate", "out", "model.name=after.gguf", code=2)


def test_replies_that_another_candidate_left_behind_are_not_used_or_give_no_pass(cli, server):
    def nearly_whole(*words):
        server.requests = []
        server.respond = lambda request: (500, {}) if len(server.requests) == 200 else agent("oracle")(request)
        cli(*words, code=3)
        server.respond = agent("idle")

    cli("run", *server.overrides, *REPAIRS)
    nearly_whole("gate", "out")
    cli("gate", "out", code=1)
    nearly_whole(*(resumed := ["run", *server.overrides, *REPAIRS, "out=resumed"]))
    assert "cannot pass the gate" in cli(*resumed)
    assert "kept 199 replies from an earlier attempt" in cli("compare", "out", "resumed", "--gate", code=4)


def test_a_server_that_answers_to_any_name_does_not_pass_for_the_candidate(cli, server):
    cli("run", *server.overrides, *REPAIRS)
    assert "its server lists only fake" in cli("gate", "out", "model.name=after.gguf", code=4)
    cli("gate", "out", "model.name=after.gguf", "model.revision=2")
    cli("run", *server.overrides, *REPAIRS, "model.revision=1")
    assert "its server lists only fake" in cli("gate", "out", "model.name=after.gguf", code=4)
    server.models = ["models/after.gguf"]
    cli("gate", "out", "model.name=after.gguf")


@pytest.mark.parametrize(
    ("words", "variable"),
    [
        ("--lora-scaled,'my lora.gguf:0.5'", None),
        ("--lora,'other.gguf,my lora.gguf'", None),
        ("'--lora-scaled=other.gguf:1,my lora.gguf:0.5'", None),
        ("--lora-modules,'mine=adapter'", None),
        ("""--config,'{"path": "adapter"}'""", None),
        ("", "my lora.gguf"),
    ],
)
def test_a_changed_file_that_a_flag_or_a_variable_names_is_a_new_engine(words, variable, monkeypatch):
    Path("adapter").mkdir()
    Path("model.gguf").write_text("GGUF")
    monkeypatch.setenv("LLAMA_ARG_MODEL_DRAFT", variable or "")
    settings = [f"engine.command={program('bin/server', '')}", f"engine.extra_args=[{words}]"]
    config, seen = compose_config(["engine=llamacpp", "model.name=model.gguf", *settings]), []
    for content in ("old", "old", "new"):
        for name in ("my lora.gguf", "adapter/adapter_config.json"):
            Path(name).write_text(content)
        seen.append(resolve_engine(config, True).identity)
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.parametrize("rebuilt", ["build/bin/llama-server", "build/bin/libggml-cpu.so", "build/lib/libllama.so.0"])
def test_a_rebuilt_llama_server_with_the_same_version_is_a_new_engine(rebuilt, monkeypatch):
    Path("model.gguf").write_text("GGUF")
    program("build/bin/llama-server", "echo version: 1")
    monkeypatch.setattr("toolgauge.engines.managed.find_program", lambda name: str(Path("build/bin", name).absolute()))
    seen = []
    for patch in ("old", "old", "new"):
        program(rebuilt, f"echo version: 1 # {patch}")
        seen.append(resolve_engine(compose_config(["engine=llamacpp", "model.name=model.gguf"]), True).identity)
    assert seen[0] == seen[1] != seen[2]


@pytest.mark.parametrize("is_editable", [True, False])
def test_an_engine_that_was_built_from_source_is_known_by_its_code(is_editable):
    installed = "env/lib/python3/site-packages/vllm-1.0.dist-info"
    origin = {"url": Path("checkout").absolute().as_uri(), "dir_info": {"editable": is_editable}}
    files(installed, {"METADATA": "Name: vllm\nVersion: 1.0\n"})
    assert own_build("env/bin/vllm", "vllm") == []
    files(installed, {"direct_url.json": json.dumps(origin)})
    seen = []
    for code in ("old", "patched"):
        files(".", {"checkout/vllm/parser.py" if is_editable else f"{installed}/RECORD": code})
        seen.append(own_build("env/bin/vllm", "vllm"))
    assert seen[0] != seen[1]


def test_a_flag_may_not_swap_the_model(cli):
    assert "another model would answer" in cli(
        "run", "engine=llamacpp", "model.name=a.gguf", "engine.extra_args=[-m,b.gguf]", code=2
    )


@pytest.fixture
def project(cli):
    """Its stages are run as DVC runs them, and it is committed."""
    new_repository()
    Path("evals").mkdir()
    Path("tools.json").write_text(json.dumps([tool("f")]))
    Path("evals/cases.yaml").write_text("tools: ../tools.json\ncases: [{user: Hi, expect: []}]\n")
    Path(".gitignore").write_text("cache\n")

    def made(*settings):
        cli("run", "--cfg", "job", *settings, "audit.enabled=false", "baselines=false", *QUIET)
        Path("params.yaml").write_text(cli.out)
        shutil.copy(ROOT / "dvc.yaml", ".")
        for stage in ("resolve", "generate", "rollout", "score", "aggregate"):
            cli("stage", stage)
        commit()

    return made


SUITE = ["engine=scripted", "task=cases", "task.cases.file=cases.yaml"]


@pytest.mark.parametrize("name", ["cases.yaml", "../tools.json"])
def test_reports_are_stale_once_a_case_file_or_its_catalog_is_edited(project, gate, monkeypatch, name):
    monkeypatch.chdir("evals")
    project(*SUITE)
    assert set(report("run", ".")["input_files"]) == {"cases.yaml", "../tools.json"}
    Path(name).write_bytes(Path(name).read_bytes().replace(b"\n", b"\r\n"))
    gate("HEAD", ".", "--max-broken", 0, code=0)
    Path(name).write_text(Path(name).read_text().replace("Hi", "Hey").replace("object", "array"))
    assert (
        f"the candidate is stale, because {name} has changed" in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]
    )
    commit()
    assert (
        f"the candidate is stale, because {name} has changed"
        in gate("HEAD~1", "HEAD", "--max-broken", 0, code=4)["cause"]
    )


def test_reports_are_stale_once_a_file_that_git_should_hold_is_gone(project, gate, monkeypatch):
    monkeypatch.chdir("evals")
    project(*SUITE)
    Path("cases.yaml").rename("renamed.yaml")
    assert (
        "the candidate is stale, because cases.yaml has changed"
        in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]
    )
    commit()
    assert (
        "the candidate is stale, because cases.yaml has changed"
        in gate("HEAD~1", "HEAD", "--max-broken", 0, code=4)["cause"]
    )
    Path(".gitignore").write_text("cases.yaml\n")
    gate("HEAD", ".", "--max-broken", 0, code=0)
    Path("params.yaml").unlink()
    assert "params.yaml is missing" in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]


def test_reports_are_stale_once_a_setting_that_is_hidden_is_edited(project, gate, monkeypatch):
    monkeypatch.chdir("evals")
    with FakeServer(prefix="/first-deployment") as server:
        server.respond = lambda _: completion("Hello.")
        project(*server.overrides, *SUITE[1:])
    gate("HEAD", ".", "--max-broken", 0, code=0)
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("first-", "second-"))
    assert "params.yaml has changed" in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]


def test_the_candidate_of_a_project_has_an_edit_to_its_params(project, cli, monkeypatch):
    monkeypatch.chdir("evals")
    project(*SUITE)
    assert "nothing was tested" in cli("gate", "HEAD", "--max-broken", 0)
    Path("params.yaml").write_text(Path("params.yaml").read_text().replace("agent: oracle", "agent: idle"))
    cli("gate", "HEAD", "--max-broken", 0, code=1)
    cli("gate", "HEAD", "engine.agent=oracle", "--max-broken", 0)
    assert "cannot be removed" in cli("gate", "HEAD", "~seed.x", code=2)


@pytest.mark.parametrize(
    ("name", "old", "new", "override"),
    [
        ("task/cases.yaml", "system: null", "system: rude.txt", "task.cases.system=rude.txt"),
        ("config.yaml", "stream: false", "stream: true", "rollout.stream=True"),
    ],
)
def test_an_edit_to_conf_is_in_the_candidate_or_refused(project, cli, gate, monkeypatch, name, old, new, override):
    monkeypatch.chdir("evals")
    shutil.copytree(ROOT / "conf", "conf")
    shutil.copy(ROOT / "dvc.yaml", ".")
    project(*SUITE)
    cli("run", *SMALL, *SUITE)
    Path("rude.txt").write_text("Be rude.")
    Path("conf", name).write_text(Path("conf", name).read_text().replace(old, new))
    assert f"{LACKS_EDIT}: {override}" in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]
    for baseline in ("HEAD", "out"):
        assert f"{LACKS_EDIT}: {override}" in cli("gate", baseline, "--max-broken", 0, code=2)
        cli("gate", baseline, override, "--max-broken", 0)


def test_an_edit_to_the_defaults_of_conf_is_refused_and_a_new_file_is_no_edit(cli):
    shutil.copytree(ROOT / "conf", "conf")
    shutil.copy(ROOT / "dvc.yaml", ".")
    cli("run", *SMALL, "engine=scripted")
    shutil.copy("conf/model/granite.yaml", "conf/model/new.yaml")
    cli("gate", "out", "--max-broken", 0)
    Path("conf/config.yaml").write_text(Path("conf/config.yaml").read_text().replace("l: granite", "l: smollm2"))
    assert f"{LACKS_EDIT}: model=smollm2" in cli("gate", "out", "--max-broken", 0, code=2)


def test_a_run_folder_is_a_snapshot_whatever_happens_to_its_files(project, cli, gate, monkeypatch):
    monkeypatch.chdir("evals")
    cli("run", *SMALL, *SUITE)
    Path("cases.yaml").write_text("")
    gate("out", "out", "--max-broken", 0, code=0)
    Path("out/reports/run.json").unlink()
    assert "run.json is missing" in gate("out", "out", "--max-broken", 0, code=4)["cause"]


@pytest.mark.slow
def test_reports_are_stale_once_the_weights_or_a_tasks_own_code_change(project, gate):
    shutil.copytree(ROOT / "examples/units", ".", dirs_exist_ok=True)
    project(*checkpoint("oracle"), "task=[units,repair]")
    for name in ("units.py", "checkpoint/model.safetensors"):
        assert "stale" not in gate(".", ".", code=4)["cause"]
        Path(name).write_text(Path(name).read_text() + "\n")
        assert f"stale, because {name.partition('/')[0]} has changed" in gate(".", ".", code=4)["cause"]
        shell("git", "checkout", name)


def test_reports_are_stale_after_a_change_of_params_or_a_failed_repro(project, cli, gate, monkeypatch):
    monkeypatch.chdir("evals")
    project(*SUITE)
    params = Path("params.yaml").read_text()
    for old, new, said in (
        ("concurrency: null", "concurrency: 2", "PASS"),
        ("top_p: 1.0", "top_p: 0.5", "its params.yaml has sampling.top_p=0.5, and it was run with 1.0"),
        ("stream: false", "stream: true", "its params.yaml has rollout.stream=True"),
        ("agent: oracle", "agent: idle", "its params.yaml has engine.agent=idle"),
        ("top_p: 1.0", "top_p: wide", "its params.yaml is missing or not valid"),
    ):
        Path("params.yaml").write_text(params.replace(old, new))
        assert said in gate("HEAD", ".", "--max-broken", 0, code=0 if said == "PASS" else 4)["cause"]
    assert "is stale" in cli("gate", ".", code=2)
    Path("params.yaml").write_text(params)
    Path("reports/run.json").write_text("{}")
    assert "run.json is missing" in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]
    shell("git", "checkout", "reports")
    Path("dvc.lock").write_text("stages: {score: {deps: [{path: data/fingerprints/score.json, md5: other}]}}")
    assert "did not finish the score stage" in gate("HEAD", ".", "--max-broken", 0, code=4)["cause"]
    shutil.rmtree("data/fingerprints")
    commit()
    assert "data/fingerprints/ is missing" in gate("HEAD~1", "HEAD", "--max-broken", 0, code=4)["cause"]


def test_turns_that_an_earlier_failure_kept_from_being_asked_are_compared_as_failures():
    rows = [*turns("." * 300), *turns(".n" * 15, "follow-up")]
    assert judged(rows, rows)["gate"] == "pass"
