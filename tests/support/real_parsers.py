"""A test server, not a model: the oracle's replies, put through an engine's real chat template and parser.

It takes `vllm` or `transformers`, and then the command line that a run gives to that engine. Each reply is
written as the checkpoint's own template writes it, which is the text that a perfect model would generate.
"""

import argparse
import copy
import json
import sys
import time
from functools import partial
from pathlib import Path

from jinja2 import TemplateError
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from support.server import FakeServer, agent, completion, unmerged
from toolgauge.conversation.markup import write_call

_MARK = "REPLY-GOES-HERE"


def with_objects(messages):
    """Every engine gives its template the arguments as an object."""
    messages = copy.deepcopy(messages)
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return messages


def rendered(tokenizer, request, *more, **options):
    options |= {"tools": request.get("tools"), **request.get("chat_template_kwargs", {})}
    return tokenizer.apply_chat_template(with_objects([*request["messages"], *more]), tokenize=False, **options)


def generate(tokenizer, request, stop_id):
    """The token ids of the prompt and of the perfect reply."""
    render = partial(rendered, tokenizer, request)
    prompt = render(add_generation_prompt=True)
    message = agent("oracle")(unmerged(request))["choices"][0]["message"]
    text = message["content"]
    if message.get("tool_calls"):
        before = render({"role": "assistant", "content": _MARK}).partition(_MARK)[0]
        try:
            whole = render(message | {"content": ""})
        except TemplateError:  # Llama 3 makes one call at a time
            whole = render(message | {"content": "", "tool_calls": message["tool_calls"][:1]})
        assert whole.startswith(before)
        text = whole[len(before) :].partition(tokenizer.decode(stop_id))[0].strip()
        text = text.removesuffix("<|tool_response>")  # Gemma 4 stops on this after a call
        calls = (call["function"] for call in with_objects([message])[0]["tool_calls"])
        text = text or "\n".join(write_call(**call) for call in calls)  # SmolLM3's template only teaches this form
    return tokenizer.encode(prompt, add_special_tokens=False), [
        *tokenizer.encode(text, add_special_tokens=False),
        stop_id,
    ]


def embedded(words):
    from transformers.cli.serving.utils import parse_assistant_message

    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("model")
    parser.add_argument("--port", type=int)
    arguments = parser.parse_known_args(words)[0]
    tokenizer, config = AutoTokenizer.from_pretrained(arguments.model), AutoConfig.from_pretrained(arguments.model)
    stop_ids = GenerationConfig.from_pretrained(arguments.model).eos_token_id
    assert tokenizer.eos_token_id in (stop_ids if isinstance(stop_ids, list) else [stop_ids])

    def respond(request):
        prompt, reply = generate(tokenizer, request, tokenizer.eos_token_id)
        cleaned = tokenizer.decode(reply, skip_special_tokens=True)
        text, reasoning, calls = parse_assistant_message(
            tokenizer, config, reply, prompt, cleaned, request.get("tools")
        )
        calls = [(call.name, json.loads(call.arguments)) for call in calls or ()]
        return completion(text, calls, usage=(len(prompt), len(reply)), reasoning_content=reasoning)

    return arguments.port, tokenizer, respond


def vllm(words):
    from vllm.entrypoints.cli.serve import make_arg_parser, validate_parsed_serve_args
    from vllm.entrypoints.openai.chat_completion import protocol
    from vllm.entrypoints.openai.chat_completion.message_assembly import assemble_chat_message_fields
    from vllm.parser import ParserManager
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    arguments = make_arg_parser(FlexibleArgumentParser()).parse_args(words)
    validate_parsed_serve_args(arguments)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model_tag, revision=arguments.tokenizer_revision)
    if arguments.chat_template:
        tokenizer.chat_template = Path(arguments.chat_template).read_text()
    automatic = {"enable_auto_tools": arguments.enable_auto_tool_choice}
    kind = ParserManager.get_parser(arguments.tool_call_parser, arguments.reasoning_parser, **automatic)

    def respond(body):
        prompt, reply = generate(tokenizer, body, tokenizer.eos_token_id)
        request = protocol.ChatCompletionRequest(**copy.deepcopy(body))
        parser = kind and kind(tokenizer, request.tools, chat_template_kwargs=request.chat_template_kwargs)
        request = parser.adjust_request(request) if parser else request
        text = tokenizer.decode(reply[:-1], skip_special_tokens=request.skip_special_tokens is not False)
        if request.structured_outputs and request.structured_outputs.json:
            # This grammar for a forced call leaves a model no choice but a bare list.
            function = agent("oracle")(body)["choices"][0]["message"]["tool_calls"][0]["function"]
            text = json.dumps([{"name": function["name"], "parameters": json.loads(function["arguments"])}])
        parsed = None, text, []
        if parser:
            parser.set_prompt_token_ids(prompt)
            parsed = parser.parse(text, request, model_output_token_ids=reply, **automatic)
        fields = assemble_chat_message_fields(request, *parsed, parser_cls=kind, **automatic)
        message = protocol.ChatMessage(
            role="assistant", content=fields.content, reasoning=fields.reasoning, tool_calls=fields.tool_calls
        )
        tokens = reply if request.return_token_ids else None
        choice = protocol.ChatCompletionResponseChoice(index=0, message=message, token_ids=tokens)
        return completion(usage=(len(prompt), len(reply))) | {"choices": [choice.model_dump()]}

    return arguments.port, tokenizer, respond


def main(engine, *words):
    port, tokenizer, respond = {"transformers": embedded, "vllm": vllm}[engine](list(words))

    def respond_or_refuse(request):
        try:
            return respond(request)
        except TemplateError as error:
            return 400, {"error": {"message": str(error), "type": "BadRequestError"}}

    server = FakeServer(port)
    if engine == "vllm":
        server.render = lambda request: rendered(tokenizer, request, add_generation_prompt=True)
        server.render_route, server.tokenize = "/tokenize", partial(tokenizer.encode, add_special_tokens=False)
    server.respond, server.detokenize = respond_or_refuse, tokenizer.decode
    with server:
        time.sleep(600)


if __name__ == "__main__":
    main(*sys.argv[1:])
