"""Put a streamed reply together, as the body that the server would have sent whole.

Servers cut calls into deltas in many ways. Where the deltas could mean two things, the stream is the server's fault.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from toolgauge.conversation.reply import ENDED, decode_body
from toolgauge.core.records import Json
from toolgauge.io import strictjson

_TEXTS = ("content", "reasoning", "reasoning_content", "thinking", "refusal", "name", "arguments")
_UNCLEAR = "the stream's deltas do not show what calls were made; rollout.stream=false asks for whole replies"


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        old = whole.get(name)
        if name in _TEXTS and isinstance(value, str) and isinstance(old, str):
            whole[name] = old if name == "name" and value == old else old + value  # some repeat the name
        elif isinstance(value, dict) and isinstance(old, dict):
            _merge(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            old += value
        elif value or not old:
            whole[name] = value if value is not None or name not in whole else old


def _decoded(text: str) -> object:
    """Arguments as a value, even if they are encoded twice, or else as the text that they are."""
    value: object = text
    with suppress(ValueError):
        while isinstance(value, str):
            value = strictjson.loads(value)
    return value


def _is_object(text: str) -> bool:
    return isinstance(_decoded(text), dict)


@dataclass
class _Call:
    index: str
    fields: Json = field(default_factory=lambda: {"function": {}})  # all but the text of its arguments
    pieces: list[str] = field(default_factory=list)
    is_always_named: bool = True  # on every delta so far
    is_closed: bool = False  # by a delta that sums it up, after which more of it could only be another call

    @property
    def id(self) -> object:
        return self.fields.get("id")

    @property
    def name(self) -> object:
        return self.fields["function"].get("name")

    @property
    def is_whole(self) -> bool:
        """Some servers open every call with `{}`, so that alone does not end one."""
        if not self.pieces:
            return bool(self.fields["function"].get("arguments"))
        return self.pieces != ["{}"] and self.pieces[-1].rstrip().endswith(("}", '}"')) and _is_object(self.text or "")

    @property
    def text(self) -> str | None:
        """The arguments as the model wrote them, sound or not. None if the server has given two accounts of them."""
        pieces = self.pieces
        if len(pieces) < 2 or _is_object("".join(pieces)):
            return "".join(pieces)
        *earlier, last = pieces[1:] if pieces[0] == "{}" else pieces
        before = "".join(earlier)
        if before and _decoded(last) == _decoded(before):  # the whole call again
            return before
        if _is_object(before + last) or not (self.is_closed or _is_object(last)):
            return before + last
        if all(later.startswith(piece) for piece, later in pairwise([*earlier, last])):  # each holds all so far
            return last if len(set(earlier)) > 1 else None
        return None if self.is_closed or _is_object(before) else before + last

    def as_entry(self) -> Json:
        return self.fields | {"function": self.fields["function"] | ({"arguments": self.text} if self.pieces else {})}


def _may_be_one(first: _Call, second: _Call) -> bool:
    """Whether two calls in a row could as well be the parts of one, or one call and its repetition."""
    if first.name != second.name:
        return False
    is_marked = first.id != second.id if first.id or second.id else first.index != second.index
    if second.pieces and not second.pieces[0].lstrip().startswith(("{", '"{')):
        return not first.is_whole
    is_same = bool(first.text) and _decoded(first.text or "") == _decoded(second.text or "")
    return not is_marked and (is_same or not first.is_whole)


class _Calls:
    def __init__(self, offered: Sequence[str]) -> None:
        self._offered = offered
        self._calls: list[_Call] = []
        self._by_index: dict[str, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._is_unclear = False

    def _continued(self, index: str, id_: object, piece: str) -> _Call | None:
        """The call that a delta without a name belongs to."""
        known = self._by_index.get(index)
        if id_ and not (known and known.id == id_):  # a new id opens a call, unless every delta has its own
            return self._by_id.get(str(id_)) or (known if piece else None)
        if known or not self._calls:
            return known
        # Some servers count the deltas in `index`. That is clear only while one call is open.
        *earlier, last = self._calls
        self._is_unclear |= bool(earlier) and not (earlier[-1].is_whole or earlier[-1].pieces == ["{}"])
        return None if piece.lstrip().startswith("{") and last.is_whole else last

    def _named_again(self, index: str, id_: object, name: object, piece: str) -> _Call | None:
        """The call that a delta with a name belongs to. Some servers give every call the same index, or none."""
        known = self._by_index.get(index)
        if known is None and not id_ and self._calls and self._calls[-1].id and self._calls[-1].name == name:
            known = self._calls[-1]  # this server gives each call an id
        if known is None or not known.name:
            return known
        if id_ and known.id and id_ != known.id:
            return self._by_id.get(str(id_))
        if name != known.name:  # another call, or else the rest of the name
            if known.pieces or known.is_whole:
                return None
            is_the_rest = any(each.startswith(f"{known.name}{name}") for each in self._offered)
            self._is_unclear |= is_the_rest == (known.name in self._offered and name in self._offered)
            return known if is_the_rest else None
        may_open = not known.id and piece.lstrip().startswith(("{", '"'))
        return None if may_open and (known.is_whole or known.pieces == ["{}"]) else known

    def add(self, part: Json) -> None:
        index, id_ = str(part.pop("index", None)), part.get("id")
        function = part["function"] if isinstance(part.get("function"), dict) else {}
        piece = function.pop("arguments") if isinstance(function.get("arguments"), str) else ""
        name = function.get("name")
        call = self._named_again(index, id_, name, piece) if name else self._continued(index, id_, piece)
        if call and function.get("arguments") and call.is_whole and not id_:  # arguments as an object come whole
            call = None
        if call is None:
            self._calls.append(call := _Call(index))
            self._by_index[index] = self._by_id[str(id_)] = call
        self._is_unclear |= call.is_closed and bool(piece.strip())
        call.is_closed |= bool(name and call.pieces) and (call.is_whole or not call.is_always_named)
        call.is_always_named &= bool(name) or not piece
        _merge(call.fields, part | {"function": function, "id": call.id or id_})
        call.pieces += filter(None, [piece])

    def entries(self) -> list[Json] | None:
        calls = [call for call in self._calls if call.name or call.pieces or call.id]
        is_damaged = any(not call.name or call.text is None for call in calls)
        if self._is_unclear or is_damaged or any(_may_be_one(*pair) for pair in pairwise(calls)):
            return None
        return [call.as_entry() for call in calls]


class Stream:
    """Takes the lines of an event stream. `offered` names the tools of its request."""

    def __init__(self, offered: Sequence[str] = ()) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        self._choice: Json = {}
        self._calls = _Calls(offered)
        self._usage: Any = None
        self._error: Json | None = None
        self._done = self.has_output = False

    def add_event(self, field: bytes, data: bytes) -> None:
        if field not in (b"data", b"error"):
            return
        event = decode_body(data)
        if data == b"[DONE]":
            self._done = True
        elif not isinstance(event, dict):
            self._error = self._error or {"error": {"message": "an event of the stream is not JSON"}}
        elif field == b"error" or event.get("error") or event.get("object") == "error":
            self._error = self._error or {"error": event.get("error") or event}
        else:
            self._usage = event.get("usage") or self._usage
            match event.get("choices"):
                case [dict(choice), *_]:
                    self._add_choice(choice)

    def _add_choice(self, choice: Json) -> None:
        delta = choice.pop("delta", None)
        if str(self._choice.get("finish_reason") or "stop").lower() not in ENDED:
            choice.pop("finish_reason", None)  # a proxy's closing `stop` does not undo a cut
        _merge(self._choice, choice)
        if not isinstance(delta, dict):
            return
        calls = delta.pop("tool_calls", None)
        self.has_output |= bool(calls) or any(delta.get(name) for name in (*_TEXTS, "function_call"))
        _merge(self._message, delta)
        for part in filter(None, calls if isinstance(calls, list) else [calls]):
            if isinstance(part, dict):
                self._calls.add(part)
            else:
                self._error = self._error or {"error": {"message": _UNCLEAR}}

    def body(self) -> Json:
        """An error, if the stream had one, broke off or is unclear."""
        if self._error:
            return self._error
        if not (self._choice.get("finish_reason") or self._choice.get("error")):
            how = "ended without a finish_reason" if self._done else "broke off"
            return {"error": {"message": f"the stream {how}"}}
        calls = self._calls.entries()
        if calls is None and str(self._choice.get("finish_reason")).lower() in ENDED:  # a cut reply runs no call anyway
            return {"error": {"message": _UNCLEAR}}
        message = self._message | ({"tool_calls": calls} if calls else {})
        return {"choices": [self._choice | {"message": message}], "usage": self._usage}
