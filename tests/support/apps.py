"""One small agent in each of several real frameworks. It runs in their own environment, and uploads nothing.

    python apps.py FRAMEWORK URL FOLDER [REQUESTS.json]

It asks each request in each API that the framework has, and writes what the framework saves or traces into FOLDER.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

os.environ |= {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "OPENAI_API_KEY": "sk-a-key-for-the-test-server",
    "ANTHROPIC_API_KEY": "sk-a-key-for-the-test-server",
}

SYSTEM = "You help sailors. Use the tools for tides and berths."
CHATS = [
    ["When is high water at Brest?", "Book a berth there for 2 nights."],
    ["Compare the tides at Cork and Oban."],
    ["When is high water at Atlantis?"],
    ["Say hello."],
]
TIDES = {"Brest": "06:10", "Cork": "07:45", "Oban": "09:20", "Dover": "11:05", "Kiel": "03:30", "Vigo": "04:15"}


class UnknownPortError(Exception):
    pass


def get_tide(port: str) -> str:
    """Give the time of high water at a port."""
    if port not in TIDES:
        raise UnknownPortError(f"there is no port {port}")
    return f"High water is at {TIDES[port]}."


def book_berth(port: str, nights: int) -> str:
    """Book a berth in a port's marina."""
    return f"Berth 12 in {port} is booked for {nights} nights."


