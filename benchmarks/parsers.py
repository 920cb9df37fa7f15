"""The parser that a trial in vLLM's environment chooses for each of llama.cpp's chat templates."""

import logging
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from benchmarks.measure import ROOT
from benchmarks.stub_gguf import SPECIAL
from benchmarks.templates import template_names, template_source
from toolgauge.engines.chat_template import DIALECTS, ChatTemplate
from toolgauge.engines.parser_trial import ParserTrial

_THOUGHT_OR_CALL_TAG = re.compile(r"</?[\w:]*(?:think|tool_call)\w*>")

# The parsers that vLLM has for a family, by a pattern for the names of its templates.
# It has none for Apriel, whose form is the same as Hunyuan's.
RIGHT_PARSERS = {
    "Apertus": "apertus",
    "Apriel": "hunyuan_a13b",
    "Bielik|Hermes|MiMo-VL|QwQ|Qwen2.5|Qwen3-0.6B|Reka|granite-4": "hermes granite4",
    "Seed-OSS": "seed_oss",
    "GLM|Spark": "glm45 glm47",
    "GigaChat": "gigachat3",
    "Kimi-K2": "kimi_k2",
    "Kimi-K3": "kimi_k3",
    "LFM2": "lfm2",
    "MiniMax-M2": "minimax_m2",
    "MiniMax-M3": "minimax_m3",
    "[Mm]istral": "mistral",
    "Nemotron-3|Qwen3-Coder|Qwen3.5|StepFun": "qwen3_coder qwen3_xml step3p5",
    "deepseek-r1": "deepseek_v3",
    "DeepSeek-V3.2": "deepseek_v32",
    "DeepSeek-V4": "deepseek_v4",
    "gemma-4": "gemma4",
    "ling-3": "ling3",
    "Llama-3": "llama3_json",
    "muse": "muse muse_glimmer",
    "MiniCPM5": "minicpm5",
    "Laguna": "poolside_v1",
    "Hy3": "hy_v3",
}


def _stand_in_tokenizer(source: str) -> object:
    """Make a tokenizer that has a token for each byte, and one for each of the template's marks."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {letter: token for token, letter in enumerate(alphabet)}
    core = Tokenizer(models.BPE(vocabulary, merges=[]))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=source)
    tokenizer.add_tokens(sorted(set(SPECIAL.findall(source))), special_tokens=True)
    tokenizer.add_tokens(sorted(set(_THOUGHT_OR_CALL_TAG.findall(source))))
    return tokenizer


def _judge(name: str, chosen: str | None) -> str:
    """Say whether the chosen parser is one that vLLM has for this template's family."""
    if chosen is None:
        return "refused"
    for pattern, parsers in RIGHT_PARSERS.items():
        if re.search(pattern, name):
            return "right" if chosen in parsers.split() else "WRONG"
    return "WRONG"


def choose(names: Iterable[str]) -> None:
    """Choose a parser for each template as a run would, and print the choices. This runs in vLLM's environment."""
    logging.disable()  # a parser logs a traceback for each form that is not its own
    counts: Counter[str] = Counter()
    for name in names:
        source = template_source(name)
        template = ChatTemplate(plain=source, with_tools=source)
        if not template.shows_tools:
            counts["show no tools"] += 1
            continue
        trial = ParserTrial(
            _stand_in_tokenizer(source),
            thinking=None,
            hint=name,
            preferred=tuple(DIALECTS),
            is_taught_hermes=template.only_teaches_hermes,
        )
        fitting = trial.tool_parsers()
        chosen = fitting[0] if fitting else template.dialect
        result = _judge(name, chosen)
        counts[result] += 1
        reasoning_parsers = replace(trial, thinking=True).reasoning_parsers(chosen)
        reasoning = reasoning_parsers[0] if reasoning_parsers else None
        print(f"{name}: {result}, {chosen} of {len(fitting)} that fit; reasoning: {reasoning}", flush=True)
    print(dict(counts))


def in_vllm(names: list[str]) -> list[object]:
    """Return the command that runs `choose` on these templates, in vLLM's environment."""
    return [ROOT / ".venv-vllm/bin/python", "-c", f"from benchmarks.parsers import choose; choose({names})"]


def main() -> None:
    """Try vLLM's parsers on every template."""
    environment = os.environ | {"VLLM_TARGET_DEVICE": "cpu"}
    subprocess.run(in_vllm(template_names()), cwd=ROOT, env=environment, check=True)
