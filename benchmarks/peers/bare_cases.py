"""The floor for a large catalog: aiohttp, sending the bodies that toolgauge sends. Takes a URL, a catalog, a count."""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import aiohttp

URL = sys.argv[1]
TOOLS = json.loads(Path(sys.argv[2]).read_text())
COUNT = int(sys.argv[3])
CONCURRENCY = 64


async def work(session: aiohttp.ClientSession, numbers: Iterator[int]) -> None:
    """Ask for issues until none is left, and check each call."""
    for number in numbers:
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": f"Show issue {number}"}]
        request = {"model": "instant", "messages": messages, "tools": TOOLS, "tool_choice": "auto", "max_tokens": 1024}
        async with session.post(f"{URL}/chat/completions", json=request) as response:
            completion = await response.json()
        (call,) = completion["choices"][0]["message"]["tool_calls"]
        assert json.loads(call["function"]["arguments"])["issue_number"] == number


async def main() -> None:
    """Share the issues among the workers."""
    numbers = iter(range(1, COUNT + 1))
    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(work(session, numbers) for _ in range(CONCURRENCY)))


asyncio.run(main())
