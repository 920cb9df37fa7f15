"""What is read from a checkpoint before an engine starts. The templates here are written for these tests."""

import json
import sys
from pathlib import Path

import pytest

from toolgauge.config.compose import compose_config
from toolgauge.engines.choose import resolve_engine
from toolgauge.errors import InputError

pytestmark = pytest.mark.slow

HERMES = "<tool_call>{{ call.function | tojson }}</tool_call>"
XML = (
    "<tool_call><function={{ call.function.name }}>{% for key, value in call.function.arguments | items %}"
    "<parameter={{ key }}>{{ value }}</parameter>{% endfor %}</function></tool_call>"
)


def template(call, tools="{{ tools | tojson }}", opening="[model]"):
    return (
        f"{tools}{{% for message in messages %}}[{{{{ message.role }}}}]{{{{ message.content }}}}"
        f"{{% for call in message.tool_calls or [] %}}{{% generation %}}{call}{{% endgeneration %}}{{% endfor %}}[end]"
        f"{{% endfor %}}{{% if add_generation_prompt %}}{opening}{{% endif %}}"
    )


def resolve(source, *overrides, engine="vllm", native=True, config=None):
    tokens = {"7": {"content": "[end]"}, "8": {"content": "[eos]"}}
    tokenizer = {"chat_template": source, "eos_token": {"content": "[end]"}, "added_tokens_decoder": tokens}
    Path("m").mkdir(exist_ok=True)
    Path("m/config.json").write_text(json.dumps({"eos_token_id": 8} | (config or {})))
    Path("m/tokenizer_config.json").write_text(json.dumps(tokenizer))
    Path("m/pytorch_model.bin").touch()
    words = [f"engine={engine}", f"engine.command={sys.executable}", "model=custom", "model.name=m", *overrides]
    return resolve_engine(compose_config(words), native)


@pytest.mark.parametrize(
    ("source", "overrides", "parser"),
    [
        (template(HERMES), [], "hermes"),
        (template(XML), [], "qwen3_coder"),
        (
            [{"name": "default", "template": template("")}, {"name": "tool_use", "template": template(XML)}],
            [],
            "qwen3_coder",
        ),
        (template(""), ["model.chat_template=hermes"], "hermes"),
        (template(XML), ["model.tool_parser=qwen3_xml"], "qwen3_xml"),
        (template("{{ call }}"), ["engine.extra_args=[--tool-call-parser,mistral]"], "mistral"),
    ],
)
def test_the_parser_comes_from_the_template_unless_it_is_named(source, overrides, parser):
    assert resolve(source, *overrides).details["tool_parser"] == parser


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        (template("CALL {{ call.function.name }}"), [], "Name vLLM's parser for it in model.tool_parser"),
        (template(HERMES + XML), [], "does not show which parser"),
        (template(HERMES, tools=""), [], "never shows it the tools"),
        ("{{ messages.__class__.__mro__ }} {% broken", [], "tool_mode=prompted"),
        (None, [], "was not found"),
        (template(XML), ["model.tool_parser=hermes"], "writes them for the qwen3_coder parser"),
    ],
)
def test_a_parser_that_is_uncertain_or_wrong_is_refused_only_where_one_is_needed(source, overrides, message):
    with pytest.raises(InputError, match=message):
        resolve(source, *overrides)
    assert resolve(source, *overrides, native=False).launch


@pytest.mark.parametrize(
    ("opening", "anchor"), [("[model]", r"\[model\]"), ("[model]<think>", r"\[model\]"), ("", r"\Z")]
)
def test_the_embedded_engine_takes_its_anchor_and_stop_tokens_from_the_checkpoint(tmp_path, opening, anchor):
    resolve(template(HERMES, opening=opening), engine="transformers").launch(tmp_path, ())
    response = json.loads(Path("model/tokenizer_config.json").read_text())["response_template"]
    assert response["start_anchor_pattern"] == anchor
    assert response["fields"]["content"]["close_pattern"] == r"\s*(?:\[end\]|\[eos\])"
    assert json.loads(Path("model/generation_config.json").read_text()) == {"eos_token_id": [8, 7]}


@pytest.mark.parametrize(
    ("config", "batched"),
    [
        ({"layer_types": ["attention"], "mamba_d_state": 1}, True),
        ({"layer_types": ["attention", "mamba"]}, False),
        ({"text_config": {"layer_types": ["linear_attention", "full_attention"]}}, False),
        ({"hybrid_override_pattern": "M-*"}, False),
    ],
)
def test_a_hybrid_model_is_not_batched(tmp_path, config, batched):
    command = resolve(template(HERMES), engine="transformers", config=config).launch(tmp_path, ()).command
    assert ("--continuous-batching" in command) == batched


def test_a_presets_pin_holds_only_for_its_own_model():
    assert len(compose_config([]).model.wanted_revision) == 40
    assert compose_config(["model.revision=main"]).model.wanted_revision == "main"
    assert compose_config(["model.name=other/model"]).model.wanted_revision is None
    endpoint = compose_config(["model=granite", "engine=endpoint", "engine.base_url=http://127.0.0.1:1/v1"])
    assert not resolve_engine(endpoint, True).pinned


def test_only_the_untrained_preset_has_worked_examples():
    assert [compose_config(words).shots for words in ([], ["model=smollm2"], ["model=smollm2", "shots=0"])] == [0, 2, 0]


def test_a_local_copy_under_a_presets_name_is_not_pinned():
    name = compose_config([]).model.name
    Path(name).parent.mkdir()
    assert resolve(template(HERMES)).revision.startswith("files:")
    Path("m").rename(name)
    assert resolve_engine(compose_config(["engine=transformers"]), True).revision.startswith("files:")
