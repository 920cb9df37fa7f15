"""Find out whether the fields of a logged request limited the model's choice.

A field that is not listed here may have forced the reply.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from toolgauge.core.messages import Message, from_text
from toolgauge.io.console import excerpt

_NO_CHOICE = "the request left the model no choice"

CONVERSATION_FIELDS = (
    *("model", "system", "instructions", "messages", "input", "tools", "functions"),
    *("previous_response_id", "conversation", "prompt"),
)
_SAMPLING_FIELDS = (
    *("temperature", "top_p", "top_k", "min_p", "seed", "n", "choice.count", "options", "stop", "stop_sequences"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "logprobs", "top_logprobs"),
    *("presence_penalty", "frequency_penalty", "repetition_penalty", "repeat_penalty"),
    *("reasoning", "reasoning_effort", "reasoning_summary", "thinking", "think", "verbosity", "chat_template_kwargs"),
)
_DELIVERY_FIELDS = (
    *("stream", "stream_options", "include", "store", "background", "truncation", "service_tier", "keep_alive"),
    *("metadata", "user", "safety_identifier", "prompt_cache_key", "prompt_cache_retention", "cache_control"),
    *("cache_prompt", "anthropic_version", "betas", "provider"),
)
# A tracer or a logger may list these settings of the client, and these facts of the response, among a request's fields.
_CLIENT_FIELDS = (
    *("base_url", "api_base", "api_key", "api_version", "timeout", "max_retries", "headers", "extra_headers"),
    *("extra_query", "model_name", "_type", "id", "created_at", "object", "status", "completed_at", "usage", "billing"),
)
_HARMLESS_FIELDS = frozenset((*CONVERSATION_FIELDS, *_SAMPLING_FIELDS, *_DELIVERY_FIELDS, *_CLIENT_FIELDS))
# These can force a reply, depending on their values.
# In a row of a dataset, whose other columns are not settings, only these are looked at.
CONSTRAINT_FIELDS = (
    *("tool_choice", "function_call", "parallel_tool_calls", "response_format", "text", "output_config"),
    *("structured_outputs", "guided_choice", "guided_json", "guided_regex", "guided_grammar"),
)


class Constraints(NamedTuple):
    """How a request limited the model's reply."""

    forced: str | None = None  # Why no reply to this request can be an expected answer.
    must_call: bool = False  # The model had to call a tool, and could choose which.
    one_call_only: str | None = None  # Why a reply with calls cannot be one: it may lack some that were due.


def check_has_its_history(request: Message) -> None:
    """Raise ValueError if the request only refers to earlier messages that the provider has stored."""
    prompt = request.get("prompt")
    if request.get("previous_response_id"):
        field = "previous_response_id"
    elif "input" in request and request.get("conversation"):
        field = "conversation"
    elif isinstance(prompt, dict) and prompt.get("id"):
        field = "prompt"
    else:
        return
    raise ValueError(f"its earlier messages are with the provider ({field})")


def _type_of(setting: Any) -> Any:
    """Return the type of a `tool_choice` or of a format, either of which may be a word or an object."""
    return setting.get("type") if isinstance(setting, dict) else setting


def _leaves_the_choice(field: str, value: Any) -> bool:
    """Return whether one of CONSTRAINT_FIELDS, with this value, let the model choose its reply."""
    match field:
        case "tool_choice":
            return _type_of(value) in ("auto", "required", "any")
        case "function_call":
            return bool(value == "auto")
        case "response_format":
            return bool(_type_of(value) == "text")
        case "text" | "output_config":
            return not isinstance(value, dict) or _type_of(value.get("format")) in (None, "text")
        case "parallel_tool_calls":
            return True
    return False


def _with_ignore_hint(problem: str, field: str) -> str:
    return f"{problem} (if that changed nothing, add --ignore-field {excerpt(field, 60)})"


def _fields_that_may_constrain(settings: Message, ignored: Collection[str]) -> Message:
    """Return the fields that are set and not known to be harmless, including those inside `extra_body`."""
    extra_body = from_text(settings.get("extra_body"))
    if isinstance(extra_body, dict):
        settings = settings | extra_body | {"extra_body": None}
    fields = {}
    for name, value in settings.items():
        is_harmless = name in _HARMLESS_FIELDS or name in ignored
        if not is_harmless and value not in (None, "", [], {}):
            fields[name] = from_text(value)
    return fields


def _allows_only_one_call(fields: Message, ignored: Collection[str]) -> bool:
    if fields.get("parallel_tool_calls") is False:
        return True
    # Anthropic has this setting inside `tool_choice`. The user ignores both by OpenAI's name.
    tool_choice = fields.get("tool_choice")
    if not isinstance(tool_choice, dict) or "parallel_tool_calls" in ignored:
        return False
    return bool(tool_choice.get("disable_parallel_tool_use"))


def constraints_of(settings: Message, ignored: Collection[str], tool_count: int) -> Constraints:
    """Return how a request's settings limited the reply. `ignored` are the fields that the user says are harmless."""
    fields = _fields_that_may_constrain(settings, ignored)
    for name, value in fields.items():
        if name not in CONSTRAINT_FIELDS:
            problem = "the request has an unknown field, which may have forced it"
            return Constraints(forced=_with_ignore_hint(problem, name))
        if not _leaves_the_choice(name, value):
            return Constraints(forced=f"{_NO_CHOICE} ({name})")

    must_call = _type_of(fields.get("tool_choice")) in ("required", "any")
    if must_call and tool_count < 2:
        return Constraints(forced=f"{_NO_CHOICE} (tool_choice)")
    if _allows_only_one_call(fields, ignored):
        problem = "the request allowed only one call, so the reply may lack others"
        return Constraints(must_call=must_call, one_call_only=_with_ignore_hint(problem, "parallel_tool_calls"))
    return Constraints(must_call=must_call)
