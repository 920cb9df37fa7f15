"""The parser that a trial in vLLM's environment chooses for each of llama.cpp's chat templates"""

import logging
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from benchmarks.measure import ROOT
from benchmarks.templates import SPECIAL, TEMPLATES
from toolgauge.engines.chat_template import DIALECTS, ChatTemplate
from toolgauge.engines.parser_trial import ParserTrial

# By family, the parsers that vLLM has for it. It has none for Apriel, whose form is the same as Hunyuan's.
RIGHT = {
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


def _tokenizer(source: str) -> object:
    """A stand-in for the model's own: one token a byte, and one for each of the template's marks."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=source)
    tokenizer.add_tokens(sorted(set(SPECIAL.findall(source))), special_tokens=True)
    tokenizer.add_tokens(sorted(set(re.findall(r"</?[\w:]*(?:think|tool_call)\w*>", source))))
    return tokenizer


def choose(names: Iterable[str]) -> None:
    """This part runs in vLLM's environment."""
    logging.disable()  # a parser logs a traceback for each form that is not its own
    counts: Counter[str] = Counter()
    for name in names:
        template = ChatTemplate(source := (TEMPLATES / f"{name}.jinja").read_text(), source)
        if not template.shows_tools:
            counts["show no tools"] += 1
            continue
        trial = ParserTrial(_tokenizer(source), None, name, tuple(DIALECTS), template.only_teaches_hermes)
        fitting = trial.tool_parsers()
        chosen = fitting[0] if fitting else template.dialect
        right = next((parsers.split() for pattern, parsers in RIGHT.items() if re.search(pattern, name)), [])
        counts[verdict := "refused" if chosen is None else "right" if chosen in right else "WRONG"] += 1
        reasoning = next(iter(replace(trial, thinking=True).reasoning_parsers(chosen)), None)
        print(f"{name}: {verdict}, {chosen} of {len(fitting)} that fit; reasoning: {reasoning}", flush=True)
    print(dict(counts))


def in_vllm(names: list[str]) -> list[object]:
    return [ROOT / ".venv-vllm/bin/python", "-c", f"from benchmarks.parsers import choose; choose({names})"]


def main() -> None:
    environment = os.environ | {"VLLM_TARGET_DEVICE": "cpu"}
    names = sorted(path.stem for path in TEMPLATES.glob("*.jinja"))
    subprocess.run(in_vllm(names), cwd=ROOT, env=environment, check=True)
