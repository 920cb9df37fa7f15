"""The floor: aiohttp and nothing else."""

import asyncio
import json
from collections.abc import Iterator

import aiohttp
from lookups import BASE_URL, CONCURRENCY, EXAMPLES, check, is_right, lookup_signal


async def work(session: aiohttp.ClientSession, examples: Iterator[dict]) -> int:
    """Play examples until none is left, and return how many were answered rightly."""
    right = 0
    for example in examples:
        messages = [{"role": "system", "content": example["system"]}, {"role": "user", "content": example["turns"][0]}]
        while True:
            request = {"model": "instant", "messages": messages, "tools": example["tools"], "max_tokens": 256}
            async with session.post(f"{BASE_URL}/chat/completions", json=request) as response:
                completion = await response.json()
            message = completion["choices"][0]["message"]
            messages.append(message)
            if "tool_calls" not in message:
                break
            for call in message["tool_calls"]:
                result = lookup_signal(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if is_right(message["content"], example["key"]["answer"]):
            right += 1
    return right


async def main() -> None:
    """Share the examples among the workers, and check the mean score."""
    examples = iter(EXAMPLES)
    async with aiohttp.ClientSession() as session:
        right_counts = await asyncio.gather(*(work(session, examples) for _ in range(CONCURRENCY)))
    check(sum(right_counts) / len(EXAMPLES))


asyncio.run(main())
