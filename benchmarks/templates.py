"""Each of llama.cpp's chat templates on the real llama-server, behind a stub that always makes the right call."""

import io
import json
import re
import tempfile
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import toolgauge
from benchmarks import llama_server
from benchmarks.measure import RUN_ALONE
from benchmarks.stub_gguf import write_stub
from toolgauge.cli import main as toolgauge_command
from toolgauge.engines.chat_template import render
from toolgauge.engines.parser_trial import ParserTrial

TEMPLATES = llama_server.SOURCE / "models/templates"

_KIMI_CALL = (
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_code:0"
    '<|tool_call_argument_begin|>{"door": "blue"}<|tool_call_end|><|tool_calls_section_end|>'
)
_LFM2_CALL = '<|tool_call_start|>[get_code(door="blue")]<|tool_call_end|>'
_DEEPSEEK_MARKS = str.maketrans("|_", "\uff5c\u2581")  # its special tokens use look-alikes of these two characters
_DEEPSEEK_CALL = (
    "<|tool_calls_begin|><|tool_call_begin|>function<|tool_sep|>".translate(_DEEPSEEK_MARKS)
    + 'get_code\n```json\n{"door": "blue"}\n```'
    + "<|tool_call_end|><|tool_calls_end|>".translate(_DEEPSEEK_MARKS)
)
# Transformers gets no call out of these templates, so theirs are written out. Any other such template gets Hermes's.
_WRITTEN_CALLS = {
    "ibm-granite-granite-3.3-2B-Instruct": '<|tool_call|>[{"name": "get_code", "arguments": {"door": "blue"}}]',
    "CohereForAI-c4ai-command-r-plus-tool_use": (
        'Action:\n```json\n[{"tool_name": "get_code", "parameters": {"door": "blue"}}]```'
    ),
    "Kimi-K2-Instruct": _KIMI_CALL,
    "Kimi-K2-Thinking": _KIMI_CALL,
    "llama-cpp-deepseek-r1": _DEEPSEEK_CALL,
    "LFM2-8B-A1B": _LFM2_CALL,
    "LFM2.5-Instruct": _LFM2_CALL,
}
_END_OF_TURN = re.compile(r"<\|(?:END_OF_TURN_TOKEN|eom_id|call|calls)\|>|<\uff5chy_eos")
# How a thought ends, by how it opens.
_THOUGHT_ENDS = {
    "<think>": "</think>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",
}


def template_names() -> list[str]:
    """Return the name of each template in llama.cpp's collection."""
    return sorted(path.stem for path in TEMPLATES.glob("*.jinja"))


def template_source(name: str) -> str:
    """Return the Jinja source of a template in that collection."""
    return (TEMPLATES / f"{name}.jinja").read_text()


def _call_as_written_by(name: str) -> str:
    """Return the right call, in the form that this template teaches."""
    if name in _WRITTEN_CALLS:
        return _WRITTEN_CALLS[name]
    source = template_source(name)
    tokenizer = SimpleNamespace(
        eos_token="</s>",
        apply_chat_template=lambda messages, **options: render(source, messages, eos_token="</s>", **options),
    )
    _, text = ParserTrial(tokenizer, thinking=False, hint=name, is_taught_hermes=True).samples[0]
    return text


def _right_reply(name: str) -> str:
    """Return what a model with this template writes to make the call. It first ends a thought that the prompt opens."""
    call = _call_as_written_by(name)
    reply = _END_OF_TURN.split(call)[0]
    greeting = [{"role": "user", "content": "Hi."}]
    prompt = render(template_source(name), greeting, add_generation_prompt=True, enable_thinking=False)
    for opening, end in _THOUGHT_ENDS.items():
        if prompt.rstrip().endswith(opening) and end not in call:
            return end + reply
    return reply


def _write_case() -> None:
    """Write a case that expects the same call twice. Its tool is the one that the preflight offers."""
    door = {"type": "string", "description": "Its colour."}
    parameters = {"type": "object", "properties": {"door": door}, "required": ["door"]}
    tool = {"name": "get_code", "description": "Get its code.", "parameters": parameters}
    step = {"expect": [{"name": "get_code", "arguments": {"door": "blue"}}]}
    case = {"user": "Open the blue door.", "steps": [step | {"results": ["Try again."]}, step]}
    Path("cases.json").write_text(json.dumps({"tools": [tool], "cases": [case]}))


def _settings() -> list[str]:
    return [
        "engine=llamacpp",
        f"engine.command={llama_server.program()}",
        "engine.extra_args=[--threads,1]",
        "model.name=stub.gguf",
        "model.max_model_len=16384",
        "task=cases",
        "task.cases.file=cases.json",
        "tool_mode=auto",
        "rollout.max_retries=0",
        f"rollout.cache_dir={tempfile.mkdtemp(dir='.')}",  # or an earlier run's preflight would count
        "out=out",
        *RUN_ALONE,
    ]


def outcome(name: str) -> tuple[str, str]:
    """Run the stub with this template, and return the result with its details.

    The result is `100%`, `stops` if toolgauge refused to score the run, or `FALSE SCORE`.
    """
    write_stub(Path("stub.gguf"), template_source(name), _right_reply(name))
    _write_case()
    errors = io.StringIO()
    with redirect_stderr(errors), redirect_stdout(io.StringIO()):
        exit_code = toolgauge_command(["run", *_settings()])
    if exit_code:
        _, _, message = errors.getvalue().rpartition("toolgauge: ")
        return "stops", " ".join(message.split())[:200]
    scores = toolgauge.load_run("out").scores
    if not scores["success"].all():
        return "FALSE SCORE", scores["reason"][0]
    record = json.loads(Path("out/reports/run.json").read_text())
    return "100%", ", ".join(record["traffic"]["history_rewrites"])


def main() -> None:
    """Print each template's result, and then count them."""
    counts: Counter[str] = Counter()
    for name in template_names():
        result, details = outcome(name)
        counts[result] += 1
        print(f"{name}: {result}  {details}", flush=True)
    print(dict(counts))
