"""The floor: aiohttp and nothing else."""

import asyncio
import json
from collections.abc import Iterator

import aiohttp
from lookups import BASE_URL, CONCURRENCY, EXAMPLES, check, is_right, lookup_signal


async def work(session: aiohttp.ClientSession, examples: Iterator[dict]) -> int:
    right = 0
    for example in examples:
        messages = [{"role": "system", "content": example["system"]}, {"role": "user", "content": example["turns"][0]}]
        while True:
            request = {"model": "instant", "messages": messages, "tools": example["tools"], "max_tokens": 256}
            async with session.post(f"{BASE_URL}/chat/completions", json=request) as response:
                messages.append(message := (await response.json())["choices"][0]["message"])
            if "tool_calls" not in message:
                break
            for call in message["tool_calls"]:
                result = lookup_signal(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        right += is_right(message["content"], example["key"]["answer"])
    return right


async def main() -> None:
    examples = iter(EXAMPLES)
    async with aiohttp.ClientSession() as session:
        check(sum(await asyncio.gather(*(work(session, examples) for _ in range(CONCURRENCY)))) / len(EXAMPLES))


asyncio.run(main())
