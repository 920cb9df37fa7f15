"""Try vLLM's parsers on replies that a checkpoint's own chat template writes.

It is run as a program by the Python of vLLM's environment, which need not have toolgauge, so it imports none of it.
"""

import importlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from os.path import commonprefix
from typing import Any

Json = dict[str, Any]
Calls = list[tuple[str, Json]]
Read = tuple[str, str, Calls]

_ANSWER = "It is 4172."
_THOUGHT = "I should look it up."
_QUESTION = {"role": "user", "content": "Which code opens it?"}
_TYPES = {"door": "string", "note": "string", "floor": "integer", "urgent": "boolean", "keys": "array", "at": "object"}
_PARAMETERS = {
    "type": "object",
    "properties": {name: {"type": kind, "description": f"Its {name}."} for name, kind in _TYPES.items()},
    "required": ["door"],
}
_TOOLS = [{"type": "function", "function": {"name": "get_code", "description": "Get it.", "parameters": _PARAMETERS}}]
# A parser must read the first two. The others choose among those that do.
_SAMPLES: list[Calls] = [
    [("get_code", {"door": "blue"})],
    [("get_code", {"door": "12", "floor": 3, "urgent": True})],
    [("get_code", {"door": "blue", "keys": ["a", "b"], "at": {"hour": 9}})],
    [("get_code", {"door": "blue", "note": 'Say "hi", {then} wait.\nKnock.'})],
    [("get_code", {"door": "blue"}), ("get_code", {"door": "red"})],
]
_HERMES = '<tool_call>\n{{"name": "{}", "arguments": {}}}\n</tool_call>'
_MARK = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{3,30}\]")


