"""A test server, not a model: the official vLLM's server, with a script in place of its GPU core.

The command line, the HTTP server, the chat template, the parsers and the streams are vLLM's own. The core says what
`script.json` in the checkpoint's folder has for each conversation, one token a step, as the template would write it.
It is run by the Python of vLLM's environment, in place of `vllm serve`.
"""

import asyncio
import json
import sys
import time
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from transformers import AutoTokenizer
from vllm.entrypoints.cli.main import main
from vllm.entrypoints.openai.chat_completion.serving import OpenAIServingChat
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.engine import EngineCoreOutput, EngineCoreOutputs, FinishReason
from vllm.v1.engine.core_client import EngineCoreClient
from vllm.v1.outputs import LogprobsLists

from support.scripts import conversation_key

CHECKPOINT = Path(sys.argv[1])
SCRIPT = json.loads((CHECKPOINT / "script.json").read_text())
TOKENIZER = AutoTokenizer.from_pretrained(CHECKPOINT)
QUESTION = {"role": "user", "content": "Go on."}
HERMES_CALL = '<tool_call>\n{"name": "get_code", "arguments": {"door": "blue"}}\n</tool_call>'


def as_the_template_writes(calls):
    entries = [{"type": "function", "function": call} for call in calls]
    reply = {"role": "assistant", "content": "", "tool_calls": entries}
    options = {"tokenize": False, "enable_thinking": False}
    prompt = TOKENIZER.apply_chat_template([QUESTION], add_generation_prompt=True, **options)
    whole = TOKENIZER.apply_chat_template([QUESTION, reply], **options)
    assert whole.startswith(prompt)
    return whole.removeprefix(prompt).rpartition(TOKENIZER.eos_token)[0]


def reply_to_the_preflight(request):
    if "blue door" not in request["messages"][-1]["content"] and request.get("tool_choice") != "required":
        return "Hello."
    return [{"name": "get_code", "arguments": {"door": "blue"}}] if "tools" in request else HERMES_CALL


def text_for(request):
    reply = SCRIPT["replies"].get(conversation_key(request)) or reply_to_the_preflight(request)
    return reply if isinstance(reply, str) else as_the_template_writes(reply)


def log(name, value):
    with (CHECKPOINT.parent / f"{name}.jsonl").open("a") as file:
        print(json.dumps(value), file=file)


class ScriptedCore:
    """It runs up to `max_num_seqs` requests at once. Each step takes the script's `step_s`, however many there are."""

    def __init__(self, vllm_config, **_):
        self.resources = SimpleNamespace(engine_dead=False, stop_requested=False)
        self.engine_ranks_managed = [0]
        self._places = vllm_config.scheduler_config.max_num_seqs
        self._waiting = deque()
        self._running = {}  # by request id, the request and the tokens that are left
        self._has_work = asyncio.Event()
        self._step_ends_at = 0
        log("starts", {"arguments": sys.argv[1:], "dtype": str(vllm_config.model_config.dtype)})

    async def add_request_async(self, request):
        tokens = TOKENIZER.encode(request.sampling_params.extra_args["text"], add_special_tokens=False)
        self._waiting.append((request, deque([*tokens, TOKENIZER.eos_token_id][: request.sampling_params.max_tokens])))
        self._has_work.set()

    async def get_output_async(self):
        while not (self._waiting or self._running):
            self._has_work.clear()
            await self._has_work.wait()
        while self._waiting and len(self._running) < self._places:
            request, tokens = self._waiting.popleft()
            self._running[request.request_id] = request, tokens
        if step_s := SCRIPT["step_s"]:
            log("steps", {"at": time.time(), "running": len(self._running)})
            self._step_ends_at = max(self._step_ends_at + step_s, time.monotonic())
            await asyncio.sleep(self._step_ends_at - time.monotonic())
        await asyncio.sleep(0)
        requests = [request for request, _ in self._running.values()]
        outputs = [self._next_output(request.request_id) for request in requests]
        wants_logprobs = any(request.sampling_params.logprobs for request in requests)
        logprobs = self._logprobs(requests, outputs) if wants_logprobs else None
        return EngineCoreOutputs(outputs=outputs, timestamp=time.monotonic(), packed_logprobs=logprobs)

    def _next_output(self, request_id):
        _, tokens = self._running[request_id]
        # Where steps are not timed, a few tokens at once keep a long run short, and still cut a stream's tags in two.
        new = [tokens.popleft() for _ in range(min(len(tokens), 1 if SCRIPT["step_s"] else 3))]
        if tokens:
            return EngineCoreOutput(request_id, new)
        del self._running[request_id]
        ending = FinishReason.STOP if new[-1] == TOKENIZER.eos_token_id else FinishReason.LENGTH
        return EngineCoreOutput(request_id, new, finish_reason=ending)

    def _logprobs(self, requests, outputs):
        """Only the preflight asks for them, for one token. An adapter moves them by the number in its `effect` file."""
        (request,), (output,) = requests, outputs
        effect = float(Path(request.lora_request.lora_path, "effect").read_text()) if request.lora_request else 0
        tokens = np.array([[*output.new_token_ids, *output.new_token_ids, 1, 2, 3, 4]])
        return LogprobsLists(tokens, np.array([[-1.0, -1, -2, -3, -4, -5]]) - effect, np.array([1]), [0, 1])

    async def abort_requests_async(self, request_ids):
        self._waiting = deque(entry for entry in self._waiting if entry[0].request_id not in request_ids)
        for request_id in request_ids:
            self._running.pop(request_id, None)

    async def add_lora_async(self, lora_request):
        float(Path(lora_request.lora_path, "effect").read_text())  # an adapter without one fails to load
        return True

    async def get_supported_tasks_async(self):
        return ("generate",)

    async def reset_mm_cache_async(self):
        pass

    def shutdown(self, *_, **__):
        pass


async def create_with_text(self, request, raw_request, create=OpenAIServingChat.create_chat_completion):
    """The core sees only tokens, so what it is to say travels with the request's sampling parameters."""
    request.vllm_xargs = {"text": text_for(json.loads(await raw_request.body()))}
    return await create(self, request, raw_request)


if __name__ == "__main__":
    EngineCoreClient.make_async_mp_client = ScriptedCore
    CpuPlatform.check_and_update_config = lambda *_: None  # it asks for kernels that only a real core needs
    OpenAIServingChat.create_chat_completion = create_with_text
    sys.argv = ["vllm", "serve", *sys.argv[1:]]
    main()
