"""Learn from a model's chat template how it writes, and so which parser reads its calls."""

import copy
import json
import re
from dataclasses import dataclass
from datetime import datetime
from os.path import commonprefix
from pathlib import Path
from typing import NoReturn

from toolgauge.config.schema import READ_FROM_TEXT
from toolgauge.conversation.markup import teaches_hermes
from toolgauge.core.records import Json
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.errors import InputError
from toolgauge.io.files import user_path

TEMPLATES = Path(__file__).with_name("templates")

_QUESTION = {"role": "user", "content": "Which code opens it?"}
_DOOR = {"type": "object", "properties": {"door": {"type": "string", "description": "Its name."}}, "required": ["door"]}
_TOOL = {"type": "function", "function": {"name": "get_code", "description": "Get a code.", "parameters": _DOOR}}
_CALL = {"id": "c0000n000", "type": "function", "function": {"name": "get_code", "arguments": {"door": "blue"}}}
# That call in the commonest dialects, without white space, under the name of the vLLM parser that reads it.
# They serve where vLLM's parsers cannot be tried: on the embedded engine, and for a vLLM behind a wrapper.
DIALECTS = {
    "hermes": r'<tool_call>\{"name":"get_code","arguments":\{"door":"blue"\}\}</tool_call>',
    "qwen3_coder": r"<tool_call><function=get_code><parameter=door>blue</parameter></function></tool_call>",
    "llama3_json": r'<\|end_header_id\|>(<\|python_tag\|>)?\{"name":"get_code","parameters":\{"door":"blue"\}\}',
    "gemma4": r'<\|tool_call>call:get_code\{door:<\|"\|>blue<\|"\|>\}<tool_call\|>',
    "lfm2": r"""<\|tool_call_start\|>\[get_code\(door=["']blue["']\)\]<\|tool_call_end\|>""",
}
# Transformers' own tag for marking what a model is trained on. It changes no text.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
AUTO = "auto"
OUR_TEMPLATE = "hermes"
_PROMPTED = "use tool_mode=prompted, which needs no parser"


def template_file(name: str | None) -> Path | None:
    """Return the file that `model.chat_template` names."""
    if name is None:
        return None
    for path in (TEMPLATES / f"{name}.jinja", user_path(name).absolute()):
        if path.is_file():
            return path
    raise InputError(f"model.chat_template: {name} is not a file. Give a Jinja file, or `hermes` for ours.")


def _raise(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: object) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)  # type: ignore[arg-type]


def render(source: str, messages: list[Json], **variables: object) -> str:
    """Render a prompt in a sandbox, as a template is a stranger's code. It is empty if the template refuses."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.filters["tojson"] = _to_json
    jinja.globals |= {"raise_exception": _raise, "strftime_now": datetime.now().strftime}
    plain = _GENERATION_TAG.sub(lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", source)
    usual = {"tools": None, "documents": None, "bos_token": "", "eos_token": ""}
    try:
        return jinja.from_string(plain).render(usual | variables, messages=messages)
    except Exception:
        return ""


@dataclass(frozen=True)
class ChatTemplate:
    """A checkpoint's chat template. It may have one source for requests with tools, and another for the rest."""

    plain: str
    with_tools: str

    @property
    def shows_tools(self) -> bool:
        """True if the tools on offer reach the prompt."""
        return "get_code" in self._offer

    @property
    def _offer(self) -> str:
        return render(self.with_tools, [_QUESTION], tools=[_TOOL], add_generation_prompt=True)

    @property
    def _sample_call(self) -> str:
        messages: list[Json] = [_QUESTION, {"role": "assistant", "content": "", "tool_calls": [_CALL]}]
        prompt = render(self.with_tools, messages, tools=[_TOOL], add_generation_prompt=False)
        return "".join(prompt.rpartition(_QUESTION["content"])[2].split())

    @property
    def only_teaches_hermes(self) -> bool:
        """True if it tells the model how to call, but cannot write a call itself, as with SmolLM3's."""
        return "blue" not in self._sample_call and teaches_hermes(self._offer)

    def prompt(self, request: Json) -> str:
        """Render a request as Transformers would. The prompt is empty if the template refuses the request."""
        messages = copy.deepcopy(request["messages"])
        for message in messages:
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        options = {"tools": request.get("tools"), "add_generation_prompt": True}
        source = self.with_tools if "tools" in request else self.plain
        return render(source, messages, **(request.get("chat_template_kwargs") or {}) | options)

    @property
    def dialect(self) -> str | None:
        """The parser that reads this template's calls, where that is certain."""
        found = [name for name, pattern in DIALECTS.items() if re.search(pattern, self._sample_call)]
        if self.only_teaches_hermes:
            found.append("hermes")
        return found[0] if len(found) == 1 and self.shows_tools else None

    def generation_prompt(self, thinking: bool | None) -> str:
        """Return what the template writes to make the model speak. Some write nothing."""
        options = {} if thinking is None else {"enable_thinking": thinking}
        closed = render(self.plain, [_QUESTION], add_generation_prompt=False, **options)
        opened = render(self.plain, [_QUESTION], add_generation_prompt=True, **options)
        return opened[len(commonprefix([closed, opened])) :] if closed else ""  # noqa: RUF071 (these are not paths)


