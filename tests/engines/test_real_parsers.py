"""A perfect model must score 100% through each engine's real parser, for every preset and tool mode."""

import json
import os
import re
import sys

import pytest
from support.models import PUBLIC_TEMPLATES, stand_in, without_weights
from support.runs import ALL_MODES, ROOT, report, scores, shell, turns

from benchmarks.parsers import in_vllm
from toolgauge.conversation.markup import count_attempts
from toolgauge.conversation.parser_check import checked_against
from toolgauge.core.records import Call, Step
from toolgauge.engines.chat_template import DIALECTS, render

pytestmark = pytest.mark.engines
CHATML = ("<|im_end|>", ["<|im_start|>"])
# Those that cannot be downloaded here stand in with the public template of their family.
PRESETS = {
    "granite": None,
    "smollm2": None,
    "qwen3_1_7b": ("Qwen-Qwen3-0.6B", "qwen3", *CHATML),
    "qwen3_5_2b": ("Qwen3.5-4B", "qwen3_5", *CHATML),
}
# For model=custom: a family for each parser that is chosen from a template, and one that has no tools.
FAMILIES = {
    "hermes": ("Qwen-Qwen2.5-7B-Instruct", "qwen2", *CHATML),
    "qwen3_coder": ("Qwen3-Coder", "qwen3_moe", *CHATML),
    "llama3_json": (
        "meta-llama-Llama-3.2-3B-Instruct",
        "llama",
        "<|eot_id|>",
        ["<|start_header_id|>", "<|end_header_id|>", "<|python_tag|>"],
    ),
    "gemma4": ("google-gemma-4-31B-it", "gemma4", "<turn|>", ["<|turn>", "<|tool_call>", "<tool_call|>", '<|"|>']),
    "lfm2": ("LFM2.5-8B-A1B", "lfm2", "<|im_end|>", ["<|im_start|>", "<|tool_call_start|>", "<|tool_call_end|>"]),
}
GEMMA = ("google-gemma-2-2b-it", "gemma2", "<end_of_turn>", ["<start_of_turn>"])
PYTHONS = {"vllm": ROOT / ".venv-vllm/bin/python", "transformers": sys.executable}
NO_FORCING = "tool_mode=[none,auto,prompted]"
NO_PARSER = ["tool_mode=[none,prompted]"]


@pytest.fixture
def perfect_run(cli, monkeypatch):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))

    def run(engine, *overrides, code=0):
        command = f"engine.command=['{PYTHONS[engine]}',-m,support.real_parsers,{engine}]"
        settings = ["baselines=false", "audit.enabled=false", "out=out", "rollout.max_retries=0"]
        if not any(override.startswith("task=") for override in overrides):
            settings.append("task.scenarios.num_examples=13")  # one of each family
        said = cli("run", f"engine={engine}", command, *settings, *overrides, code=code)
        if code == 0:
            table = scores().query("not control")
            assert table.loc[~table["success"], ["task", "tool_mode", "reason"]].to_numpy().tolist() == []
        return said

    return run


def test_every_preset_and_dialect_is_covered():
    assert {path.stem for path in ROOT.glob("conf/model/*.yaml")} == {*PRESETS, "smollm3", "custom"}
    assert set(DIALECTS) == set(FAMILIES)


@pytest.mark.parametrize(("engine", "modes"), [("vllm", ALL_MODES), ("transformers", NO_FORCING)])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset(perfect_run, preset, engine, modes):
    perfect_run(engine, f"model={preset}", modes, *([stand_in(*PRESETS[preset])] if PRESETS[preset] else []))
    assert set(scores()["task"]) == {"scenarios", "coherence", "analysis", "repair", "routing", "cases"}
    assert set(scores()["tool_mode"]) == set(modes.partition("[")[2].strip("]").split(","))


@pytest.mark.parametrize("engine", PYTHONS)
def test_smollm3_gets_its_earlier_calls_back(perfect_run, engine):
    perfect_run(engine, "model=smollm3", without_weights("smollm3"), NO_FORCING)
    assert report("run")["prompt"]["restored"] == ["earlier calls", "a second parallel call"]


