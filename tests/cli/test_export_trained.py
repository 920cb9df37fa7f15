"""Exports in the real `datasets` and TRL, each of which has an environment of its own."""

import json
import re
import sysconfig
from pathlib import Path

import pytest
from support.cases import lines_of, tool
from support.models import download
from support.runs import ROOT, SMALL, shell
from support.server import completion

from toolgauge.engines.chat_template import render

pytestmark = pytest.mark.installed
LOAD = """
import datasets, json, sys
rows = datasets.load_dataset("parquet", data_files=sys.argv[1], split="train", cache_dir=sys.argv[2])
open("loaded.jsonl", "w").writelines(json.dumps(row) + "\\n" for row in rows)
"""
TUNE = """
import runpy, sys, trl
def train(self, train=trl.SFTTrainer.train):
    open("labels.jsonl", "w").writelines(f"{row['labels']}\\n" for row in self.train_dataset)
    return train(self)
trl.SFTTrainer.train = train
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
WITH_TOOLGAUGE = f"""
import runpy, site, sys
site.addsitedir({sysconfig.get_path("purelib")!r})  # after TRL's own packages
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture(autouse=True)
def no_uploads(monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


def in_environment(name, *words):
    shell("env", "HF_HUB_OFFLINE=1", ROOT / f".venv-{name}/bin/python", *words)


@pytest.mark.parametrize("flag", ["--oracle", "--pairs"])
def test_a_large_export_of_mixed_tasks_loads_row_for_row(cli, server, bfcl_wheel, flag):
    tasks = ["task=[coherence,analysis,repair,routing,cases,bfcl]", f"task.bfcl.source={bfcl_wheel}"]
    sizes = [f"task.{name}.num_examples=300" for name in ("coherence", "analysis")]
    server.respond = lambda request: completion("No idea.")
    cli("run", *server.overrides, *SMALL[1:], *tasks, *sizes, "tool_mode=[auto,prompted]", "rollout.preflight=false")
    for name in ("rows.jsonl", "rows.parquet"):
        assert "Left out" not in cli("export", "out", flag, "-o", name)
    assert Path("rows.jsonl").stat().st_size > 15 << 20  # datasets guesses types from the first 10 MiB
    wanted = [json.dumps(row | {"tools": json.dumps(row.get("tools", []))}) for row in lines_of("rows.jsonl")]
    for name in ("datasets", "trl"):
        in_environment(name, "-c", LOAD, "rows.parquet", name)
        assert Path("loaded.jsonl").read_text().splitlines() == wanted


def test_the_trainers_get_the_text_that_the_engine_renders(cli, server):
    number = {"type": "number", "default": 0.3}
    tools = [tool("dim", ["level"], level=number), tool("wake", ["day"], day={"type": "string"})]
    calls = [("dim", {"level": 0.35}), ("dim", {"level": 6.674e-11}), ("wake", {"day": "2026-01-31"})]
    asked = {f"Request {at}, s'il vous plaît": call for at, call in enumerate(calls)}
    cases = [
        {"user": user, "steps": [{"expect": [{"name": name, "arguments": given, "result": 7}]}, {"expect": []}]}
        for user, (name, given) in asked.items()
    ]
    Path("cases.json").write_text(json.dumps({"tools": tools, "cases": cases}))
    # It makes the right call, and then makes it again where words are due.
    server.respond = lambda request: completion(calls=[asked[request["messages"][0]["content"]]])
    words = ["task=cases", "task.cases.file=cases.json", "tool_mode=auto", "rollout.preflight=false"]
    cli("run", *server.overrides, *SMALL[1:], *words)
    cli("export", "out", "--oracle", "-o", "chats.parquet")
    cli("export", "out", "--pairs", "-o", "pairs.parquet")

    checkpoint = download("granite")
    in_environment("trl", ROOT / "tests/support/trainers.py", checkpoint)
    trained = json.loads(Path("trained.json").read_text())

    template, prompts = Path(checkpoint, "chat_template.jinja").read_text(), []
    for request in (each for each in server.requests if len(each["messages"]) == 3):
        function = request["messages"][1]["tool_calls"][0]["function"]
        function["arguments"] = json.loads(function["arguments"])  # as every engine does
        prompts.append(render(template, request["messages"], tools=request["tools"], add_generation_prompt=True))
    assert len(prompts) == 3
    assert sorted(prompt for prompt, _, _ in trained["pairs"]) == sorted(prompts)
    for (name, given), chat, (prompt, chosen, rejected) in zip(calls, *trained.values(), strict=True):
        written = json.dumps({"name": name, "arguments": given})
        assert chat == prompt + chosen
        assert '"default": 0.3}' in prompt
        assert written in prompt
        assert written in rejected
        assert "<tool_call>" not in chosen


def tiny_model(template=None):
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(download("granite"))
    tokenizer.chat_template = template or tokenizer.chat_template
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    model.save_pretrained("tiny", max_shard_size="1MB")
    tokenizer.save_pretrained("tiny")
    return model, tokenizer


def fine_tune(cli, tokenizer, *flags):
    """On one episode, which has a call and an answer. Returns the text that is learnt in each row."""
    cli("run", "engine=scripted", *SMALL, "tool_mode=auto", "task.coherence.num_examples=1")
    cli("export", "out", "-o", "chats.parquet")
    in_environment("trl", "-c", TUNE, ROOT / "examples/finetune.py", "tiny", "chats.parquet", "tuned", *flags)
    return [tokenizer.decode([token for token in row if token != -100]) for row in lines_of("labels.jsonl")]


def test_the_fine_tuning_example_learns_only_replies_and_changes_only_the_weights(cli):
    from safetensors.torch import load_file

    model, tokenizer = tiny_model()
    # An older release used this key, which transformers renames when it saves.
    config = Path("tiny/config.json")
    config.write_text(config.read_text().replace('"dtype"', '"torch_dtype"'))
    (learnt,) = fine_tune(cli, tokenizer, "--epochs", "2", "--learning-rate", "0.05", "--percents", "50", "100")

    call = r'<tool_call>\n{"name": "lookup_signal".*}\n</tool_call><\|end_of_text\|>\n'
    assert re.fullmatch(rf"{call}<result>.*</result><\|end_of_text\|>\n", learnt)
    half, whole = (load_file(f"tuned/percent-{percent}/model.safetensors") for percent in (50, 100))
    assert model.state_dict().keys() == whole.keys()
    assert any((half[name] != whole[name]).any() for name in whole)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        assert Path("tuned/percent-100", name).read_bytes() == Path("tiny", name).read_bytes()
    assert Path("tiny/model.safetensors.index.json").exists()
    assert not Path("tuned/percent-100/model.safetensors.index.json").exists()


def test_the_fine_tuning_example_takes_a_template_that_always_thinks(cli):
    history = "{% for message in messages %}[{{ message.role }}]{{ message.content or 'a call' }}[end]{% endfor %}"
    _, tokenizer = tiny_model(history + "{% if add_generation_prompt %}[assistant]<think>{% endif %}")
    call, answer = fine_tune(cli, tokenizer)
    assert call == "\n</think>\n\na call[end]"
    assert answer.startswith("\n</think>\n\n<result>")


def test_the_grpo_example_takes_a_step():
    tiny_model()
    flags = ["--steps", "1", "--generations", "2", "--max-tokens", "4"]
    in_environment("trl", "-c", WITH_TOOLGAUGE, ROOT / "examples/grpo.py", "tiny", "trained", *flags)
    (step, *_) = json.loads(Path("trained/checkpoint-1/trainer_state.json").read_text())["log_history"]
    assert (step["step"], step["completions/mean_length"], step["rewards/scenario_reward/mean"]) == (1, 4, 0)
