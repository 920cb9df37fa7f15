"""Read the parts of one log record: its messages, its system prompt and its tools."""

import re
from typing import Any, NamedTuple

from toolgauge.core.catalog import Tools, read_tools
from toolgauge.core.messages import (
    DOUBT,
    Message,
    from_text,
    is_failure,
    joined_messages,
    read_messages,
    split_tags,
    text_of,
)
from toolgauge.io.json_records import records_in
from toolgauge.logs.forms.datasets import logged_tools
from toolgauge.logs.forms.dialects import CALL_FAILED, plain_messages, with_instructions
from toolgauge.logs.forms.responses import check_succeeded, reply_in
from toolgauge.logs.forms.table import Logged

_HERMES_TAG = re.compile(r"</?(?:tools|tool_call|tool_response)>")
_REDACTED = re.compile(r"\A(?:__REDACTED__|redacted-by-litellm)\Z|\(litellm_truncated")


class ReadMessages(NamedTuple):
    """The messages of a record, as far as they could be read."""

    messages: list[Message]
    from_response: int  # How many of them, at the end, come from the response and not from the request.
    unread: str | None  # Why the messages stop short, if they do.


def describe_error(error: Exception) -> str:
    """Return the reason to show for a ValueError or a TypeError that was raised while a record was read."""
    if isinstance(error, ValueError):
        return str(error)
    return "it holds a value that JSON lacks, such as a date"


def _as_items(messages: Any) -> list[Any]:
    """Return a record's messages as a list. Plain text is one message from the user."""
    items = from_text(messages)
    if isinstance(items, list):
        return with_instructions(items)
    if not isinstance(items, str):
        raise ValueError("its messages are not a list; name their key with --messages-key")
    if re.match(r"""\s*\[\{['"]""", items):
        raise ValueError("its messages are a text that is not valid JSON")
    return [{"role": "user", "content": messages}]


def _comparable(items: list[Any]) -> list[Message]:
    """Return the role, the text and the calls of each message, which are the same in every form of log."""
    comparable = []
    for message in joined_messages(plain_messages(items)):
        functions = [call["function"] for call in message.get("tool_calls", ())]
        comparable.append({"role": message["role"], "content": message["content"], "functions": functions})
    return comparable


def _ends_in_a_reply(items: list[Any]) -> bool:
    messages = _comparable(items[-1:])
    return bool(messages) and messages[-1]["role"] == "assistant"


def _reply_of(logged: Logged, record: Message) -> list[Any]:
    """Return the items of the record's reply: its expected calls if it gives any, and otherwise its response."""
    check_succeeded(record)
    if logged.expected is None:
        return reply_in(logged.response)
    if not logged.expected:
        return []
    return [{"role": "assistant", "tool_calls": logged.expected}]


def _check_has_its_text(message: Message) -> None:
    if _REDACTED.search(message["content"]):
        raise ValueError("the logger has left out or cut a message's text")
    if message["role"] == "user" and not message["content"].strip():
        raise ValueError("a user's message is empty")


def messages_of(logged: Logged, record: Message) -> ReadMessages:
    """Read the messages of a record's request and then its reply, up to the first that cannot be read."""
    items = _as_items(logged.messages)
    try:
        reply = _reply_of(logged, record)
        comparable_reply = _comparable(reply)
        # Some loggers save the request's messages with the reply already added.
        if reply and _comparable(items[-len(reply) :]) == comparable_reply:
            items = items[: -len(reply)]
        if reply and _ends_in_a_reply(items):
            raise ValueError("the request ends in a reply that the model had to continue")
        from_response = len(comparable_reply)
        reply_problem = None
    except (ValueError, TypeError) as error:
        reply = []
        from_response = 0
        reply_problem = describe_error(error)

    messages: list[Message] = []
    try:
        for message in read_messages(plain_messages([*items, *reply])):
            _check_has_its_text(message)
            messages.append(message)
    except (ValueError, TypeError) as error:
        return ReadMessages(messages, from_response=0, unread=reply_problem or describe_error(error))

    # A reply at the end of the request may be a copy of the very reply that has the problem.
    if reply_problem and messages and messages[-1]["role"] == "assistant":
        messages.pop()
    return ReadMessages(messages, from_response, reply_problem)


def pop_skip_reasons(messages: list[Message]) -> dict[int, str]:
    """Remove the DOUBT marks from the messages, and return the first for each reply, by the reply's position.

    A tool's result that is marked, or that reports an error, counts against the reply that made the call.
    """
    skip_reasons: dict[int, str] = {}
    latest_reply = 0
    for position, message in enumerate(messages):
        if message["role"] == "assistant":
            latest_reply = position
        if DOUBT in message:
            reason = message.pop(DOUBT)
        elif message["role"] == "tool" and is_failure(message["content"]):
            reason = CALL_FAILED
        else:
            reason = None
        if reason:
            skip_reasons.setdefault(latest_reply, str(reason))
    return skip_reasons


def _split_hermes_tools(system: str) -> tuple[str, Tools]:
    """Split a system prompt in the Hermes form into the app's own text and the tools that it lists in <tools>.

    The sentences that tell the model how to write a call are dropped too.
    """
    _, tag_contents = split_tags(system, "tools")
    tools_json = " ".join(content for content in tag_contents if content.startswith(("[", "{")))
    if not tools_json:
        return system, ()
    tools = read_tools([record for _, record in records_in([tools_json], "the <tools> of the system prompt")])
    for tag in ("tools", "tool_call"):
        tag_around_json = rf"<{tag}>\s*[{{\[][^<]*(?:<(?!/{tag}>)[^<]*)*+</{tag}>"
        system = re.sub(tag_around_json, "\n", system)
    sentences = re.split(r"(?<=[.:]) +|\n", system)
    remaining_text = " ".join(sentence for sentence in sentences if not _HERMES_TAG.search(sentence))
    return " ".join(remaining_text.split()), tools


def pop_system_and_tools(request: Message, record: Message, messages: list[Message]) -> tuple[str | None, Tools]:
    """Return a record's system prompt and tools, and remove the opening system messages from `messages`."""
    prompts = [text_of(request.get("system") or request.get("instructions"))]
    while messages and messages[0]["role"] == "system":
        prompts.append(messages.pop(0)["content"])
    system = "\n\n".join(prompt for prompt in prompts if prompt)
    tools = logged_tools(request.get("tools") or request.get("functions") or record.get("tools"))
    if "<tools>" in system:
        system, tools_in_prompt = _split_hermes_tools(system)
        tools = tools or tools_in_prompt
    return system or None, tools