@dataclass(frozen=True)
class ParserTrial:
    """One tokenizer and chat template, to try the parsers on."""

    tokenizer: Any
    thinking: bool | None
    hint: str  # the model's name and type, which only choose among parsers that do equally well
    preferred: tuple[str, ...] = ()
    is_taught_hermes: bool = False  # by a template that cannot write a call itself

    @property
    def _options(self) -> Json:
        return {} if self.thinking is None else {"enable_thinking": self.thinking}

    def _render(self, *replies: Json) -> str:
        options = self._options | {"tools": _TOOLS, "tokenize": False, "add_generation_prompt": not replies}
        try:
            return str(self.tokenizer.apply_chat_template([_QUESTION, *replies], **options))
        except Exception:  # a template may raise anything
            return ""

    def _written(self, **message: object) -> str:
        """Return what a model trained on this template generates for this reply, without its closing marks."""
        whole = self._render({"role": "assistant", "content": ""} | message)
        prompt = self._render()
        plain = self._render({"role": "assistant", "content": _ANSWER})
        start = len(commonprefix([whole, prompt]))  # noqa: RUF071 (these are not paths)
        start = next((mark.start() for mark in _MARK.finditer(whole) if mark.start() < start < mark.end()), start)
        text = whole[start:].rstrip()
        ending = plain.rpartition(_ANSWER)[2].strip()
        if ending and text.endswith(ending):
            return text.removesuffix(ending) + "".join(_closing_tags(ending, text.removesuffix(ending)))
        return text.partition(self.tokenizer.eos_token or "\0")[0]

    def _with_calls(self, calls: Calls, **fields: str) -> str:
        for as_given in (dict, json.dumps):  # a few templates take the arguments only as text
            entries = [
                {"id": f"c0000n00{at}", "type": "function", "function": {"name": name, "arguments": as_given(given)}}
                for at, (name, given) in enumerate(calls)
            ]
            text = self._written(tool_calls=entries, **fields)
            if all(given["door"] in text for _, given in calls):
                return text
        taught = "\n".join(_HERMES.format(name, json.dumps(given)) for name, given in calls)
        return taught if self.is_taught_hermes else ""

    @cached_property
    def samples(self) -> list[tuple[Calls, str]]:
        """Each sample of calls, with the text that the template writes for it."""
        return [(calls, self._with_calls(calls)) for calls in _SAMPLES]

    def read(self, tool_parser: str | None, reasoning_parser: str | None, text: str) -> Read | None:
        """Return the reasoning, the words and the calls as the server would, or None if the parser fails."""
        parsers = importlib.import_module("vllm.parser").ParserManager
        protocol = importlib.import_module("vllm.entrypoints.openai.chat_completion.protocol")
        try:
            kind = parsers.get_parser(tool_parser, reasoning_parser, enable_auto_tools=True)
            asked = {"messages": [_QUESTION], "tools": _TOOLS, "chat_template_kwargs": self._options}
            request = protocol.ChatCompletionRequest(model="model", **json.loads(json.dumps(asked)))
            parser = kind(self.tokenizer, request.tools, chat_template_kwargs=self._options)
            request = parser.adjust_request(request)
            tokens = self.tokenizer.encode(text, add_special_tokens=False)
            parser.set_prompt_token_ids(self.tokenizer.encode(self._render(), add_special_tokens=False))
            seen = self.tokenizer.decode(tokens, skip_special_tokens=request.skip_special_tokens is not False)
            thought, words, calls = parser.parse(seen, request, enable_auto_tools=True, model_output_token_ids=tokens)
            parsed = [(call.name, json.loads(call.arguments)) for call in calls or ()]
        except Exception:  # most parsers refuse a tokenizer that lacks their tokens
            return None
        return (thought or "").strip(), (words or "").strip(), parsed

    def _meaning(self, tool_parser: str | None, reasoning_parser: str | None, text: str) -> Read | None:
        """Read a text, and drop stray marks from its words, which may be those of a turn's end."""
        read = self.read(tool_parser, reasoning_parser, text)
        return read and (read[0], _MARK.sub("", read[1]).strip(), read[2])

    def _likeness(self, name: str) -> int:
        own, hint = (re.sub(r"[^a-z0-9]", "", text.lower()) for text in (name, self.hint))
        size = SequenceMatcher(None, own, hint, autojunk=False).find_longest_match().size
        return size if size >= 3 else 0

    def _reads(self, name: str, calls: Calls, text: str) -> bool:
        # As JSON, since Python takes 1 for True.
        return bool(text) and json.dumps((self._meaning(name, None, text) or ())[1:]) == json.dumps(["", calls])

    def tool_parsers(self) -> list[str]:
        """Return the parsers that read the template's calls exactly and leave an answer alone, the best first."""
        ranks = {}
        for name in importlib.import_module("vllm.tool_parsers").ToolParserManager.list_registered():
            if not all(self._reads(name, *sample) for sample in self.samples[:2]):
                continue
            if (self._meaning(name, None, self._written(content=_ANSWER)) or ())[1:] == (_ANSWER, []):
                read = sum(self._reads(name, *sample) for sample in self.samples[2:])
                stray = (self.read(name, None, self.samples[0][1]) or ("", ""))[1]
                ranks[name] = -len(stray), name in self.preferred, read, self._likeness(name), -len(name)
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def reasoning_parsers(self, tool_parser: str | None) -> list[str]:
        """Return the parsers that part a thought from an answer and a call. A model that won't think has none."""
        thought = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
        opens_thought = re.search(r"<think>\s*$", self._render())
        if self.thinking is False and not opens_thought:
            return []
        answer = self._written(content=_ANSWER, **thought)
        call = self._with_calls(_SAMPLES[0], **thought)
        if _THOUGHT not in answer and _THOUGHT in call and call.endswith(bare := self.samples[0][1]):
            answer = call.removesuffix(bare) + _ANSWER  # some write a thought only before a call
        if _THOUGHT not in answer and "<think>" in self.tokenizer.get_added_vocab():  # many leave old thoughts out
            opening = f"{'' if opens_thought else '<think>'}\n{_THOUGHT}\n</think>\n"
            answer = opening + _ANSWER
            call = opening + self.samples[0][1].rpartition("</think>")[2]
        expected: dict[str, Read] = {answer: (_THOUGHT, _ANSWER, [])}
        if tool_parser and _THOUGHT in call:
            expected[call] = (_THOUGHT, "", _SAMPLES[0])
        # Some take a reply with no marks for one long thought, which is right only where the model always thinks.
        has_switch = replace(self, thinking=True)._render() != replace(self, thinking=False)._render()
        if not (opens_thought or has_switch):
            expected[self._written(content=_ANSWER)] = ("", _ANSWER, [])
        fitting = [
            name
            for name in importlib.import_module("vllm.reasoning").ReasoningParserManager.list_registered()
            if _THOUGHT in answer and all(self._meaning(tool_parser, name, t) == read for t, read in expected.items())
        ]
        return sorted(fitting, key=lambda name: (name == tool_parser, self._likeness(name), name == "qwen3"))[::-1]


def _closing_tags(ending: str, text: str) -> Iterator[str]:
    """Yield the tags that end a plain reply, and that a call needs too."""
    for mark in _MARK.findall(ending):
        if mark.startswith("</") and mark.replace("/", "", 1) in text:
            yield mark


def main() -> None:
    """Read a request from standard input, and print the parsers that fit as JSON."""
    asked = json.load(sys.stdin)
    tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(**asked["tokenizer"])
    tokenizer.chat_template = asked["template"]
    trial = ParserTrial(tokenizer, **asked["trial"])
    tools = [asked["tool_parser"]] if asked["tool_parser"] else trial.tool_parsers()
    found = {"tool_parsers": tools, "reasoning_parsers": trial.reasoning_parsers(tools[0] if tools else None)}
    print(f"\n{json.dumps(found)}")  # vLLM logs to the same stream


if __name__ == "__main__":
    main()
