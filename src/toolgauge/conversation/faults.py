"""Decide what a failed request means. The words of the error count for more than its HTTP status."""

import re
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from toolgauge.io.console import excerpt

FaultKind = Literal["context_overflow", "unparsable", "request_error", "filtered", "server_error", "timeout"]


class Fault(Struct, frozen=True):
    """A request that gave no usable reply, and what to do about it."""

    kind: FaultKind
    message: str
    fix: str | None = None  # set when every request would fail alike, so the run must stop
    retry: bool = False
    is_rate_limit: bool = False
    refused_field: str | None = None  # a field of the request that was refused, if a setting can leave it out


def _any_of(*patterns: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of these, in upper or lower case."""
    return re.compile("|".join(patterns), re.IGNORECASE | re.DOTALL)


_OVERFLOW = _any_of(
    r"input_tokens|context[_ ](length|size|window)|max(imum)?[_ ]model[_ ]len",
    r"(prompt|input)( is)? too long|prompt has \d+ tokens|`inputs` tokens",
)
_ABOUT_THE_REQUEST = _any_of(r"exceed_context_size|(request|prompt|input) (exceeds|is too long)|\d+ tokens")
_BAD_OUTPUT = _any_of(
    r"failed to parse input at pos|error parsing tool call|failed to parse tool call:",
    r"tool_use_failed|output_parse_failed",
    r"(parse|parsing).{0,30}(model|generated) (output|response)|could not parse region",
    r"does not match the expected.{0,30}format|unexpected tokens? remaining in message header",
)
# Some servers pass on their parser's own complaint, as a bare 500. These are the words of JSON and XML parsers.
_A_PARSERS_COMPLAINT = _any_of(
    r"\b(un)?pars(e|er|ing|able)\b|parse_?error|syntax ?error|unmarshal|decode ?error|malformed|unterminated",
    r"invalid (character|json|xml|escape|tool|function)|unexpected (end of|token|character|eof.{0,20}(json|xml))",
    r"expected element|expecting (value|property|.{1,3} delimiter)|^eof\b|tool.?call",
)
# Words which show that an error is not about what the model wrote.
_NOT_THE_MODELS = _any_of(
    r"request body|upstream|gateway|proxy|backend|connect|runner|memory|cuda|config|grammar|schema",
    r"<html|<!doctype|unavailable|overloaded|timed? ?out|try again",
)
_OPTIONAL_FIELDS = re.compile(
    r"\b(chat_template_kwargs|stream_options|return_token_ids|max_tokens|temperature|top_p|(?:random_)?seed)\b"
    r"|\b(?:reasoning_effort|verbose)\b"
    r"|(?<!not )(?<!to )\bstore\b"  # not the verb
)
_REFUSAL = _any_of(r"unknown|unsupported|unrecogni[sz]ed|unexpected|extra|forbidden|\b(can)?not\b|only|deprecated")
_BAD_HISTORY = _any_of(r"parse tool call arguments|jinja|template ?error|roles must alternate")
_NO_PARSER = _any_of(r"enable-auto-tool-choice|tool-call-parser|--jinja|does not support tools")
_FLAGGED = _any_of(r"(input|prompt) was flagged|content_filter|content_policy|content management policy")
_CREDIT_FIX = "The account has run out of credit. Add some and run again; the replies so far are kept."
_KEY_FIX = "Put the right key in an environment variable, and name that in engine.api_key_env."
_URL_FIX = "Check model.name, and engine.base_url, which usually ends in /v1."
_FIELD_FIXES = {
    "tools": "The server refuses our tools. Serve the model with tool calling, or use tool_mode=prompted.",
    "tool_choice": "The server refuses this tool_choice. Leave that mode out of tool_mode.",
    "model": _URL_FIX,
}


class _ServerError(NamedTuple):
    """What a server said of a failed request."""

    message: str
    fields: dict[str, Any]  # the JSON object that holds the message, which may have a `type`, `code` and `param`
    words: str  # the message and the values of those three fields, in which the patterns are searched
    is_prose_in_json: bool  # whether the body is a JSON object, with a message that is not itself JSON


def _message_and_fields(body: Any, text: str) -> tuple[str, dict[str, Any]]:
    """Find the error's message in a JSON body, or else take the body's text without its HTML tags."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return re.sub(r"<[^<>]*>", " ", text[:4000]), {}
    error = body.get("error") or body.get("detail") or body
    fields = error if isinstance(error, dict) else body
    return str(fields.get("message") or error)[:4000], fields


def _read_error(body: Any, text: str) -> _ServerError:
    message, fields = _message_and_fields(body, text)
    labels = [str(fields.get(name, "")) for name in ("type", "code", "param")]
    is_prose_in_json = isinstance(body, dict) and not message.startswith(("{", "["))
    return _ServerError(message, fields, " ".join([message, *labels]), is_prose_in_json)


def _real_status(status: int, error: _ServerError) -> int:
    """Return the status that an error stands for, since gateways wrap errors in a 200."""
    if status != 200:
        return status
    code = error.fields.get("code")
    if not isinstance(code, int) or code < 400:
        code = 502  # with no code inside, the body was simply not a reply
    if code == 502 and error.fields.get("type") == "api_error":  # Ollama, in a stream
        return 500
    return code


def _is_context_overflow(status: int, error: _ServerError) -> bool:
    """Whether the prompt was too long for the server's context."""
    if status == 429 or not _OVERFLOW.search(error.words):
        return False
    # A failing server may speak of its context too, so a 5xx must be about this very request.
    return status < 500 or bool(_ABOUT_THE_REQUEST.search(error.words))


def _fix_for_every_request(status: int, error: _ServerError) -> str | None:
    """Return the advice for an error that every request would meet, or None for any other error."""
    if _NO_PARSER.search(error.words):
        return (
            "Start the server with a tool parser (vLLM: --enable-auto-tool-choice --tool-call-parser NAME; "
            "for an engine that the run starts: model.tool_parser=NAME), or use tool_mode=prompted."
        )
    if status == 402 or "insufficient_quota" in error.words or "credit balance" in error.words:
        return _CREDIT_FIX
    if status in (401, 403):
        return _KEY_FIX
    if status in (404, 405) or 300 <= status < 400 or "model_not_found" in error.words:
        return _URL_FIX
    return _FIELD_FIXES.get(str(error.fields.get("param")))


def _refused_field(status: int, error: _ServerError) -> str | None:
    """Return the optional field of the request that the server refused, if that is what the error says."""
    if status not in (400, 422):
        return None
    mention = _OPTIONAL_FIELDS.fullmatch(str(error.fields.get("param"))) or _OPTIONAL_FIELDS.search(error.words)
    is_refusal = _REFUSAL.search(error.words) or "chat_template_kwargs" in error.words
    if not (mention and is_refusal):
        return None
    if "temperature" in error.words and "top_p" in error.words:
        # Claude takes only one of the two, and it is the temperature that decides whether a run is greedy.
        return "top_p"
    return mention[0].removeprefix("random_")


def _blames_the_request(error: _ServerError) -> bool:
    """Whether the error says that the request is at fault, whatever its status."""
    if _BAD_HISTORY.search(error.words):
        return True
    return error.fields.get("type") in ("BadRequestError", "invalid_request_error")


def _is_from_a_parser(error: _ServerError) -> bool:
    """Whether the message is a parser's complaint about what the model wrote."""
    if not error.is_prose_in_json or _NOT_THE_MODELS.search(error.words):
        return False
    return bool(_A_PARSERS_COMPLAINT.search(error.message))


def read_fault(status: int, body: Any, text: str) -> Fault:
    """Classify a failed request.

    `text` is the body of the response, and `body` is the same as decoded JSON, or None if it is not JSON.
    """
    error = _read_error(body, text)
    message = f"HTTP {status}: {excerpt(error.message, 400)}"
    status = _real_status(status, error)

    # This comes first, because these errors quote the model's text, which may say anything.
    if _BAD_OUTPUT.search(error.words):
        return Fault("unparsable", message)
    if _is_context_overflow(status, error):
        return Fault("context_overflow", message)
    if status in (400, 403) and _FLAGGED.search(error.words):
        return Fault("filtered", message)
    if fix := _fix_for_every_request(status, error):
        return Fault("request_error", message, fix=fix)
    if field := _refused_field(status, error):
        return Fault("request_error", message, refused_field=field)

    is_servers_fault = status >= 500 and not _blames_the_request(error)
    if status == 500 and is_servers_fault and _is_from_a_parser(error):
        return Fault("unparsable", message)
    if status == 429 and "request too large" in error.words.lower():
        return Fault("request_error", message)  # it is over the account's limit, so no wait would help
    if status in (408, 429) or is_servers_fault:
        return Fault("server_error", message, retry=True, is_rate_limit=status == 429)
    return Fault("request_error", message)