def test_vllms_parsers_are_tried_on_a_templates_own_calls():
    expected = {
        "ByteDance-Seed-OSS": "right, seed_oss",  # Qwen's reads it too, but leaves its tags
        "LFM2.5-8B-A1B": "right, lfm2 of .* reasoning: (?!qwen3)",  # which would take a plain answer for a thought
        "google-gemma-4-31B-it": "right, gemma4 of .* reasoning: gemma4",
        "GLM-4.7-Flash": "right, glm47 of .* reasoning: glm47",
        "MiniMax-M2": "right, minimax_m2",
        "mistralai-Mistral-Nemo-Instruct-2407": "right, mistral",
        "meetkai-functionary-medium-v3.2": "refused",
    }
    said = shell(*in_vllm(list(expected)), cwd=ROOT, env=os.environ | {"VLLM_TARGET_DEVICE": "cpu"})
    assert [name for name, choice in expected.items() if not re.search(f"{name}: {choice}", said)] == [], said


def test_no_public_template_writes_a_call_that_we_would_misread():
    arguments = {"door": "blue", "floor": 3, "open": True, "keys": ["a"]}
    properties = {"door": {"type": "string"}, "floor": {"type": "integer"}, "open": {"type": "boolean"}}
    parameters = {"type": "object", "properties": properties | {"keys": {"type": "array"}}, "required": ["door"]}
    tools = [{"type": "function", "function": {"name": "get_code", "description": "Get.", "parameters": parameters}}]
    call = {"id": "c0000n000", "type": "function", "function": {"name": "get_code", "arguments": arguments}}
    parsed = Step({}, calls=(Call("get_code", json.dumps(arguments), arguments),))
    messages = [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    prompts = {path.stem: render(path.read_text(), messages, tools=tools) for path in PUBLIC_TEMPLATES.glob("*.jinja")}
    texts = {name: text for name, prompt in prompts.items() if "blue" in (text := prompt.rpartition("Which?")[2])}
    assert len(texts) > 45
    assert [name for name, text in texts.items() if not count_attempts(text, ("get_code",), has_called=False)] == []
    checked = {name: checked_against(parsed, text, text, tools, restores=True) for name, text in texts.items()}
    assert {name: texts[name] for name, step in checked.items() if step != parsed} == {}


@pytest.mark.parametrize("parser", FAMILIES)
def test_vllm_gets_the_parser_that_the_template_shows(perfect_run, parser):
    said = perfect_run("vllm", "model=custom", stand_in(*FAMILIES[parser]), ALL_MODES)
    assert f"Tool parser: {parser}," in said
    assert report("run")["engine"]["tool_parser"] == parser


def test_a_closing_tag_in_an_argument_is_all_that_vllms_hermes_parser_breaks(perfect_run):
    verbatim = ["task=scenarios", "task.scenarios.task_families=verbatim", "task.scenarios.num_examples=24"]
    perfect_run("vllm", "model=granite", "tool_mode=auto", *verbatim)
    has_the_tag = ["</tool_call>" in turn["user"] for turn in turns()]
    assert any(has_the_tag)
    assert ["parser_changes" in turn["steps"][0] for turn in turns()] == has_the_tag


@pytest.mark.parametrize("parser", ["qwen3_coder", "llama3_json"])
def test_the_embedded_engine_takes_another_dialect_only_when_prompted(perfect_run, parser):
    model = ["model=custom", stand_in(*FAMILIES[parser])]
    assert "Use tool_mode=prompted" in perfect_run("transformers", *model, code=2)
    perfect_run("transformers", *model, *NO_PARSER)


@pytest.mark.parametrize("engine", PYTHONS)
def test_a_template_without_system_or_tool_roles(perfect_run, engine):
    model = ["model=custom", stand_in(*GEMMA), "task=coherence"]
    assert "never shows it the tools" in perfect_run(engine, *model, code=2)
    assert "has no system role" in perfect_run(engine, *model, *NO_PARSER)
