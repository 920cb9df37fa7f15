"""The test server's replies in two more APIs, Responses and Anthropic's Messages, whole and streamed."""

import json

from aiohttp import web

from support.server import FakeServer


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def as_chat(request):
    """As much of a request as a script needs to choose its reply: who said what."""
    listed = request.get("input") or request["messages"]
    messages = []
    for item in [{"role": "user", "content": listed}] if isinstance(listed, str) else listed:
        blocks = item["content"] if isinstance(item.get("content"), list) else []
        results = [each["content"] for each in blocks if each.get("type") == "tool_result"]
        results += [item["output"]] if item.get("type") == "function_call_output" else []
        messages += [{"role": "tool", "content": _text(each)} for each in results]
        if "role" in item and not results:
            messages.append({"role": item["role"], "content": _text(item.get("content"))})
    return request | {"messages": messages}


def _parts(reply):
    message = reply["choices"][0]["message"]
    return message["content"], [(call["id"], call["function"]) for call in message.get("tool_calls", ())]


def _stream(events):
    lines = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    return web.Response(text="".join(lines), content_type="text/event-stream")


def responses(reply, request):
    text, calls = _parts(reply)
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text, "annotations": []}],
    }
    items = [said] * bool(text) + [{"type": "function_call", "call_id": id_, **call} for id_, call in calls]
    items = [each | {"id": f"item{at}{reply['id']}", "status": "completed"} for at, each in enumerate(items)]
    head = {"id": f"resp_{reply['id']}", "object": "response", "created_at": 0, "model": "fake"}
    head |= {name: request.get(name) for name in ("instructions", "tools", "tool_choice")}  # as OpenAI repeats them
    whole = head | {"status": "completed", "output": items}
    if not request.get("stream"):
        return web.json_response(whole)
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for at, item in enumerate(items):
        events += [{"type": f"response.output_item.{w}", "output_index": at, "item": item} for w in ("added", "done")]
    events.append({"type": "response.completed", "response": whole})
    return _stream(each | {"sequence_number": at} for at, each in enumerate(events))


def anthropic(reply, request):
    text, calls = _parts(reply)
    blocks = [{"type": "text", "text": text}] * bool(text) + [
        {"type": "tool_use", "id": id_, "name": call["name"], "input": json.loads(call["arguments"])}
        for id_, call in calls
    ]
    usage, ending = {"input_tokens": 100, "output_tokens": 10}, {"stop_reason": "tool_use" if calls else "end_turn"}
    head = {"id": reply["id"], "type": "message", "role": "assistant", "model": "fake", "usage": usage}
    if not request.get("stream"):
        return web.json_response(head | ending | {"content": blocks})
    events = [{"type": "message_start", "message": head | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, kind, field, whole = {"text": ""}, "text_delta", "text", text
        else:
            empty, kind, field, whole = {"input": {}}, "input_json_delta", "partial_json", json.dumps(block["input"])
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        deltas = ({"type": kind, field: whole[at : at + 3]} for at in range(0, len(whole), 3))
        events += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return _stream([*events, {"type": "message_delta", "delta": ending, "usage": usage}, {"type": "message_stop"}])


class ThreeApiServer(FakeServer):
    def more_routes(self):
        return [web.post("/v1/{api:responses|messages}", self._other_api)]

    async def _other_api(self, http):
        self.requests.append(request := await http.json())
        write = responses if http.match_info["api"] == "responses" else anthropic
        return write(self.respond(as_chat(request)), request)
