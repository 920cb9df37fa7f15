"""Reasoning and tool calls that arrive as text."""

import re
from collections.abc import Iterable
from functools import lru_cache

from toolgauge.core.records import Json
from toolgauge.core.task import ToolCall
from toolgauge.io import strictjson

_THOUGHT_TAG = re.compile(r"(</?think(?:ing)?>|\[/?THINK\]|</?seed:think>)")
# Hermes, the XML dialects, Mistral, Llama, Gemma, Phi, DeepSeek and Harmony.
_OPENER = re.compile(
    r"<tool_call\b[^<>]{0,200}>?(?:\s*<function=)?|<function[= ]|<invoke |<function_call>|<tool_calls>"
    r"|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call(?:_start|_begin)?\|?>|```tool_(?:code|call)|functools\["
    r"|<\uff5ctool\u2581call\u2581begin|to=functions\.",
    re.IGNORECASE,
)


def split_reasoning(content: str) -> tuple[str, str]:
    """Return the visible text and the reasoning."""
    first, *rest = _THOUGHT_TAG.split(content)
    if not rest:
        return content, ""
    # A template may open the block in the prompt, which leaves the reply with only its end.
    visible, thoughts = ([], [first]) if "/" in rest[0] else ([first], [])
    for tag, text in zip(rest[::2], rest[1::2], strict=True):
        (visible if "/" in tag else thoughts).append(text)
    return "".join(visible).strip(), "\n".join(thoughts).strip()


@lru_cache(maxsize=256)
def _bare_call(tools: tuple[str, ...], in_prose: bool) -> re.Pattern[str]:
    names = "|".join(map(re.escape, tools))
    as_json = rf"""["'](?:name|tool|function)["']\s*:\s*["'](?:{names})["']"""
    as_python = (r"\b" if in_prose else r"^\[?") + rf"""(?:{names})\((?:\w+ ?=|["'{{])|^\[?(?:{names})\(\)"""
    return re.compile(f"{as_json}|{as_python}", re.MULTILINE)


def count_attempts(text: str, tools: tuple[str, ...], *, has_called: bool) -> int:
    """How many calls `text` tries to make, in any dialect that we know."""
    # After a real call, "I called name(...)" in a sentence only tells of it.
    tagged = len(_OPENER.findall(text))
    return tagged or (len(_bare_call(tools, not has_called).findall(text)) if tools else 0)


def count_call_marks(text: str) -> int:
    """A call in any dialect has an opening tag, a brace or a parenthesis."""
    return len(_OPENER.findall(text)) + text.count("{") + text.count("(")


def extract_calls(text: str) -> tuple[str, list[ToolCall]]:
    """Take the well-formed Hermes calls out of `text`. Broken ones stay in it."""
    before, *blocks = text.split("<tool_call>")
    kept, calls = [before], []
    for block in blocks:
        body, closed, after = block.partition("</tool_call>")
        call = (strictjson.load_object(body) if closed else None) or {}
        if isinstance(call.get("name"), str) and isinstance(call.get("arguments", {}), dict):
            calls.append(ToolCall(call["name"], call.get("arguments", {})))
            kept.append(after)
        else:
            kept.append("<tool_call>" + block)
    return ("".join(kept).strip() if calls else text), calls


def holds_whole_call(text: str) -> bool:
    """Whether `text` is well-formed calls and nothing broken, which the right parser would have taken."""
    rest, calls = extract_calls(text)
    if calls:
        return not _OPENER.search(rest)
    if "<function=" in text:
        return "</function>" in text
    opener = _OPENER.search(text)
    if opener and opener[0].startswith("<tool_call"):
        return False
    bare = strictjson.load_object(text[opener.end() if opener else 0 :].strip().strip("[]")) or {}
    return "name" in bare and ("arguments" in bare or "parameters" in bare)


def write_call(name: str, arguments: Json) -> str:
    return f"<tool_call>\n{strictjson.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def write_result(result: str) -> str:
    return f"<tool_response>\n{result}\n</tool_response>"


def describe_tools(schemas: Iterable[Json]) -> str:
    listing = "\n".join(strictjson.dumps(schema["function"]) for schema in schemas)
    return (
        f"You can call these tools:\n<tools>\n{listing}\n</tools>\n"
        'To call one, write <tool_call>{"name": NAME, "arguments": {...}}</tool_call> and stop. '
        "Its result comes back inside <tool_response> tags."
    )
