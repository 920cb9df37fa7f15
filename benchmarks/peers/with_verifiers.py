"""Verifiers 0.3.1, through its own ToolEnv."""

import asyncio

import verifiers as vf
from datasets import Dataset
from lookups import BASE_URL, CONCURRENCY, EXAMPLES, check, is_right, lookup_signal


def right(completion: list, answer: str) -> float:
    """Score the final reply."""
    return float(is_right(completion[-1]["content"], answer))


rows = [{"question": example["turns"][0], "answer": str(example["key"]["answer"])} for example in EXAMPLES]
environment = vf.ToolEnv(
    dataset=Dataset.from_list(rows),
    system_prompt=EXAMPLES[0]["system"],
    tools=[lookup_signal],
    rubric=vf.Rubric(funcs=[right]),
)
client = vf.ClientConfig(api_base_url=BASE_URL, api_key_var="OPENAI_API_KEY")
results = asyncio.run(environment.evaluate(client, "instant", max_concurrent=CONCURRENCY))
check(sum(output["reward"] for output in results["outputs"]) / len(EXAMPLES))
