"""What a failed request means, read from its body before its status."""

import re
from typing import Any, Literal

from msgspec import Struct

from toolgauge.io.console import excerpt

Kind = Literal["context_overflow", "unparsable", "request_error", "filtered", "server_error", "timeout"]


class Fault(Struct, frozen=True):
    kind: Kind
    message: str
    fix: str | None = None  # set when every request would fail alike, so the run must stop
    retry: bool = False
    is_rate_limit: bool = False
    refused_field: str | None = None  # one that a setting can leave out of every request


def _any_of(*patterns: str) -> re.Pattern[str]:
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


def _details(body: Any, text: str) -> tuple[str, dict[str, Any]]:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return re.sub(r"<[^<>]*>", " ", text[:4000]), {}
    error = body.get("error") or body.get("detail") or body
    fields = error if isinstance(error, dict) else body
    return str(fields.get("message") or error)[:4000], fields


def _fix(status: int, said: str, fields: dict[str, Any]) -> str | None:
    if _NO_PARSER.search(said):
        return (
            "Start the server with a tool parser (vLLM: --enable-auto-tool-choice --tool-call-parser NAME; "
            "for an engine that the run starts: model.tool_parser=NAME), or use tool_mode=prompted."
        )
    if status == 402 or "insufficient_quota" in said or "credit balance" in said:
        return _CREDIT_FIX
    if status in (401, 403):
        return _KEY_FIX
    if status in (404, 405) or 300 <= status < 400 or "model_not_found" in said:
        return _URL_FIX
    return _FIELD_FIXES.get(str(fields.get("param")))


def read_fault(status: int, body: Any, text: str) -> Fault:
    message, fields = _details(body, text)
    shown = f"HTTP {status}: {excerpt(message, 400)}"
    said = " ".join([message, *(str(fields.get(name, "")) for name in ("type", "code", "param"))])
    if status == 200:
        # Gateways wrap errors in a 200. With no code inside, the reply was simply not a reply.
        code = fields.get("code")
        status = code if isinstance(code, int) and code >= 400 else 502
        status = 500 if status == 502 and fields.get("type") == "api_error" else status  # Ollama, in a stream
    # First, because these errors quote the model's text, which may say anything.
    if _BAD_OUTPUT.search(said):
        return Fault("unparsable", shown)
    # A failing server may speak of its context too, so a 5xx must be about this very request.
    if status != 429 and _OVERFLOW.search(said) and (status < 500 or _ABOUT_THE_REQUEST.search(said)):
        return Fault("context_overflow", shown)
    if status in (400, 403) and _FLAGGED.search(said):
        return Fault("filtered", shown)
    if fix := _fix(status, said, fields):
        return Fault("request_error", shown, fix=fix)
    named = _OPTIONAL_FIELDS.fullmatch(str(fields.get("param"))) or _OPTIONAL_FIELDS.search(said)
    if status in (400, 422) and named and (_REFUSAL.search(said) or "chat_template_kwargs" in said):
        # Claude takes only one of the two, and it is the temperature that decides whether a run is greedy.
        field = "top_p" if "temperature" in said and "top_p" in said else named[0].removeprefix("random_")
        return Fault("request_error", shown, refused_field=field)
    refused = _BAD_HISTORY.search(said) or fields.get("type") in ("BadRequestError", "invalid_request_error")
    has_words = isinstance(body, dict) and not message.startswith(("{", "["))
    from_a_parser = has_words and _A_PARSERS_COMPLAINT.search(message) and not _NOT_THE_MODELS.search(said)
    if status == 500 and from_a_parser and not refused:
        return Fault("unparsable", shown)
    if status == 429 and "request too large" in said.lower():  # for the account's limit, so no wait would help
        return Fault("request_error", shown)
    if status in (408, 429) or (status >= 500 and not refused):
        return Fault("server_error", shown, retry=True, is_rate_limit=status == 429)
    return Fault("request_error", shown)
