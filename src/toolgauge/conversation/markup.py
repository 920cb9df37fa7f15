"""Reasoning and tool calls that arrive as text."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Literal

from toolgauge.core.records import Json
from toolgauge.core.task import ToolCall
from toolgauge.io import strictjson

_TAG = (
    r"(?:</?(?:think(?:ing)?|thought|reasoning|seed:think|mm:think)>|\[/?THINK\]|\u25c1/?think\u25b7"
    r"|<\|(?:START|END)_THINKING\|>|<\|(?:begin|end)_of_thought\|>|<\|channel>thought\b|<channel\|>)"
)
_THOUGHT_TAG = re.compile(f"(?=[<[\u25c1])((?<!`){_TAG}|{_TAG}(?!`))")  # between backticks, it is only spoken of
_CLOSES_THOUGHT = re.compile(r"/|END_|end_|^<channel")
# Harmony's channels, and what is left of them when a server drops special tokens.
_CHANNEL = re.compile(r"(?:<\|start\|>assistant)?<\|channel\|>(analysis|commentary|final)\b(?:<\|message\|>)?")
_BARE_CHANNEL = re.compile(r"(?:\A|assistant)(analysis|commentary|final)")
_OPENS_BARE_CHANNEL = re.compile(r"analysis(?:[A-Z]|.*?assistant(?:final|commentary))", re.DOTALL)
_HARMONY_END = re.compile(r"<\|(?:end|return)\|>")
# Reasoning that a model is trained to mark in words.
_THOUGHT_IN_WORDS = (
    ("Here is my thought process:", "Here is my response:"),
    ("Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"),
)
_NO_CALLS = r">\s*\[\s*\]\s*</tool_call>"  # an empty list, which is how SmolLM2 says that it needs no tool
# Hermes, the XML dialects, Mistral, Llama, Gemma, Phi, DeepSeek and Harmony.
_OPENER = re.compile(
    rf"<tool_call\b(?!\||{_NO_CALLS})[^<>]{{0,200}}>?(?:\s*<function=)?"
    r"|<function[= ]|<(?:\w+:)?invoke |<function_?call>|<tool_calls>"
    r"|(?:<\uff5cDSML\uff5c ?\w*calls>\s*)?<\uff5cDSML\uff5c ?invoke\b|<\uff5cDSML\uff5c ?\w*calls>"
    r"|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call(?:_start|_begin)?\|?>|```tool_(?:code|call)|functools\["
    r"|<\uff5ctool\u2581call\u2581begin|to=functions\.",
    re.IGNORECASE,
)
# Whatever its name, since a model may make a tool up.
_OPENS_WITH_A_CALL = re.compile(r"""\s*+\[?\{\s*+["']name["']: ?["'][\w.-]{1,64}["'],\s*+["']arguments["']: ?\{""")
_CLOSING_TAGS_TRIED = 5
_MARKER = r"(?:<[^<>\n]{1,40}>|\[/?[A-Z_]{3,30}\])"


def _split_channels(parts: list[str]) -> tuple[str, str]:
    visible, thoughts = [parts[0]], list[str]()
    for channel, text in zip(parts[1::2], parts[2::2], strict=True):
        (thoughts if channel == "analysis" else visible).append(_HARMONY_END.sub("", text))
    return "".join(visible).strip(), "\n".join(thoughts).strip()


def split_reasoning(content: str) -> tuple[str, str]:
    """Return the visible text and the reasoning."""
    if "<|channel|>" in content:
        return _split_channels(_CHANNEL.split(content))
    if _OPENS_BARE_CHANNEL.match(content):
        return _split_channels(_BARE_CHANNEL.split(content))
    for opening, closing in _THOUGHT_IN_WORDS:
        if content.lstrip().startswith(opening):
            thought, _, answer = content.lstrip().removeprefix(opening).partition(closing)
            return answer.replace("[END FINAL RESPONSE]", "").strip(), thought.strip()
    first, *rest = _THOUGHT_TAG.split(content)
    if not rest:
        return content, ""
    # A template may open the block in the prompt, which leaves the reply with only its end.
    visible, thoughts = ([], [first]) if _CLOSES_THOUGHT.search(rest[0]) else ([first], [])
    for tag, text in zip(rest[::2], rest[1::2], strict=True):
        (visible if _CLOSES_THOUGHT.search(tag) else thoughts).append(text)
    return "".join(visible).strip(), "\n".join(thoughts).strip()


@lru_cache(maxsize=256)
def _bare_call(tools: tuple[str, ...], in_prose: bool) -> re.Pattern[str]:
    names = "|".join(map(re.escape, tools))
    as_json = rf"""["'](?:name|tool|function|action|tool_name)["']\s*:\s*["'](?:{names})["']"""
    as_python = (r"\b" if in_prose else r"^\[?") + rf"""(?:{names})\((?:\w+ ?=|["'{{])|^\[?(?:{names})\(\)"""
    # In a dialect that we have never met, arguments follow the name with nothing but marks between them.
    start = r"\b" if in_prose else rf"(?:^(?:\w+: ?)?|{_MARKER}\s{{0,2}}(?:\w+[:.])?)"
    between = rf"""(?:[\s:="'`|>]|{_MARKER}|(?i:json|args|arguments|parameters|action input)){{0,12}}+"""
    # "play (example: jazz)" is a remark.
    arguments = r"""(?!(?<=\s)\(\w+:)[{(]\s*+["']?\w+["']?\s*+[:=]|\w+=["'\w]"""
    as_element = rf"<(?:{names})\s*+/?>"
    unknown = rf"{start}(?:{names})\b{between}(?:{arguments})|{as_element}"
    return re.compile(f"{as_json}|{as_python}|{unknown}", re.MULTILINE)


def count_attempts(text: str, tools: tuple[str, ...], *, has_called: bool) -> int:
    """How many calls `text` tries to make: in a dialect that we know, or as a tool's name and then arguments."""
    # After a real call, "I called name(...)" in a sentence only tells of it.
    tagged = len(_OPENER.findall(text))
    if tagged or not tools:
        return tagged
    named = any(name in text for name in tools) and len(_bare_call(tools, not has_called).findall(text))
    return named or int(bool(_OPENS_WITH_A_CALL.match(text)))


def opening_marks(text: str) -> set[str]:
    """The marks in `text` with which some dialect opens a call, without their white space."""
    return {"".join(mark.split()) for mark in _OPENER.findall(text)}


def fewest_calls_in(text: str) -> int:
    """Count the calls that `text` surely opens. A dialect may have one mark for a group, and another for each call."""
    return max(Counter(_OPENER.findall(text)).values(), default=0)


def count_call_marks(text: str) -> int:
    """A call in any dialect has an opening tag, a brace or a parenthesis."""
    return len(_OPENER.findall(text)) + text.count("{") + text.count("(")


def calls_in_json(value: object) -> list[ToolCall]:
    """Read one call, or a list of them. There are none unless every one has a name and an object of arguments."""
    calls = []
    for entry in value if isinstance(value, list) else [value]:
        if not (isinstance(entry, dict) and isinstance(entry.get("name"), str)):
            return []
        if not isinstance(arguments := entry.get("arguments", {}), dict):
            return []
        calls.append(ToolCall(entry["name"], arguments))
    return calls


def _calls_at_start(block: str) -> tuple[list[ToolCall], str]:
    """The calls before the closing tag, and what follows that. An argument may itself hold such a tag."""
    for closing in islice(re.finditer("</tool_call>", block), _CLOSING_TAGS_TRIED):
        with suppress(ValueError):
            return calls_in_json(strictjson.loads(block[: closing.start()])), block[closing.end() :]
    return [], block


def extract_calls(text: str) -> tuple[str, list[ToolCall]]:
    """Take the well-formed Hermes calls out of `text`. One tag may hold a list of them. Broken ones stay in it."""
    before, *blocks = text.split("<tool_call>")
    kept = [before]
    calls = []
    for block in blocks:
        found, after = _calls_at_start(block)
        calls += found
        kept.append(after if found else "<tool_call>" + block)
    return ("".join(kept).strip() if calls else text), calls


def _is_marked_whole_call(text: str, tool: str) -> bool:
    """Whether `text` is a finished call in marks that a model would only use if trained to.

    A weak model also writes calls that no parser could read, and those say nothing of the server.
    """
    rest, calls = extract_calls(text)
    if calls:
        return not _OPENER.search(rest)
    if not count_attempts(text, (tool,), has_called=False):
        return False
    if "<tool_call>" in text:  # Hermes's JSON would have been extracted above, if it were sound
        body, closed, _ = text.partition("<tool_call>")[2].partition("</tool_call>")
        return bool(closed) and "{" not in body and ("<function=" not in body or "</function>" in body)
    is_balanced = all(text.count(opening) == text.count(closing) for opening, closing in ("{}", "[]", "()"))
    # Llama alone is trained to write bare JSON, and it says "parameters".
    is_llamas = list(strictjson.load_object(text.strip().strip("[]")) or ()) == ["name", "parameters"]
    return is_balanced and bool(_OPENER.search(text) or re.search(_MARKER, text) or is_llamas)


def whole_call_in(text: str, tools: Iterable[str]) -> Literal["marked", "bare"] | None:
    """Whether `text` is a finished call that a parser should have read: in a dialect's marks, or as bare JSON."""
    for tool in (each for each in tools if each in text):
        # Such as Gemma 4's `call:name{...}`, once a server has dropped the special tokens round it.
        stripped = rf"(?:\w{{1,12}}[:.]?)?{re.escape(tool)}(?::\d+)?(?:```json)?\{{.*\}}(?:```)?"
        is_stripped = re.fullmatch(stripped, "".join(text.split())) and text.count("{") == text.count("}")
        if is_stripped or _is_marked_whole_call(text, tool):
            return "marked"
        match strictjson.load_object(text.strip().removeprefix("[").removesuffix("]")):
            case {"name": name, "arguments": dict()} | {"name": name, "parameters": dict()} if name == tool:
                return "bare"
        if re.fullmatch(rf"\[{re.escape(tool)}\(.*\)\]", text.strip(), re.DOTALL):
            return "bare"
    return None


def teaches_hermes(prompt: str) -> bool:
    """Whether a prompt tells the model to write its calls in the form that `extract_calls` reads."""
    return bool(re.search(r'<tool_call>\{"name":<[^{}]*,"arguments":<[^{}]*\}</tool_call>', "".join(prompt.split())))


def write_call(name: str, arguments: Json) -> str:
    return f"<tool_call>\n{strictjson.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def write_result(result: str) -> str:
    return f"<tool_response>\n{result}\n</tool_response>"
