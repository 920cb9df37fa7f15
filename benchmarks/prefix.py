"""The prompt tokens that llama-server computes for BFCL's multi-turn cases, against an ideal prefix cache"""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path
from urllib.request import Request, urlopen

from benchmarks.llama_server import serving
from benchmarks.measure import ROOT, measure, verdict
from toolgauge.comparison.stopping import Planned, plan_rounds
from toolgauge.config.compose import compose_config
from toolgauge.conversation.scripted import play
from toolgauge.core.records import Example
from toolgauge.core.resources import Resources
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.rollout.grid import Grid

CASES = 50
_REAL_BYTES, _SMALL_BYTES = 28 * 4 * 64 * 4, 64 * 4  # that a token takes in granite's cache, and in the stand-in's
_USUAL_MIB = 8192  # what llama-server keeps of earlier prompts, by default


def _stand_in() -> str:
    """granite's tokenizer and template on one small layer of random weights. The counts need no more."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    model = compose_config([]).model
    config = AutoConfig.from_pretrained(model.name, revision=model.wanted_revision)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "shared_intermediate_size": 64, "num_hidden_layers": 1}
    sizes |= {"mamba_n_heads": 1, "mamba_d_head": 128}  # unused, and checked against the others
    config.update(sizes | {"num_attention_heads": 1, "num_key_value_heads": 1, "layer_types": config.layer_types[:1]})
    AutoModelForCausalLM.from_config(config).save_pretrained("small")
    saved = Path("small/config.json")
    saved.write_text(saved.read_text().replace("full_attention", "attention"))  # the name that the converter knows
    AutoTokenizer.from_pretrained(model.name, revision=model.wanted_revision).save_pretrained("small")
    measure(sys.executable, ROOT / ".llamacpp/source/convert_hf_to_gguf.py", "small", "--outfile", "small.gguf")
    return "small.gguf"


def _post(url: str, body: object) -> dict:
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as reply:
        return json.load(reply)


def _serving(model: str, cache_mib: int) -> AbstractContextManager[str]:
    program = shutil.which("llama-server") or ROOT / ".llamacpp/programs/bin/llama-server"
    flags = f"--model {model} --jinja --offline --parallel 1 --threads 1 --ctx-size 16384 --cache-ram {cache_mib}"
    return serving([program, *flags.split()])


def _ideal(prompts: Iterable[list[int]]) -> int:
    """Each different start of a prompt is computed once."""
    return sum(len(b) - len(os.path.commonprefix([a, b])) for a, b in pairwise([[], *sorted(prompts)]))  # noqa: RUF071


def _orders(grid: Grid, examples: list[Example]) -> dict[str, list[Example]]:
    def asked(some: Iterable[Example]) -> list[Example]:
        return [example for _, (example, *_) in grid.in_asking_order(grid.episodes_of(some))]

    planned = [Planned(each.task, each.cluster_id, each.seed, each.index, 1) for each in examples]
    rounds = ([examples[each.number] for each in own] for own in plan_rounds(planned))
    return {"as stored": examples, "run": asked(examples), "gate": [each for own in rounds for each in asked(own)]}


def main() -> None:
    settings = ["task.bfcl.task_families=multi_turn_base", f"task.bfcl.num_examples={CASES}", "tool_mode=auto"]
    config, model = compose_config(["task=bfcl", *settings]), _stand_in()
    tasks = bind_tasks(config, Resources())
    examples = list(tasks["bfcl"].examples(config.seeds))
    requests: dict[str, list[dict]] = {each.example_id: [] for each in examples}
    for each in examples:
        play(tasks["bfcl"], each, "auto", "oracle", requests=requests[each.example_id])

    with _serving(model, 0) as url:

        def tokens(request: dict) -> list[int]:
            prompt = _post(f"{url}/apply-template", request)["prompt"]
            return _post(f"{url}/tokenize", {"content": prompt})["tokens"]

        prompts = {name: list(map(tokens, own)) for name, own in requests.items()}
    every = [each for own in prompts.values() for each in own]
    ideal = _ideal(every)
    print(f"{len(every)} requests hold {sum(map(len, every)):,} tokens, of which an ideal cache computes {ideal:,}")
    grid = Grid(config, tasks, lambda: examples, lambda _: False)
    for cache, mib in (("one slot alone", 0), ("its usual cache", _USUAL_MIB * _SMALL_BYTES // _REAL_BYTES)):
        for name, order in _orders(grid, examples).items():
            with _serving(model, mib) as url:
                asked = ({"prompt": each, "n_predict": 1} for example in order for each in prompts[example.example_id])
                computed = sum(_post(f"{url}/completion", each)["timings"]["prompt_n"] for each in asked)
            verdict(f"{cache}, {name}: {computed:,} tokens, over the ideal", computed / ideal, 1.5)
