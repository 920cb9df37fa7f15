"""A test server that answers at once, and rightly. It is a script, and not a model.

It knows the lookup task, and requests to show an issue. Run as a program, it prints its port.
"""

import json
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

_MODULUS = 97  # of the lookup task's answers
_stats: dict[str, float] = {}


@contextmanager
def running() -> Iterator[str]:
    """Start this server in a process of its own, and yield its base URL."""
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _call_to(name: str, arguments: dict[str, object]) -> dict[str, object]:
    call = {"id": "a", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _final_answer(question: str, tool_result: str) -> dict[str, object]:
    signal = int(re.search(r"signal\W+(\d+)", tool_result)[1])
    multiplier = int(re.search(r"multiplier\D+(\d+)", question)[1])
    offset = int(re.search(r"offset\D+(\d+)", question)[1])
    result = {"answer": (signal * multiplier + offset) % _MODULUS, "source": "tool"}
    return {"role": "assistant", "content": f"<result>{json.dumps(result)}</result>"}


def _reply_to(messages: list[dict]) -> dict[str, object]:
    # Some clients send content as a list of parts, so it is searched as JSON text.
    question = json.dumps(messages[1]["content"])
    if issue := re.search(r"Show issue (\d+)", question):
        return _call_to("issue_read", {"method": "get", "owner": "acme", "repo": "site", "issue_number": int(issue[1])})
    if messages[-1]["role"] == "tool":
        return _final_answer(question, json.dumps(messages[-1]["content"]))
    return _call_to("lookup_signal", {"record_id": re.search(r"rec-\w+", question)[0]})


async def _chat(request: web.Request) -> web.Response:
    _stats.setdefault("first_request_at", time.time())
    _stats["requests"] = _stats.get("requests", 0) + 1
    body = await request.json()
    message = _reply_to(body["messages"])
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    completion = {
        "id": "a",
        "object": "chat.completion",
        "created": 0,
        "model": "instant",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220},
    }
    return web.json_response(completion)


async def _take_stats(request: web.Request) -> web.Response:
    """Say how many requests came since this was last asked, and when the first of them came."""
    response = web.json_response(_stats)
    _stats.clear()
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=16 * 2**20)
    app.add_routes([web.post("/v1/chat/completions", _chat), web.get("/v1/stats", _take_stats)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
