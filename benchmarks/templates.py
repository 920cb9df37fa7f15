"""Each of llama.cpp's chat templates on the real llama-server, behind a stub that always makes the right call."""

import contextlib
import io
import json
import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import toolgauge
from benchmarks.measure import ROOT
from toolgauge.cli import main as toolgauge_command
from toolgauge.engines.chat_template import render
from toolgauge.engines.parser_trial import ParserTrial

LLAMACPP = ROOT / ".llamacpp"
TEMPLATES = LLAMACPP / "source/models/templates"
# Transformers gets no call out of these, so their forms are written out. Any other such template gets Hermes's.
_KIMI = (
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_code:0"
    '<|tool_call_argument_begin|>{"door": "blue"}<|tool_call_end|><|tool_calls_section_end|>'
)
_LFM2 = '<|tool_call_start|>[get_code(door="blue")]<|tool_call_end|>'
_FORMS = {
    "ibm-granite-granite-3.3-2B-Instruct": '<|tool_call|>[{"name": "get_code", "arguments": {"door": "blue"}}]',
    "CohereForAI-c4ai-command-r-plus-tool_use": (
        'Action:\n```json\n[{"tool_name": "get_code", "parameters": {"door": "blue"}}]```'
    ),
    "Kimi-K2-Instruct": _KIMI,
    "Kimi-K2-Thinking": _KIMI,
    "llama-cpp-deepseek-r1": (
        "<|tool_calls_begin|><|tool_call_begin|>function<|tool_sep|>{}\n```json\n{}\n```<|tool_call_end|><|tool_calls_end|>"
    )
    .translate(str.maketrans("|_", "\uff5c\u2581"))
    .format("get_code", '{"door": "blue"}'),
    "LFM2-8B-A1B": _LFM2,
    "LFM2.5-Instruct": _LFM2,
}
# What a converter marks as special, which a server leaves out of a reply unless its parser asks for it.
SPECIAL = re.compile(r"(<[|\uff5c][^<>\s]+>|<\w+\|>|\[[A-Z_]{3,30}\])")
_ENDS_THE_TURN = re.compile(r"<\|(?:END_OF_TURN_TOKEN|eom_id|call|calls)\|>|<\uff5chy_eos")
# A model closes the thought that its template opens.
_THOUGHTS = {
    "<think>": "</think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",
}
_WIDTH = 64
_NORMAL, _UNKNOWN, _CONTROL, _BYTE = 1, 2, 3, 6


def own_call(name: str) -> str:
    source = (TEMPLATES / f"{name}.jinja").read_text()
    tokenizer = SimpleNamespace(
        eos_token="</s>",
        apply_chat_template=lambda messages, **options: render(source, messages, eos_token="</s>", **options),
    )
    call = _FORMS.get(name) or ParserTrial(tokenizer, False, name, is_taught_hermes=True).samples[0][1]
    prompt = render(source, [{"role": "user", "content": "Hi."}], add_generation_prompt=True, enable_thinking=False)
    closings = (end for start, end in _THOUGHTS.items() if prompt.rstrip().endswith(start) and end not in call)
    return "".join([*closings, _ENDS_THE_TURN.split(call)[0]])


def _pieces(reply: str) -> list[str]:
    """No token may come twice, or be one that a prompt ends in, since each leads to the next whatever came before."""
    pieces: list[str] = []
    for piece in filter(None, SPECIAL.split(reply)):
        is_own = SPECIAL.fullmatch(piece) and reply.count(piece) == 1
        last_is_text = pieces and not SPECIAL.fullmatch(pieces[-1])
        if pieces and (len(pieces[-1]) < 3 or (last_is_text and not is_own)):
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return [*pieces[:-2], "".join(pieces[-2:])] if len(pieces[-1]) < 3 else pieces


def write_stub(path: Path, template: str, reply: str) -> None:
    """A GGUF of one layer whose weights spell out `reply` after any prompt. It is a script, and not a model."""
    sys.path.append(str(LLAMACPP / "source/gguf-py"))
    import gguf

    pieces = _pieces(reply)
    tokens = {"<unk>": _UNKNOWN, "<s>": _CONTROL, "</s>": _CONTROL} | {f"<0x{at:02X}>": _BYTE for at in range(256)}
    first = len(tokens)
    tokens |= {each.replace(" ", "\u2581"): _CONTROL if SPECIAL.fullmatch(each) else _NORMAL for each in pieces}
    embedding, output = np.zeros((2, len(tokens), _WIDTH), np.float32)
    embedding[:first, 0] = 1
    for at in range(len(pieces)):
        output[first + at, at] = embedding[first + at, at + 1] = 9
    output[2, len(pieces)] = 9
    output[2] += 0.1  # where a grammar forbids the next piece, it stops if it may

    writer = gguf.GGUFWriter(path, "llama")
    sizes = {"context_length": 16384, "embedding_length": _WIDTH, "feed_forward_length": _WIDTH, "block_count": 1}
    for name, size in (sizes | {"attention.head_count": 1, "attention.head_count_kv": 1}).items():
        writer.add_uint32(f"llama.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_chat_template(template)
    tensors = {"token_embd": embedding, "output": output}
    tensors |= dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), np.ones(_WIDTH, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = np.zeros((_WIDTH, _WIDTH), np.float32)
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _stub_run(name: str) -> list[str]:
    """Write the stub and its case, and return the overrides that run them. Its tool is the preflight's own."""
    write_stub(Path("stub.gguf"), (TEMPLATES / f"{name}.jinja").read_text(), own_call(name))
    door = {"type": "object", "properties": {"door": {"type": "string", "description": "Its colour."}}}
    step = {"expect": [{"name": "get_code", "arguments": {"door": "blue"}}]}
    case = {"user": "Open the blue door.", "steps": [step | {"results": ["Try again."]}, step]}
    tools = [{"name": "get_code", "description": "Get its code.", "parameters": door | {"required": ["door"]}}]
    Path("cases.json").write_text(json.dumps({"tools": tools, "cases": [case]}))
    program = shutil.which("llama-server") or LLAMACPP / "programs/bin/llama-server"
    engine = ["engine=llamacpp", f"engine.command={program}", "engine.extra_args=[--threads,1]", "model.name=stub.gguf"]
    settings = ["tool_mode=auto", "baselines=false", "audit.enabled=false", "rollout.max_retries=0", "out=out"]
    settings.append(f"rollout.cache_dir={tempfile.mkdtemp(dir='.')}")  # or an earlier run's preflight would count
    return [*engine, "model.max_model_len=16384", "task=cases", "task.cases.file=cases.json", *settings]


def outcome(name: str) -> tuple[str, str]:
    with contextlib.redirect_stderr(said := io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
        code = toolgauge_command(["run", *_stub_run(name)])
    if code:
        return "stops", " ".join(said.getvalue().rpartition("toolgauge: ")[2].split())[:200]
    record, scores = json.loads(Path("out/reports/run.json").read_text()), toolgauge.load_run("out").scores
    if not scores["success"].all():
        return "FALSE SCORE", scores["reason"][0]
    return "100%", ", ".join(record["traffic"]["history_rewrites"])


def main() -> None:
    counts: Counter[str] = Counter()
    for name in sorted(path.stem for path in TEMPLATES.glob("*.jinja")):
        result, why = outcome(name)
        counts[result] += 1
        print(f"{name}: {result}  {why}", flush=True)
    print(dict(counts))