def tracing(folder):
    """A tracer provider, and a function that writes its spans as the console exporter and as OTLP's JSON have them."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(kept))

    def write(name):
        with (folder / f"{name}.console.json").open("w") as out:
            ConsoleSpanExporter(out=out).export(kept.get_finished_spans())
        (folder / f"{name}.otlp.json").write_text(json.dumps(MessageToDict(encode_spans(kept.get_finished_spans()))))
        kept.clear()

    return provider, write


def write_lines(path, records):
    path.write_text("".join(json.dumps(each, default=str) + "\n" for each in records))


async def pydantic_ai(url, folder, chats):
    from pydantic_ai import Agent, InstrumentationSettings, ModelRetry, Tool
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    def tide(port: str) -> str:
        try:
            return get_tide(port)
        except UnknownPortError as error:
            raise ModelRetry(str(error)) from None

    async def watch(_, events):
        async for _ in events:
            pass

    provider, write_spans = tracing(folder)
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    openai = OpenAIProvider(base_url=url)
    claude = AnthropicModel("fake", provider=AnthropicProvider(base_url=url.removesuffix("/v1")))
    models = {
        "chat": (OpenAIChatModel("fake", provider=openai), None),
        "responses": (OpenAIResponsesModel("fake", provider=openai), None),
        "messages": (claude, None),
        "messages-streamed": (claude, watch),
    }
    for api, (model, handler) in models.items():
        if api not in os.environ.get("APIS", api).split():
            continue
        tools = [Tool(tide, name="get_tide", description=get_tide.__doc__), book_berth]
        agent, saved = Agent(model, instructions=SYSTEM, tools=tools, retries=3), []
        for chat in chats:
            history = []
            for request in chat:
                result = await agent.run(request, message_history=history, event_stream_handler=handler)
                history = result.all_messages()
            saved.append(json.loads(result.all_messages_json()))
        write_lines(folder / f"{api}.saved.jsonl", saved)
        write_spans(api)


async def openai_agents(url, folder, chats):
    import agents
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    provider, write_spans = tracing(folder)
    agents.set_trace_processors([])  # the usual one uploads
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    client = AsyncOpenAI(base_url=url)
    tools = [agents.function_tool(get_tide), agents.function_tool(book_berth)]
    models = {
        "chat": agents.OpenAIChatCompletionsModel("fake", client),
        "responses": agents.OpenAIResponsesModel("fake", client),
        "responses-streamed": agents.OpenAIResponsesModel("fake", client),
    }
    for api, model in models.items():
        agent = agents.Agent(name="harbour", instructions=SYSTEM, model=model, tools=tools)
        for chat in chats:
            history = []
            for request in chat:
                asked = [*history, {"role": "user", "content": request}]
                if api.endswith("streamed"):
                    result = agents.Runner.run_streamed(agent, asked)
                    async for _ in result.stream_events():
                        pass
                else:
                    result = await agents.Runner.run(agent, asked)
                history = result.to_input_list()
        write_spans(api)


async def langchain(url, folder, chats):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.load import dumpd
    from langchain_core.messages import SystemMessage, ToolMessage, messages_to_dict
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    @wrap_tool_call
    def tell_the_model(request, handler):
        try:
            return handler(request)
        except UnknownPortError as error:
            return ToolMessage(f"Error: {error}", tool_call_id=request.tool_call["id"], status="error")

    provider, write_spans = tracing(folder)
    LangChainInstrumentor().instrument(tracer_provider=provider)
    below, write_spans_below = tracing(folder)
    OpenAIInstrumentor().instrument(tracer_provider=below)
    for api in ("chat", "chat-streamed"):
        model = ChatOpenAI(model="fake", base_url=url, streaming=api.endswith("streamed"))
        agent = create_agent(model, [get_tide, book_berth], system_prompt=SYSTEM, middleware=[tell_the_model])
        saved = []
        for chat in chats:
            history = []
            for request in chat:
                history = agent.invoke({"messages": [*history, ("user", request)]})["messages"]
            saved.append([SystemMessage(SYSTEM), *history])
        write_lines(folder / f"{api}.saved.jsonl", map(messages_to_dict, saved))
        write_lines(folder / f"{api}.dumpd.jsonl", map(dumpd, saved))
        write_lines(folder / f"{api}.model_dump.jsonl", ([each.model_dump() for each in chat] for chat in saved))
        write_spans(api)
        write_spans_below(f"{api}.openllmetry")


async def litellm(url, folder, chats):
    import litellm
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from litellm.integrations.custom_logger import CustomLogger

    logged, asked = [], 0

    class Keep(CustomLogger):
        async def async_log_success_event(self, kwargs, *_, **__):
            logged.append(kwargs["standard_logging_object"])

    litellm.telemetry, litellm.callbacks = False, [Keep()]
    functions = {each.__name__: each for each in (get_tide, book_berth)}
    tools = list(map(convert_to_openai_tool, functions.values()))
    for chat in chats:
        messages = [{"role": "system", "content": SYSTEM}]
        for request in chat:
            messages.append({"role": "user", "content": request})
            while messages[-1]["role"] != "assistant":
                reply = await litellm.acompletion("openai/fake", list(messages), tools=tools, api_base=url)
                messages.append(reply.choices[0].message.model_dump())
                asked += 1
                for call in messages[-1]["tool_calls"] or ():
                    try:
                        result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                    except UnknownPortError as error:
                        result = f"Error: {error}"
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    while len(logged) < asked:  # it logs in the background
        await asyncio.sleep(0.05)
    write_lines(folder / "chat.logged.jsonl", logged)


async def smolagents(url, folder, chats):
    from openinference.instrumentation.smolagents import SmolagentsInstrumentor
    from smolagents import OpenAIModel, ToolCallingAgent, tool

    @tool
    def tide(port: str) -> str:
        """Give the time of high water at a port.

        Args:
            port: The port's name.
        """
        return get_tide(port)

    provider, write_spans = tracing(folder)
    SmolagentsInstrumentor().instrument(tracer_provider=provider)
    for chat in chats:
        ToolCallingAgent([tide], OpenAIModel("fake", api_base=url), verbosity_level=0).run(chat[0])
    write_spans("chat")


if __name__ == "__main__":
    framework, url, folder, *requests = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    chats = json.loads(Path(requests[0]).read_text()) if requests else CHATS
    asyncio.run(globals()[framework](url, Path(folder), chats))
