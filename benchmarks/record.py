"""What `toolgauge record` adds to a request, and how `import` grows with its log."""

import asyncio
import json
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from benchmarks.measure import TOOLGAUGE, Cost, measure, report_target

STREAMS = 64
ROUNDS = 20
SCHEMA = {"type": "object", "properties": {"port": {"type": "string", "description": "The port's name. " * 20}}}
TOOLS = [{"type": "function", "function": {"name": f"tide_{number}", "parameters": SCHEMA}} for number in range(20)]


def _event(delta: dict[str, str], finish_reason: str | None = None) -> bytes:
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
    return f"data: {json.dumps(chunk)}\n\n".encode()


async def _stream_words(request: web.Request) -> web.StreamResponse:
    """Stream as many words as the request allows, one every 5 ms."""
    body = await request.json()
    response = web.StreamResponse()
    response.content_type = "text/event-stream"
    await response.prepare(request)
    for _ in range(body["max_tokens"]):
        await response.write(_event({"content": "word "}))
        await asyncio.sleep(0.005)
    await response.write(_event({}, "stop"))
    return response


async def _start_upstream() -> web.AppRunner:
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", _stream_words)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner


async def _first_byte_ms(session: aiohttp.ClientSession, url: str, tokens: int) -> float:
    """Read one whole stream, and return how long its first byte took."""
    body = json.dumps({"messages": [{"role": "user", "content": "Hello."}], "tools": TOOLS, "max_tokens": tokens})
    started = time.perf_counter()
    async with session.post(f"{url}/chat/completions", data=body) as reply:
        await reply.content.readany()
        waited_s = time.perf_counter() - started
        assert b'"stop"' in await reply.read()
    return 1000 * waited_s


async def _time_first_bytes(session: aiohttp.ClientSession, upstream_url: str, recorder_url: str) -> None:
    direct_ms = []
    recorded_ms = []
    for _ in range(500):
        direct_ms.append(await _first_byte_ms(session, upstream_url, tokens=2))
        recorded_ms.append(await _first_byte_ms(session, recorder_url, tokens=2))
    direct_median = statistics.median(direct_ms)
    added_ms = statistics.median(recorded_ms) - direct_median
    report_target(f"ms added to the first byte (median {direct_median:.2f} without)", added_ms, at_most=2)


async def _watch_memory(session: aiohttp.ClientSession, recorder_url: str, recorder_pid: int) -> None:
    memory_mib = []
    for _ in range(ROUNDS):
        await asyncio.gather(*(_first_byte_ms(session, recorder_url, tokens=200) for _ in range(STREAMS)))
        memory_mib.append(psutil.Process(recorder_pid).memory_info().rss / 2**20)
    name = f"memory after {ROUNDS} rounds of {STREAMS} streams, over {memory_mib[0]:.0f} MiB after one"
    report_target(name, memory_mib[-1] / memory_mib[0], at_most=1.1)


async def _measure_the_recorder() -> None:
    upstream = await _start_upstream()
    _, port = upstream.addresses[0]
    upstream_url = f"http://127.0.0.1:{port}/v1"
    command = [TOOLGAUGE, "record", "--upstream", upstream_url, "--port", "0"]
    recorder = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    first_line = await recorder.stderr.readline()
    (recorder_url,) = re.findall(r"http://\S+", first_line.decode())

    async with aiohttp.ClientSession() as session:
        await _time_first_bytes(session, upstream_url, recorder_url)
        await _watch_memory(session, recorder_url, recorder.pid)

    recorder.send_signal(signal.SIGINT)
    _, last_words = await recorder.communicate()
    what_was_recorded, _, _ = last_words.decode().partition(" Next")
    print(what_was_recorded)
    await upstream.cleanup()


def _exchange(number: int) -> str:
    """Return one conversation, as a line of a log of chat messages."""
    call = {"id": "a", "function": {"name": "tide_0", "arguments": json.dumps({"port": f"P{number}"})}}
    messages = [{"role": "user", "content": f"Tide at P{number}?"}, {"role": "assistant", "tool_calls": [call]}]
    return json.dumps({"messages": messages, "tools": TOOLS[:2]})


def _span(number: int) -> str:
    """Return the same conversation as OpenTelemetry's console exporter prints it."""
    question = {"role": "user", "parts": [{"type": "text", "content": f"Tide at P{number}?"}]}
    call = {"type": "tool_call", "id": "a", "name": "tide_0", "arguments": {"port": f"P{number}"}}
    reply = {"role": "assistant", "parts": [call], "finish_reason": "tool_call"}
    span = {
        "name": "chat",
        "context": {"trace_id": hex(number + 1), "span_id": hex(number + 1)},
        "start_time": "2026-01-01T00:00:00Z",
        "attributes": {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps([question]),
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.tool.definitions": json.dumps(TOOLS[:2]),
        },
    }
    return json.dumps(span, indent=4)


def _import_log(make_entry: Callable[[int], str], size: int) -> Cost:
    """Write a log of this many entries, and import it. Each must become a case."""
    Path("many.json").write_text("".join(f"{make_entry(number)}\n" for number in range(size)))
    cost = measure(TOOLGAUGE, "import", "many.json", "--force")
    assert len(Path("cases.jsonl").read_text().splitlines()) == size
    return cost


def _time_importing() -> None:
    start_up_s = measure(sys.executable, "-c", "import toolgauge.cli.import_logs").cpu_s
    for kind, make_entry in (("messages", _exchange), ("spans from the console", _span)):
        small = _import_log(make_entry, 3_000)
        large = _import_log(make_entry, 30_000)
        small_s = small.cpu_s - start_up_s
        large_s = large.cpu_s - start_up_s
        name = f"importing 30,000 {kind} ({large_s:.1f} s, {large.peak_mib:.0f} MiB), over a tenth of them"
        report_target(name, large_s / small_s, at_most=12)


def main() -> None:
    """Measure the recorder in front of a test server, and then `import` on two kinds of log."""
    asyncio.run(_measure_the_recorder())
    _time_importing()
