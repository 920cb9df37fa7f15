"""A test server, not a model: it speaks the chat API, and a script chooses its replies.

Run as a program, it takes an engine's command line, so that it can stand in for `vllm serve`.
"""

import argparse
import asyncio
import inspect
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
import zlib
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

from aiohttp import web

from toolgauge.config.compose import compose_config
from toolgauge.conversation.markup import write_call
from toolgauge.core.records import Call
from toolgauge.core.resources import Resources
from toolgauge.core.task import View
from toolgauge.engines.chat_template import ChatTemplate
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.tasks.answers import FORM_OPENS

_compact = partial(json.dumps, separators=(",", ":"))  # as FastAPI, and so vLLM, writes it


def completion(content=None, calls=(), finish_reason=None, usage=(100, 10), **fields):
    message = {"role": "assistant", "content": content, **fields}
    if calls:
        message["tool_calls"] = [
            {"id": os.urandom(4).hex(), "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish_reason or ("tool_calls" if calls else "stop")}
    tokens = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    head = {"id": os.urandom(4).hex(), "object": "chat.completion", "created": 0, "model": "fake"}
    return head | {"choices": [choice], "usage": tokens}


def events_of(reply):
    """A whole reply as the events that would stream it, three characters at a time."""

    def pieces(text):
        return [text[at : at + 3] for at in range(0, len(text or ""), 3)]

    message = reply["choices"][0]["message"]
    deltas = [{name: piece} for name in ("reasoning_content", "content") for piece in pieces(message.get(name))]
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": index, "function": {"name": call["function"]["name"]}}]})
        parts = pieces(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": part}}]} for part in parts]
    ending = {"delta": {}, "finish_reason": reply["choices"][0]["finish_reason"]}
    choices = [*({"delta": delta, "finish_reason": None} for delta in deltas), ending]
    return [
        *({"choices": [choice | {"index": 0}]} for choice in choices),
        {"choices": [], "usage": reply["usage"]},
        "[DONE]",
    ]


def event_stream(events):
    lines = (f"data: {each if isinstance(each, str) else json.dumps(each)}\r\n\r\n" for each in events)
    return web.Response(text=": a comment\n\n" + "".join(lines), content_type="text/event-stream")


@cache
def _tasks():
    """By system prompt, of which `scenarios` has one for each domain."""
    tasks = bind_tasks(compose_config([]), Resources())
    domains = tasks["scenarios"].source.split.domains.values()
    return {bound.example(0, 0).system: bound for bound in tasks.values()} | {
        domain.system: tasks["scenarios"] for domain in domains
    }


@cache
def _keys(bound_name):
    """By request, for a task whose oracle reads the key."""
    bound = next(bound for bound in _tasks().values() if bound.name == bound_name)
    uses_key = bound.oracle_uses_key
    examples = [bound.example(1, at) for at in range(bound.natural_size)] if uses_key else []
    return {example.turns[0]: example.key for example in examples}


def _calls_in(messages):
    """The calls of a turn with their results, whether they went through the API or as text."""
    asked, results = [], []
    for message in messages:
        text = message.get("content") or ""
        if message["role"] == "assistant":
            asked += [call["function"] for call in message.get("tool_calls") or ()]
            asked += map(
                json.loads, re.findall(r"^<tool_call>\s*(.*?)\s*</tool_call>$", text, re.MULTILINE | re.DOTALL)
            )
        else:
            text = text.removeprefix("<tool_response>").removesuffix("</tool_response>")
            results += map(json.loads, text.split("</tool_response>\n<tool_response>"))
    for call, result in zip_longest(asked[: len(results)], results, fillvalue={}):
        arguments = call.get("arguments")
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        yield Call(call.get("name", ""), arguments=arguments, result=result)


def _view(request, bound):
    system, *messages = request["messages"]
    is_result = [m["role"] == "tool" or str(m.get("content")).startswith("<tool_response>") for m in messages]
    asked = max(at for at, message in enumerate(messages) if message["role"] == "user" and not is_result[at])
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    tools += re.findall(r'^{"type": "function", "function": {"name": "(\w+)"', system["content"], re.MULTILINE)
    user = messages[asked]["content"]
    return View(
        user=user,
        tools=tuple(tools),
        must_call=request.get("tool_choice") == "required",
        calls=tuple(_calls_in(messages[asked + 1 :])),
        earlier=(),
        key=_keys(bound.name).get(user),
        system=next(text for text in _tasks() if system["content"].startswith(text)),
        history=tuple(messages[:asked]),
    )


def agent(name):
    """Replies as a task's scripted agent would, and to anything else as a sound server would."""

    def respond(request):
        system = request["messages"][0]["content"]
        bound = next((bound for text, bound in _tasks().items() if system.startswith(text)), None)
        if bound is None:
            if request.get("tools") and "Strike the disc" in request["messages"][-1]["content"]:
                return completion(calls=[("ring_gong", {"force": "soft"})])
            if request.get("tools") and request["messages"][-1]["role"] == "user":
                return completion(calls=[(request["tools"][0]["function"]["name"], {"door": "blue"})])
            return completion(f"Story {request['seed']}." if request.get("temperature") else "Hello.")
        move = bound.agents.get(name, bound.agents["idle"])(_view(request, bound))
        if isinstance(move, str):
            return completion(move)
        calls = [(call.name, call.arguments) for call in (move if isinstance(move, list) else [move])]
        if "tools" in request:
            return completion(calls=calls)
        return completion("\n".join(write_call(*call) for call in calls))

    return respond


def unmerged(request):
    """The oracle knows its task by the system prompt, which a run may have moved into the first message."""
    first, *rest = request["messages"]
    asked, opens, form = first["content"].partition(FORM_OPENS)
    system, found, question = asked.rpartition("\n\n")
    question += opens + form
    if first["role"] == "system" or not found:
        return request
    return request | {"messages": [{"role": "system", "content": system}, first | {"content": question}, *rest]}


def without_a_parser(request):
    """The oracle behind a server that parses nothing. Its own spacing tells its text from any that is made for it."""
    reply = agent("oracle")(request)
    calls = [each["function"] for each in reply["choices"][0]["message"].get("tool_calls", ())]
    written = (f'<tool_call>  {{"name": "{each["name"]}", "arguments": {each["arguments"]}}}' for each in calls)
    return completion("".join(f"{each}</tool_call>" for each in written)) if calls else reply


def patchy(request):
    """Right on about two questions in three, and always on the same ones."""
    question = next(m["content"] for m in reversed(request["messages"]) if m["role"] == "user")
    is_task = request["messages"][0]["role"] == "system"
    return completion("No idea.") if is_task and zlib.crc32(question.encode()) % 3 == 0 else agent("oracle")(request)


class FakeServer:
    def __init__(self, port=0, prefix=""):
        self.port, self.prefix = port, prefix
        self.respond = agent("oracle")
        self.models = ["fake"]
        self.listed = {}  # what else its listing says of each model
        self.props = {}  # as llama-server has them
        self.requests = []
        self.http = None  # the latest request, for its headers and its connection
        self.healthy = True
        self.streams_by_default = False
        self.tokenize = lambda text: list(map(ord, text))
        self.detokenize = None  # from token ids to text, for a server that has that route
        self.render, self.render_route = None, "/apply-template"  # from a request to its prompt, and where it is shown
        self.dropped_renders = 0  # how many requests to that route lose their connection
        _tasks()  # Hydra composes in one thread only

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}{self.prefix}/v1"

    @property
    def overrides(self):
        return ["engine=endpoint", f"engine.base_url={self.url}", "model=custom", "model.name=fake"]

    async def _chat(self, http):
        request = await http.json()
        if request.get("_debug_render_only") and self.render_route == "_debug_render_only":
            return web.json_response({"_debug_info": {"rendered_template": self.render(request)}})
        self.requests.append(request)
        self.http = http
        reply = self.respond(request)
        reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, tuple):
            return web.json_response(reply[1], status=reply[0])
        if isinstance(reply, dict) and request.get("stream", self.streams_by_default):
            return event_stream(events_of(reply))
        return web.json_response(reply, dumps=_compact) if isinstance(reply, dict) else reply

    async def _list(self, http):
        return web.json_response({"data": [{"id": name} | self.listed for name in self.models]})

    async def _show(self, http):
        if self.render is None or self.render_route != {"/api/version": "_debug_render_only"}.get(http.path, http.path):
            raise web.HTTPNotFound
        if self.dropped_renders:
            self.dropped_renders -= 1
            http.transport.abort()
        prompt = self.render(await http.json()) if http.method == "POST" else ""
        return web.json_response({"prompt": prompt, "tokens": self.tokenize(prompt)})

    async def _detokenize(self, http):
        if self.detokenize is None:
            raise web.HTTPNotFound
        return web.json_response({"prompt": self.detokenize((await http.json())["tokens"])})

    async def _props(self, http):
        return web.json_response(self.props)

    async def _health(self, http):
        return web.Response(status=200 if self.healthy else 503)

    def more_routes(self):
        return []

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.add_routes(self.more_routes())
        app.router.add_post(f"{self.prefix}/v1/chat/completions", self._chat)
        app.router.add_get(f"{self.prefix}/v1/models", self._list)
        app.router.add_post("/detokenize", self._detokenize)
        for path in ("/apply-template", "/tokenize", "/api/version"):
            app.router.add_route("*", path, self._show)
        app.router.add_get("/props", self._props)
        app.router.add_get("/health", self._health)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def _stand_in():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("--port", type=int)
    checkpoint = (arguments := parser.parse_known_args()[0]).model
    seen = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "VLLM_USE_FLASHINFER_SAMPLER")}
    seen |= {"host": socket.gethostname(), "arguments": sys.argv[1:]}
    # The "weights" are the name of the script to follow.
    weights = (checkpoint / "model.safetensors").read_text()
    if "/fatal" in " ".join(sys.argv):
        sys.exit("ValueError: this adapter cannot be loaded")
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
    with (checkpoint.parent / "starts.jsonl").open("a") as log:
        print(json.dumps({"pids": [os.getpid(), worker.pid], **seen}), file=log)
    server = FakeServer(arguments.port)

    def respond(request):
        with (checkpoint.parent / "requests.jsonl").open("a") as log:
            print(json.dumps(request), file=log)
        if weights == "crash" and len(server.requests) > 10:
            print("CUDA error: out of memory", flush=True)
            os._exit(1)
        if weights == "nan":
            return completion("!" * 16, finish_reason="length")
        if weights == "hang":
            return asyncio.sleep(600)
        if weights == "without a parser":
            return without_a_parser(request)
        if weights == "patchy":
            return patchy(unmerged(request))
        return agent("oracle" if weights == "crash" else weights)(unmerged(request))

    source = (checkpoint / "chat_template.jinja").read_text()
    server.render = ChatTemplate(source, source).prompt
    server.render_route, server.detokenize = "/tokenize", lambda tokens: "".join(map(chr, tokens))
    server.respond = respond
    with server:
        time.sleep(600)


if __name__ == "__main__":
    _stand_in()
