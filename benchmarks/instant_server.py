"""A test server that answers the lookup task at once, and rightly. It prints its port."""

import json
import re
import socket
import time

from aiohttp import web

stats: dict[str, float] = {}


async def chat(http: web.Request) -> web.Response:
    stats.setdefault("first_request_at", time.time())
    stats["requests"] = stats.get("requests", 0) + 1
    messages = (await http.json())["messages"]
    question = json.dumps(messages[1]["content"])
    if issue := re.search(r"Show issue (\d+)", question):
        arguments = {"method": "get", "owner": "acme", "repo": "site", "issue_number": int(issue[1])}
        call = {"id": "a", "type": "function", "function": {"name": "issue_read", "arguments": json.dumps(arguments)}}
        message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    elif messages[-1]["role"] == "tool":
        signal = re.findall(r"signal\W+(\d+)", json.dumps(messages[-1]["content"]))[0]
        multiplier, offset = (re.findall(rf"{name}\D+(\d+)", question)[0] for name in ("multiplier", "offset"))
        answer = {"answer": (int(signal) * int(multiplier) + int(offset)) % 97, "source": "tool"}
        message, reason = {"content": f"<result>{json.dumps(answer)}</result>"}, "stop"
    else:
        function = {
            "name": "lookup_signal",
            "arguments": json.dumps({"record_id": re.findall(r"rec-\w+", question)[0]}),
        }
        message, reason = (
            {"content": None, "tool_calls": [{"id": "a", "type": "function", "function": function}]},
            "tool_calls",
        )
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    usage = {"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}
    head = {"id": "a", "object": "chat.completion", "created": 0, "model": "instant"}
    return web.json_response(head | {"choices": [choice], "usage": usage})


async def take_stats(http: web.Request) -> web.Response:
    response = web.json_response(stats)
    stats.clear()
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 24)
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/stats", take_stats)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
