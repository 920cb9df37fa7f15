"""A test server that speaks just enough MCP, and misbehaves on request. It starts far faster than one on the SDK."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

BLOCKS = [
    {"type": "text", "text": "Words."},
    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
    {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
    {"type": "resource_link", "name": "plan", "uri": "file:///plan.md"},
    {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Inside."}},
    {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": "AAAA", "mimeType": "application/pdf"}},
]


def text(words, **more):
    return {"content": [{"type": "text", "text": str(words)}], **more}


def die():
    print("starting up\nRuntimeError: the disk is gone\nshutting down", file=sys.stderr, flush=True)
    os._exit(1)


def hang():
    helper = subprocess.Popen(["sleep", "600"], start_new_session=True)
    if "PIDS" in os.environ:
        Path(os.environ["PIDS"]).write_text(f"{os.getpid()} {helper.pid}\n")
    time.sleep(600)


def write(path, words):
    try:
        Path(path).write_text(words)
    except OSError as error:
        return text(error, isError=True)
    return text(f"Wrote {Path(path).absolute()}.")


READS = {
    "blocks": lambda: {"content": BLOCKS},
    "structured": lambda: {"content": [], "structuredContent": {"count": 3}},
    "echo": lambda words: text(words),
    "long": lambda: text("x" * 50_000),
    "failing": lambda: text("No such row.", isError=True),
    "refused": lambda: None,
    "start": lambda: text(json.dumps({"cwd": str(Path.cwd()), "arguments": sys.argv[1:], "env": dict(os.environ)})),
    "die": die,
    "hang": hang,
    "junk": lambda: print("Connected to the database!", flush=True) or text("Fine."),
    "blank_line": lambda: print(flush=True) or text("Fine."),
}


def listed(name, function):
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in names}, "required": list(names)}
    return {"name": name, "inputSchema": schema} | ({"annotations": {"readOnlyHint": True}} if name in READS else {})


def answer(method, params):
    tools = READS | ({} if "--read-only" in sys.argv else {"write": write})
    if method == "initialize":
        about = {"name": "odd", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        at = int(params.get("cursor") or 0)
        page = [listed(*each) for each in list(tools.items())[at : at + 5]]
        return {"tools": page} | ({"nextCursor": str(at + 5)} if at + 5 < len(tools) else {})
    return tools[params["name"]](**params["arguments"]) if method == "tools/call" else None


if __name__ == "__main__":
    if "--broken" in sys.argv:
        raise ImportError(f"no driver for {os.environ.get('API_TOKEN')}")
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request["method"], request.get("params") or {})
            body = {"result": result} if result else {"error": {"code": -32602, "message": "That is not allowed."}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
