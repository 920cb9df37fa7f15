"""What `toolgauge record` adds to a request, and how `import` grows with its log"""

import asyncio
import json
import re
import signal
import statistics
import sys
import time
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from benchmarks.measure import TOOLGAUGE, measure, verdict

STREAMS = 64
SCHEMA = {"type": "object", "properties": {"port": {"type": "string", "description": "The port's name. " * 20}}}
TOOLS = [{"type": "function", "function": {"name": f"tide_{n}", "parameters": SCHEMA}} for n in range(20)]


def _event(delta: dict[str, str], ending: str | None = None) -> bytes:
    return f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta, 'finish_reason': ending}]})}\n\n".encode()


async def _stream(http: web.Request) -> web.StreamResponse:
    count, response = (await http.json())["max_tokens"], web.StreamResponse()
    response.content_type = "text/event-stream"
    await response.prepare(http)
    for _ in range(count):
        await response.write(_event({"content": "word "}))
        await asyncio.sleep(0.005)
    await response.write(_event({}, "stop"))
    return response


async def _first_byte_ms(session: aiohttp.ClientSession, url: str, tokens: int) -> float:
    body = json.dumps({"messages": [{"role": "user", "content": "Hello."}], "tools": TOOLS, "max_tokens": tokens})
    started = time.perf_counter()
    async with session.post(f"{url}/chat/completions", data=body) as reply:
        await reply.content.readany()
        waited = time.perf_counter() - started
        assert b'"stop"' in await reply.read()
    return 1000 * waited


async def _proxy() -> None:
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", _stream)])
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    direct = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    words = ["record", "--upstream", direct, "--port", "0"]
    process = await asyncio.create_subprocess_exec(TOOLGAUGE, *words, stderr=asyncio.subprocess.PIPE)
    assert process.stderr
    (through,) = re.findall(r"http://\S+", (await process.stderr.readline()).decode())
    async with aiohttp.ClientSession() as session:
        pairs = [[await _first_byte_ms(session, url, 2) for url in (direct, through)] for _ in range(500)]
        without, with_it = map(statistics.median, zip(*pairs, strict=True))
        verdict(f"ms added to the first byte (median {without:.2f} without)", with_it - without, 2)
        sizes = []
        for _ in range(20):
            await asyncio.gather(*(_first_byte_ms(session, through, 200) for _ in range(STREAMS)))
            sizes.append(psutil.Process(process.pid).memory_info().rss / 2**20)
    process.send_signal(signal.SIGINT)
    print((await process.communicate())[1].decode().partition(" Next")[0])
    verdict(
        f"memory after 20 rounds of {STREAMS} streams, over {sizes[0]:.0f} MiB after one", sizes[-1] / sizes[0], 1.1
    )
    await runner.cleanup()


def _exchange(number: int) -> dict[str, object]:
    call = {"id": "a", "function": {"name": "tide_0", "arguments": json.dumps({"port": f"P{number}"})}}
    messages = [{"role": "user", "content": f"Tide at P{number}?"}, {"role": "assistant", "tool_calls": [call]}]
    return {"messages": messages, "tools": TOOLS[:2]}


def _span(number: int) -> dict[str, object]:
    call = {"type": "tool_call", "id": "a", "name": "tide_0", "arguments": {"port": f"P{number}"}}
    said = {
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": f"Tide at P{number}?"}]}],
        "gen_ai.output.messages": [{"role": "assistant", "parts": [call], "finish_reason": "tool_call"}],
        "gen_ai.tool.definitions": TOOLS[:2],
    }
    attributes = {"gen_ai.operation.name": "chat"} | {name: json.dumps(each) for name, each in said.items()}
    context = {"trace_id": hex(number + 1), "span_id": hex(number + 1)}
    return {"name": "chat", "context": context, "start_time": "2026-01-01T00:00:00Z", "attributes": attributes}


def main() -> None:
    asyncio.run(_proxy())
    start_up = measure(sys.executable, "-c", "import toolgauge.cli.import_logs").cpu_s
    for name, record, indent in (("messages", _exchange, None), ("spans from the console", _span, 4)):
        costs = []
        for size in (3_000, 30_000):
            Path("many.json").write_text("".join(json.dumps(record(n), indent=indent) + "\n" for n in range(size)))
            costs.append(measure(TOOLGAUGE, "import", "many.json", "--force"))
            assert len(Path("cases.jsonl").read_text().splitlines()) == size
        tenth, whole = (each.cpu_s - start_up for each in costs)
        said = f"importing 30,000 {name} ({whole:.1f} s, {costs[1].peak_mib:.0f} MiB), over a tenth of them"
        verdict(said, whole / tenth, 12)
