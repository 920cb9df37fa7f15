"""The prompt tokens that llama-server computes for BFCL's multi-turn cases, against an ideal prefix cache."""

import json
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path
from urllib.request import Request, urlopen

from benchmarks import llama_server
from benchmarks.measure import report_target
from toolgauge.comparison.stopping import Planned, plan_rounds
from toolgauge.config.compose import compose_config
from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example
from toolgauge.core.resources import Resources
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.rollout.grid import Grid

SETTINGS = ["task=bfcl", "task.bfcl.task_families=multi_turn_base", "task.bfcl.num_examples=50", "tool_mode=auto"]
STAND_IN = "small.gguf"

# A token takes a key and a value of 2 bytes for each layer, head and dimension of a head.
_GRANITE_BYTES_PER_TOKEN = 28 * 4 * 64 * 4
_STAND_IN_BYTES_PER_TOKEN = 1 * 1 * 64 * 4
_USUAL_CACHE_MIB = 8192  # what llama-server keeps of earlier prompts, by default
_CACHE_MIB = {
    "one slot alone": 0,
    "its usual cache": _USUAL_CACHE_MIB * _STAND_IN_BYTES_PER_TOKEN // _GRANITE_BYTES_PER_TOKEN,
}

Prompt = list[int]  # its tokens


def _write_stand_in() -> None:
    """Write a GGUF file with granite's tokenizer and template, and one small layer of random weights.

    Counting tokens needs no more.
    """
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    model = compose_config([]).model
    config = AutoConfig.from_pretrained(model.name, revision=model.wanted_revision)
    config.update(
        {
            "hidden_size": 64,
            "intermediate_size": 64,
            "shared_intermediate_size": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
            "layer_types": config.layer_types[:1],
            # These two are unused, but are checked against the other sizes.
            "mamba_n_heads": 1,
            "mamba_d_head": 128,
        }
    )
    AutoModelForCausalLM.from_config(config).save_pretrained("small")
    saved = Path("small/config.json")
    saved.write_text(saved.read_text().replace("full_attention", "attention"))  # the name that the converter knows
    AutoTokenizer.from_pretrained(model.name, revision=model.wanted_revision).save_pretrained("small")
    llama_server.convert("small", STAND_IN)


def _serving_stand_in(cache_mib: int) -> AbstractContextManager[str]:
    flags = f"--model {STAND_IN} --jinja --offline --parallel 1 --threads 1 --ctx-size 16384 --cache-ram {cache_mib}"
    return llama_server.serving(flags.split())


def _post(url: str, body: object) -> dict:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request) as reply:
        return json.load(reply)


def _oracles_prompts(url: str, task: BoundTask, example: Example) -> list[Prompt]:
    """Return the prompt of each request that is sent while the oracle plays this example."""
    requests: list[dict] = []
    play(task, example, "auto", "oracle", requests=requests)
    prompts = []
    for request in requests:
        text = _post(f"{url}/apply-template", request)["prompt"]
        prompts.append(_post(f"{url}/tokenize", {"content": text})["tokens"])
    return prompts


def _tokens_with_an_ideal_cache(prompts: list[Prompt]) -> int:
    """Count the tokens to compute if no start of a prompt is computed twice."""
    tokens = 0
    # In sorted order, a prompt shares more with the one before it than with any earlier one.
    for previous, prompt in pairwise([[], *sorted(prompts)]):
        shared = os.path.commonprefix([previous, prompt])  # noqa: RUF071 (these are not paths)
        tokens += len(prompt) - len(shared)
    return tokens


def _tokens_computed(prompts: list[Prompt], cache_mib: int) -> int:
    """Count the tokens that a new server computes for these prompts, in this order."""
    tokens = 0
    with _serving_stand_in(cache_mib) as url:
        for prompt in prompts:
            reply = _post(f"{url}/completion", {"prompt": prompt, "n_predict": 1})
            tokens += reply["timings"]["prompt_n"]
    return tokens


def _in_the_order_of_run(grid: Grid, examples: Iterable[Example]) -> list[Example]:
    numbered_episodes = grid.in_asking_order(grid.episodes_of(examples))
    return [example for _number, (example, _mode, _repeat) in numbered_episodes]


def _in_the_order_of_gate(grid: Grid, examples: list[Example]) -> list[Example]:
    plan = [Planned(example.task, example.cluster_id, example.seed, example.index, turns=1) for example in examples]
    ordered = []
    for one_round in plan_rounds(plan):
        ordered += _in_the_order_of_run(grid, [examples[planned.number] for planned in one_round])
    return ordered


def main() -> None:
    """Send the oracle's prompts in each of three orders, with and without the server's cache of earlier prompts."""
    _write_stand_in()
    config = compose_config(SETTINGS)
    tasks = bind_tasks(config, Resources())
    examples = list(tasks["bfcl"].examples(config.seeds))
    with _serving_stand_in(cache_mib=0) as url:
        prompts_of = {example.example_id: _oracles_prompts(url, tasks["bfcl"], example) for example in examples}

    all_prompts = [prompt for prompts in prompts_of.values() for prompt in prompts]
    all_tokens = sum(map(len, all_prompts))
    ideal = _tokens_with_an_ideal_cache(all_prompts)
    print(f"{len(all_prompts)} requests hold {all_tokens:,} tokens, of which an ideal cache computes {ideal:,}")

    grid = Grid(config, tasks, examples=lambda: examples, is_scored=lambda example: False)
    orders = {
        "as stored": examples,
        "run": _in_the_order_of_run(grid, examples),
        "gate": _in_the_order_of_gate(grid, examples),
    }
    for cache, cache_mib in _CACHE_MIB.items():
        for order, ordered_examples in orders.items():
            prompts = [prompt for example in ordered_examples for prompt in prompts_of[example.example_id]]
            computed = _tokens_computed(prompts, cache_mib)
            report_target(f"{cache}, {order}: {computed:,} tokens, over the ideal", computed / ideal, at_most=1.5)
