"""What the fields of a logged request did to the model's choice. A field that is not listed here may have forced it."""

from collections.abc import Collection
from typing import Any, NamedTuple

from toolgauge.core.messages import Message, from_text
from toolgauge.io.console import excerpt

NO_CHOICE = "the request left the model no choice"
CONVERSATION = (
    *("model", "system", "instructions", "messages", "input", "tools", "functions"),
    *("previous_response_id", "conversation", "prompt"),
)
_SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "n", "choice.count", "options", "stop", "stop_sequences"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "logprobs", "top_logprobs"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty", "repeat_penalty"),
    *("reasoning", "reasoning_effort", "reasoning_summary", "thinking", "think", "verbosity", "chat_template_kwargs"),
)
_DELIVERY = (
    *("stream", "stream_options", "include", "store", "background", "truncation", "service_tier", "keep_alive"),
    *("metadata", "user", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"),
    *("cache_prompt", "anthropic_version", "betas", "provider"),
)
# A tracer or a logger may list these settings of the client, and these facts of the response, among a request's fields.
_OF_A_CLIENT = (
    *("base_url", "api_base", "api_key", "api_version", "timeout", "max_retries", "headers", "extra_headers"),
    *("extra_query", "model_name", "_type", "id", "created_at", "object", "status", "completed_at", "usage", "billing"),
)
# These are read below. In a row of a dataset, whose other columns are no settings, only these are looked at.
CONSTRAINTS = (
    *("tool_choice", "function_call", "parallel_tool_calls", "response_format", "text", "output_config"),
    *("structured_outputs", "guided_choice", "guided_json", "guided_regex", "guided_grammar"),
)
_HARMLESS = frozenset((*CONVERSATION, *_SAMPLING, *_DELIVERY, *_OF_A_CLIENT))


class Constraints(NamedTuple):
    forced: str | None = None  # why no reply to this request can be a key
    must_call: bool = False  # it had to call a tool, and could choose which
    one_call_only: str | None = None  # why a reply with calls cannot be a key: it may lack some that were due


def check_has_its_history(request: Message) -> None:
    prompt = request.get("prompt")
    held_elsewhere = {
        "previous_response_id": request.get("previous_response_id"),
        "conversation": "input" in request and request.get("conversation"),
        "prompt": isinstance(prompt, dict) and prompt.get("id"),
    }
    for name, value in held_elsewhere.items():
        if value:
            raise ValueError(f"its earlier messages are with the provider ({name})")


def _kind_of(setting: Any) -> Any:
    """Of a `tool_choice` or a format, which may be a word or an object."""
    return setting.get("type") if isinstance(setting, dict) else setting


def _leaves_the_choice(name: str, value: Any) -> bool | None:
    """None if the field is not known."""
    match name:
        case "tool_choice":
            return _kind_of(value) in ("auto", "required", "any")
        case "function_call":
            return bool(value == "auto")
        case "response_format":
            return bool(_kind_of(value) == "text")
        case "text" | "output_config":
            return not isinstance(value, dict) or _kind_of(value.get("format")) in (None, "text")
        case "parallel_tool_calls":
            return True
    if name in CONSTRAINTS:
        return False
    return True if name in _HARMLESS else None


def _unless_ignored(problem: str, field: str) -> str:
    return f"{problem} (if that changed nothing, add --ignore-field {excerpt(field, 60)})"


def constraints_of(settings: Message, ignored: Collection[str], tool_count: int) -> Constraints:
    """`ignored` are the fields that the user says are harmless."""
    extra_body = from_text(settings.get("extra_body"))
    sent = settings | extra_body | {"extra_body": None} if isinstance(extra_body, dict) else settings
    fields = {name: value for name, value in sent.items() if name not in _HARMLESS and name not in ignored}
    fields = {name: from_text(value) for name, value in fields.items() if value not in (None, "", [], {})}
    for name, value in fields.items():
        leaves_the_choice = _leaves_the_choice(name, value)
        if leaves_the_choice is None:
            return Constraints(_unless_ignored("the request has an unknown field, which may have forced it", name))
        if not leaves_the_choice:
            return Constraints(f"{NO_CHOICE} ({name})")
    choice = fields.get("tool_choice")
    must_call = _kind_of(choice) in ("required", "any")
    if must_call and tool_count < 2:
        return Constraints(f"{NO_CHOICE} (tool_choice)")
    is_serial = isinstance(choice, dict) and choice.get("disable_parallel_tool_use")
    if fields.get("parallel_tool_calls") is False or (is_serial and "parallel_tool_calls" not in ignored):
        problem = "the request allowed only one call, so the reply may lack others"
        return Constraints(must_call=must_call, one_call_only=_unless_ignored(problem, "parallel_tool_calls"))
    return Constraints(must_call=must_call)
