"""Find the reasoning and the tool calls in a reply's text, and write calls and results as text."""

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
# A tag between backticks is only spoken of.
_THOUGHT_TAG = re.compile(f"(?=[<[\u25c1])((?<!`){_TAG}|{_TAG}(?!`))")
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
# The marks that open a call in Hermes, the XML dialects, Mistral, Llama, Gemma, Phi, DeepSeek and Harmony.
_OPENER = re.compile(
    rf"<tool_call\b(?!\||{_NO_CALLS})[^<>]{{0,200}}>?(?:\s*<function=)?"
    r"|<function[= ]|<(?:\w+:)?invoke |<function_?call>|<tool_calls>"
    r"|(?:<\uff5cDSML\uff5c ?\w*calls>\s*)?<\uff5cDSML\uff5c ?invoke\b|<\uff5cDSML\uff5c ?\w*calls>"
    r"|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call(?:_start|_begin)?\|?>|```tool_(?:code|call)|functools\["
    r"|<\uff5ctool\u2581call\u2581begin|to=functions\.",
    re.IGNORECASE,
)
# A text that starts with a call in JSON. Any name counts, since a model may make a tool up.
_OPENS_WITH_A_CALL = re.compile(r"""\s*+\[?\{\s*+["']name["']: ?["'][\w.-]{1,64}["'],\s*+["']arguments["']: ?\{""")
_CLOSING_TAGS_TRIED = 5
# Anything that looks like a special token, such as <|end|> or [ARGS].
_MARKER = r"(?:<[^<>\n]{1,40}>|\[/?[A-Z_]{3,30}\])"


def _split_channels(content: str, channel_mark: re.Pattern[str]) -> tuple[str, str]:
    """Return the visible text and the reasoning of a reply in Harmony's channels."""
    first, *rest = channel_mark.split(content)  # `rest` alternates between a channel's name and its text
    visible = [first]
    thoughts = []
    for channel, marked_text in zip(rest[::2], rest[1::2], strict=True):
        text = _HARMONY_END.sub("", marked_text)
        if channel == "analysis":
            thoughts.append(text)
        else:
            visible.append(text)
    return "".join(visible).strip(), "\n".join(thoughts).strip()


def _split_at_tags(content: str) -> tuple[str, str]:
    """Return the visible text and the reasoning of a reply that may have tags such as `<think>`."""
    first, *rest = _THOUGHT_TAG.split(content)  # `rest` alternates between a tag and the text after it
    if not rest:
        return content, ""
    visible = []
    thoughts = []
    # A template may open the block in the prompt, which leaves the reply with only its end.
    if _CLOSES_THOUGHT.search(rest[0]):
        thoughts.append(first)
    else:
        visible.append(first)
    for tag, text in zip(rest[::2], rest[1::2], strict=True):
        if _CLOSES_THOUGHT.search(tag):
            visible.append(text)
        else:
            thoughts.append(text)
    return "".join(visible).strip(), "\n".join(thoughts).strip()


def split_reasoning(content: str) -> tuple[str, str]:
    """Return the visible text and the reasoning."""
    if "<|channel|>" in content:
        return _split_channels(content, _CHANNEL)
    if _OPENS_BARE_CHANNEL.match(content):
        return _split_channels(content, _BARE_CHANNEL)
    for opening, closing in _THOUGHT_IN_WORDS:
        if content.lstrip().startswith(opening):
            thought, _, answer = content.lstrip().removeprefix(opening).partition(closing)
            return answer.replace("[END FINAL RESPONSE]", "").strip(), thought.strip()
    return _split_at_tags(content)


@lru_cache(maxsize=256)
def _bare_call(tools: tuple[str, ...], in_prose: bool) -> re.Pattern[str]:
    """Compile a pattern for a call to one of these tools that has no opening mark.

    With `in_prose`, a call may stand anywhere in a sentence. Without it, most forms must open a line or follow a mark.
    """
    names = "|".join(map(re.escape, tools))
    as_json = rf"""["'](?:name|tool|function|action|tool_name)["']\s*:\s*["'](?:{names})["']"""
    python_start = r"\b" if in_prose else r"^\[?"
    as_python = rf"""{python_start}(?:{names})\((?:\w+ ?=|["'{{])|^\[?(?:{names})\(\)"""
    # In a dialect that we have never met, arguments follow the name with nothing but marks between them.
    start = r"\b" if in_prose else rf"(?:^(?:\w+: ?)?|{_MARKER}\s{{0,2}}(?:\w+[:.])?)"
    between = rf"""(?:[\s:="'`|>]|{_MARKER}|(?i:json|args|arguments|parameters|action input)){{0,12}}+"""
    # The look-ahead keeps out a remark in brackets, such as "play (example: jazz)".
    arguments = r"""(?!(?<=\s)\(\w+:)[{(]\s*+["']?\w+["']?\s*+[:=]|\w+=["'\w]"""
    as_element = rf"<(?:{names})\s*+/?>"
    unknown = rf"{start}(?:{names})\b{between}(?:{arguments})|{as_element}"
    return re.compile(f"{as_json}|{as_python}|{unknown}", re.MULTILINE)


def count_attempts(text: str, tools: tuple[str, ...], *, has_called: bool) -> int:
    """Count the calls that `text` tries to make: in a dialect that we know, or as a tool's name and then arguments.

    `has_called` says whether the model has made a real call. After one, "I called name(...)" only tells of it.
    """
    marked_calls = len(_OPENER.findall(text))
    if marked_calls or not tools:
        return marked_calls
    if any(name in text for name in tools):
        in_prose = not has_called
        if bare_calls := _bare_call(tools, in_prose).findall(text):
            return len(bare_calls)
    return 1 if _OPENS_WITH_A_CALL.match(text) else 0