def load_template(model: Checkpoint, override: Path | None) -> ChatTemplate | None:
    """Read a checkpoint's chat template, from the places where Transformers looks, in its order."""
    if path := override or model.file("chat_template.jinja"):
        for_tools = None if override else model.file("additional_chat_templates/tool_use.jinja")
        plain, with_tools = (file.read_text(encoding="utf-8", errors="replace") for file in (path, for_tools or path))
        return ChatTemplate(plain, with_tools)
    for name in ("tokenizer_config.json", "chat_template.json"):
        match model.read_json(name).get("chat_template"):
            case str(source):
                return ChatTemplate(source, source)
            case [*entries]:
                named = {entry.get("name"): entry.get("template") for entry in entries if isinstance(entry, dict)}
                return ChatTemplate(named.get("default") or "", named.get("tool_use") or named.get("default") or "")
    return None


@dataclass(frozen=True)
class ToolParser:
    """The parser that was chosen, whether it is known to fit the template, and what to tell the user."""

    name: str | None
    fits_template: bool = False
    notes: tuple[str, ...] = ()


def choose_parser(
    given: str | None, template: ChatTemplate | None, native_calls: bool, how_to_name: str, tried: str | None = None
) -> ToolParser:
    """Choose the tool parser, or refuse a `given` one that cannot read the template's calls.

    `how_to_name` tells the user which parsers this engine has. `tried` is one that read the template's calls.
    """
    dialect = tried or (template.dialect if template else None)
    if given == READ_FROM_TEXT:
        given = "hermes"  # these servers take tools only with a parser
    if given != AUTO:
        if native_calls and dialect and given in DIALECTS and given != dialect:
            raise InputError(
                f"model.tool_parser={given} cannot read this model's calls: its chat template writes them for the "
                f"{dialect} parser. Set model.tool_parser=auto, or {_PROMPTED}."
            )
        return ToolParser(given, dialect is not None and given == dialect)
    if dialect:
        return ToolParser(dialect, True, (f"Tool parser: {dialect}, which reads the calls of the chat template.",))
    if not native_calls:
        return ToolParser(None)
    if template and not template.shows_tools:
        raise InputError(
            f"The model's chat template never shows it the tools. Either {_PROMPTED}, or give it a template "
            "that does in model.chat_template (`hermes` is ours, for a ChatML model)."
        )
    cause = "does not show which parser reads its calls" if template else "was not found"
    raise InputError(f"The model's chat template {cause}. {how_to_name}, or {_PROMPTED}.")
