"""The official vLLM's own server, started by `engine=vllm`. A script stands in for its core, and is not a model."""

import json
from pathlib import Path

import pytest
from support.runs import logged, report, scores, turns
from support.scripts import (
    ENGINE,
    ENVIRONMENT,
    conversation_key,
    oracles_replies,
    scripted_adapter,
    scripted_checkpoint,
)

pytestmark = pytest.mark.engines
QUIET = ["baselines=false", "audit.enabled=false"]
WHOLE_AND_STREAMED = ["out/rollout.stream=False", "out/rollout.stream=True"]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def test_the_oracle_passes_a_sample_of_the_full_study(cli):
    sample = ["experiment=qwen2b", "seed=1", "num_examples=13", *QUIET]
    model = scripted_checkpoint(oracles_replies(sample))
    cli("run", "-m", *sample, *ENGINE, model, "rollout.stream=false,true", "out=out")
    for run in WHOLE_AND_STREAMED:
        table = scores(run).query("not control")
        assert table.loc[~table["success"], ["task", "tool_mode", "reason"]].to_numpy().tolist() == []
        assert set(table["task"]) == {"scenarios", "coherence", "analysis", "repair", "routing", "cases", "bfcl"}
        assert set(table["tool_mode"]) == {"none", "auto", "required", "prompted"}
        assert report("run", run)["parser_faults"]["hid_a_broken_call"] == 0
    (start,) = logged("starts")
    assert start["dtype"] == "torch.bfloat16"
    assert report("run", run)["engine"]["dtype"] == "bfloat16"


def call(*parameters, closing="</function>\n</tool_call>"):
    written = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in parameters)
    return f"<tool_call>\n<function=note>\n{written}{closing}"


RIGHT = call(("text", "milk"), ("count", 2))
# What the model writes, and whether that is right.
REPLIES = {
    "a right call": (RIGHT, True),
    "a broken call beside it": (f"{RIGHT}\n<tool_call>\n<function note>\n</tool_call>", False),
    "a repeated parameter": (call(("text", "tea"), ("text", "milk"), ("count", 2)), False),
    "no closing tags": (call(("text", "milk"), ("count", 2), closing=""), False),
    "a parameter that is not closed": (RIGHT.replace("milk\n</parameter>", "milk"), False),
    "no opening tag": (RIGHT.removeprefix("<tool_call>\n"), False),
    "a fraction for an integer": (call(("text", "milk"), ("count", 2.5)), False),
}
OPENING = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
EXACT_TEXTS = {"white space": "  milk \n", "a closing tag": "a </parameter> b", "a word that is JSON": "null"}


def test_the_scores_are_of_what_the_model_wrote(cli):
    schema = {"type": "object", "properties": {"text": {"type": "string"}, "count": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "note", "description": "Note it.", "parameters": schema}}]
    written = {name: text for name, (text, _) in REPLIES.items()}
    written |= {name: call(("text", text), ("count", 2)) for name, text in EXACT_TEXTS.items()}
    cases, replies = [], {}
    for name, text in written.items():
        arguments = {"text": EXACT_TEXTS.get(name, "milk"), "count": 2}
        # Qwen3.5's template refuses a system message that is not the first.
        messages = [*OPENING, {"role": "system", "content": "Be kind."}]
        question = {"role": "user", "content": name}
        cases.append(
            {"id": name, "messages": [*messages, question], "expect": [{"name": "note", "arguments": arguments}]}
        )
        as_sent = [*OPENING, {"role": "user", "content": f"Be kind.\n\n{name}"}]
        replies[conversation_key({"messages": as_sent, "tools": tools, "tool_choice": "auto"})] = text
    Path("cases.json").write_text(json.dumps({"tools": tools, "cases": cases}))
    run = ["task=cases", "task.cases.file=cases.json", "tool_mode=auto", "model=qwen3_5_2b", *QUIET]
    cli("run", "-m", *run, *ENGINE, scripted_checkpoint(replies), "rollout.stream=false,true", "out=out")
    expected = {name: is_right for name, (_, is_right) in REPLIES.items()} | dict.fromkeys(EXACT_TEXTS, True)
    for folder in WHOLE_AND_STREAMED:
        table = scores(folder)
        assert dict(zip(table["example_name"], table["success"], strict=True)) == expected
        changes = [change for turn in turns(folder) for change in turn["steps"][0].get("parser_changes", ())]
        assert any(change.startswith('note.text: the model wrote "a </parameter> b", and') for change in changes)
        assert "That is not the model's doing" in " ".join(cli("show", folder).split())


def test_adapters_share_a_server_and_one_without_effect_is_no_score(cli):
    run = ["task=coherence", "num_examples=2", "tool_mode=auto", "model=qwen3_5_2b", *QUIET]
    adapters = [scripted_adapter("a", 0.5), scripted_adapter("idle", 0), scripted_adapter("b", 1, "lm_head", rank=24)]
    model = scripted_checkpoint(oracles_replies(run))
    said = cli("run", "-m", *run, *ENGINE, model, f"model.lora=null,{','.join(adapters)}", "out=out", code=3)
    assert "Job model.lora=idle failed: The adapter in model.lora has no effect" in said
    assert "1 of 4 jobs failed" in said
    (start,) = logged("starts")
    assert "--max-lora-rank 32 --enable-lora-embedding-modules" in " ".join(start["arguments"])