def opening_marks(text: str) -> set[str]:
    """Return the marks in `text` with which some dialect opens a call, without their white space."""
    return {"".join(mark.split()) for mark in _OPENER.findall(text)}


def fewest_calls_in(text: str) -> int:
    """Count the calls that `text` surely opens.

    Only its commonest mark is counted, since a dialect may have one mark for a group, and another for each call.
    """
    return max(Counter(_OPENER.findall(text)).values(), default=0)


def count_call_marks(text: str) -> int:
    """Count the opening tags, braces and parentheses in `text`. A call in any dialect has at least one of them."""
    return len(_OPENER.findall(text)) + text.count("{") + text.count("(")


def calls_in_json(value: object) -> list[ToolCall]:
    """Read one call, or a list of them. There are none unless every one has a name and an object of arguments."""
    entries = value if isinstance(value, list) else [value]
    calls = []
    for entry in entries:
        if not (isinstance(entry, dict) and isinstance(entry.get("name"), str)):
            return []
        arguments = entry.get("arguments", {})
        if not isinstance(arguments, dict):
            return []
        calls.append(ToolCall(entry["name"], arguments))
    return calls


def _calls_at_start(block: str) -> tuple[list[ToolCall], str]:
    """Return the calls before the closing tag in `block`, and the text after that tag.

    Several closing tags are tried, since an argument may itself hold one.
    """
    for closing in islice(re.finditer("</tool_call>", block), _CLOSING_TAGS_TRIED):
        with suppress(ValueError):
            return calls_in_json(strictjson.loads(block[: closing.start()])), block[closing.end() :]
    return [], block


def extract_calls(text: str) -> tuple[str, list[ToolCall]]:
    """Take the well-formed Hermes calls out of `text`, and return the remaining text and the calls.

    One tag may hold a list of calls. Broken calls stay in the text.
    """
    before, *blocks = text.split("<tool_call>")
    kept = [before]
    calls = []
    for block in blocks:
        block_calls, after = _calls_at_start(block)
        if block_calls:
            calls += block_calls
            kept.append(after)
        else:
            kept.append("<tool_call>" + block)
    if not calls:
        return text, []
    return "".join(kept).strip(), calls


def _is_finished_xml_call(text: str) -> bool:
    """Whether the first `<tool_call>` tag in `text` is closed, and holds a call that is not in JSON."""
    _, _, after_opening = text.partition("<tool_call>")
    body, closing_tag, _ = after_opening.partition("</tool_call>")
    has_open_function = "<function=" in body and "</function>" not in body
    return bool(closing_tag) and "{" not in body and not has_open_function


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
        return _is_finished_xml_call(text)
    is_balanced = all(text.count(opening) == text.count(closing) for opening, closing in ("{}", "[]", "()"))
    has_marks = bool(_OPENER.search(text) or re.search(_MARKER, text))
    # Llama alone is trained to write bare JSON, and it says "parameters".
    json_object = strictjson.load_object(text.strip().strip("[]")) or {}
    is_in_llamas_form = list(json_object) == ["name", "parameters"]
    return is_balanced and (has_marks or is_in_llamas_form)


def _is_call_without_its_marks(text: str, tool: str) -> bool:
    """Whether `text` is a call whose special tokens the server has dropped, such as Gemma 4's `call:name{...}`."""
    pattern = rf"(?:\w{{1,12}}[:.]?)?{re.escape(tool)}(?::\d+)?(?:```json)?\{{.*\}}(?:```)?"
    return bool(re.fullmatch(pattern, "".join(text.split()))) and text.count("{") == text.count("}")


def _is_bare_whole_call(text: str, tool: str) -> bool:
    """Whether `text` is nothing but a call to `tool`, as JSON or in a Python list."""
    match strictjson.load_object(text.strip().removeprefix("[").removesuffix("]")):
        case {"name": name, "arguments": dict()} | {"name": name, "parameters": dict()} if name == tool:
            return True
    return bool(re.fullmatch(rf"\[{re.escape(tool)}\(.*\)\]", text.strip(), re.DOTALL))


def whole_call_in(text: str, tools: Iterable[str]) -> Literal["marked", "bare"] | None:
    """Say whether `text` is a finished call that a parser should have read.

    Returns "marked" for a call in a dialect's marks, "bare" for one in plain JSON or Python, and otherwise None.
    """
    for tool in tools:
        if tool not in text:
            continue
        if _is_call_without_its_marks(text, tool) or _is_marked_whole_call(text, tool):
            return "marked"
        if _is_bare_whole_call(text, tool):
            return "bare"
    return None


def teaches_hermes(prompt: str) -> bool:
    """Whether a prompt tells the model to write its calls in the form that `extract_calls` reads."""
    return bool(re.search(r'<tool_call>\{"name":<[^{}]*,"arguments":<[^{}]*\}</tool_call>', "".join(prompt.split())))


def write_call(name: str, arguments: Json) -> str:
    """Write a call in the Hermes form, which `extract_calls` reads."""
    return f"<tool_call>\n{strictjson.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def write_result(result: str) -> str:
    """Write a tool's result in the Hermes form."""
    return f"<tool_response>\n{result}\n</tool_response>"
