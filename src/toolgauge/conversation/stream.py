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

_TEXT_FIELDS = ("content", "reasoning", "reasoning_content", "thinking", "refusal", "name", "arguments")
_UNCLEAR = "the stream's deltas do not show what calls were made; rollout.stream=false asks for whole replies"


def _merge(merged: Json, delta: Json) -> None:
    """Add a delta to what has arrived so far: texts and lists grow, objects are merged, and other values replaced."""
    for name, value in delta.items():
        old = merged.get(name)
        if name in _TEXT_FIELDS and isinstance(value, str) and isinstance(old, str):
            repeats_name = name == "name" and value == old  # as some servers do in every delta
            if not repeats_name:
                merged[name] = old + value
        elif isinstance(value, dict) and isinstance(old, dict):
            _merge(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            old += value
        elif value is None:
            merged.setdefault(name, None)
        elif value or not old:  # an empty value never replaces a real one
            merged[name] = value


def _decoded(text: str) -> object:
    """Return arguments as a value, even if they are encoded twice, or else as the text that they are."""
    value: object = text
    with suppress(ValueError):
        while isinstance(value, str):
            value = strictjson.loads(value)
    return value


def _is_object(text: str) -> bool:
    return isinstance(_decoded(text), dict)


@dataclass
class _StreamedCall:
    """What has arrived of one call."""

    index: str
    fields: Json = field(default_factory=lambda: {"function": {}})  # all but the text of its arguments
    pieces: list[str] = field(default_factory=list)  # of the text of its arguments, one for each delta
    is_always_named: bool = True  # whether every delta with a piece has had the tool's name too
    is_closed: bool = False  # by a delta that sums it up, after which more of it could only be another call

    @property
    def id(self) -> object:
        return self.fields.get("id")

    @property
    def name(self) -> object:
        return self.fields["function"].get("name")

    @property
    def has_only_empty_braces(self) -> bool:
        """Whether its arguments so far are `{}`. Some servers open every call so, and more may follow."""
        return self.pieces == ["{}"]

    @property
    def is_whole(self) -> bool:
        """Whether its arguments have surely all arrived."""
        if not self.pieces:
            return bool(self.fields["function"].get("arguments"))
        if self.has_only_empty_braces:
            return False
        return self.pieces[-1].rstrip().endswith(("}", '}"')) and _is_object(self.text or "")

    @property
    def may_be_whole(self) -> bool:
        """Whether it is whole, or could be a whole call that has no arguments."""
        return self.is_whole or self.has_only_empty_braces

    @property
    def text(self) -> str | None:
        """The arguments as the model wrote them, sound or not. None if the server has given two versions of them."""
        pieces = self.pieces
        joined = "".join(pieces)
        if len(pieces) < 2 or _is_object(joined):
            return joined
        if pieces[0] == "{}":
            pieces = pieces[1:]
        *earlier, last = pieces
        before = "".join(earlier)
        if before and _decoded(last) == _decoded(before):  # the last delta repeats the whole call
            return before
        last_may_sum_up = self.is_closed or _is_object(last)
        if _is_object(before + last) or not last_may_sum_up:
            return before + last
        is_cumulative = all(later.startswith(piece) for piece, later in pairwise(pieces))  # each holds all so far
        if is_cumulative:
            return last if len(set(earlier)) > 1 else None
        if self.is_closed or _is_object(before):
            return None
        return before + last

    def as_entry(self) -> Json:
        """Return the call as it would stand in the `tool_calls` of a whole reply."""
        function = dict(self.fields["function"])
        if self.pieces:
            function["arguments"] = self.text
        return self.fields | {"function": function}


def _may_be_one(first: _StreamedCall, second: _StreamedCall) -> bool:
    """Whether two calls in a row could as well be the parts of one, or one call and its repetition."""
    if first.name != second.name:
        return False
    starts_in_the_middle = second.pieces and not second.pieces[0].lstrip().startswith(("{", '"{'))
    if starts_in_the_middle:
        return not first.is_whole
    has_ids = first.id or second.id
    are_told_apart = first.id != second.id if has_ids else first.index != second.index
    if are_told_apart:
        return False
    is_repetition = bool(first.text) and _decoded(first.text or "") == _decoded(second.text or "")
    return is_repetition or not first.is_whole


class _CallAssembler:
    """Sorts the deltas of a stream into calls, and notes when that cannot be done with certainty."""

    def __init__(self, offered: Sequence[str]) -> None:
        self._offered = offered
        self._calls: list[_StreamedCall] = []
        self._by_index: dict[str, _StreamedCall] = {}
        self._by_id: dict[str, _StreamedCall] = {}
        self._is_unclear = False

    def _call_for_unnamed(self, index: str, call_id: object, piece: str) -> _StreamedCall | None:
        """Return the call that a delta without a name belongs to, or None if it opens a new one."""
        at_index = self._by_index.get(index)
        if call_id and not (at_index and at_index.id == call_id):
            if with_same_id := self._by_id.get(str(call_id)):
                return with_same_id
            # A new id opens a call, unless this is a server that gives every delta its own.
            return at_index if piece else None
        if at_index or not self._calls:
            return at_index
        # Some servers count the deltas in `index`. That is clear only while one call is open.
        *earlier, last = self._calls
        if earlier and not earlier[-1].may_be_whole:
            self._is_unclear = True
        if piece.lstrip().startswith("{") and last.is_whole:
            return None
        return last

    def _call_for_named(self, index: str, call_id: object, name: object, piece: str) -> _StreamedCall | None:
        """Return the call that a delta with a name belongs to, or None if it opens a new one.

        The index alone does not tell, since some servers give every call the same one, or none.
        """
        call = self._by_index.get(index)
        if call is None and not call_id and self._calls:
            last = self._calls[-1]
            if last.id and last.name == name:  # this server gives each new call an id, and the delta has none
                call = last
        if call is None or not call.name:
            return call
        if call_id and call.id and call_id != call.id:
            return self._by_id.get(str(call_id))
        if name != call.name:
            return self._call_whose_name_goes_on(call, name)
        may_open_a_call = not call.id and piece.lstrip().startswith(("{", '"'))
        if may_open_a_call and call.may_be_whole:
            return None
        return call

    def _call_whose_name_goes_on(self, call: _StreamedCall, name: object) -> _StreamedCall | None:
        """Return `call` if `name` is more of its name, or None if `name` opens another call."""
        if call.pieces or call.is_whole:
            return None
        may_be_one_name = any(tool.startswith(f"{call.name}{name}") for tool in self._offered)
        may_be_two_names = call.name in self._offered and name in self._offered
        if may_be_one_name == may_be_two_names:  # both readings fit, or neither does
            self._is_unclear = True
        return call if may_be_one_name else None

    def _open_call(self, index: str, call_id: object) -> _StreamedCall:
        call = _StreamedCall(index)
        self._calls.append(call)
        self._by_index[index] = call
        self._by_id[str(call_id)] = call
        return call

    def add(self, delta: Json) -> None:
        """Add one entry of a delta's `tool_calls` to the call that it belongs to."""
        index = str(delta.pop("index", None))
        call_id = delta.get("id")
        function = delta["function"] if isinstance(delta.get("function"), dict) else {}
        piece = function.pop("arguments") if isinstance(function.get("arguments"), str) else ""
        name = function.get("name")

        if name:
            call = self._call_for_named(index, call_id, name, piece)
        else:
            call = self._call_for_unnamed(index, call_id, piece)
        # Arguments that are an object come whole, so a second object belongs to another call.
        has_object_arguments = function.get("arguments")
        if call is None or (has_object_arguments and call.is_whole and not call_id):
            call = self._open_call(index, call_id)

        if call.is_closed and piece.strip():
            self._is_unclear = True
        is_named_again = name and call.pieces
        if is_named_again and (call.is_whole or not call.is_always_named):
            call.is_closed = True
        if piece and not name:
            call.is_always_named = False
        _merge(call.fields, delta | {"function": function, "id": call.id or call_id})
        if piece:
            call.pieces.append(piece)

    def entries(self) -> list[Json] | None:
        """Return the `tool_calls` of the whole reply, or None if the deltas do not show what they are."""
        calls = [call for call in self._calls if call.name or call.pieces or call.id]
        is_damaged = any(not call.name or call.text is None for call in calls)
        if self._is_unclear or is_damaged:
            return None
        if any(_may_be_one(first, second) for first, second in pairwise(calls)):
            return None
        return [call.as_entry() for call in calls]


def _error_body(message: str) -> Json:
    return {"error": {"message": message}}


class Stream:
    """Collects the events of a streamed reply. `offered` names the tools of its request."""

    def __init__(self, offered: Sequence[str] = ()) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        self._choice: Json = {}
        self._calls = _CallAssembler(offered)
        self._usage: Any = None
        self._error: Json | None = None
        self._done = False
        self.has_output = False  # whether any text, reasoning or call has arrived

    def add_event(self, field: bytes, data: bytes) -> None:
        """Take one line of the stream. Only `data` and `error` lines count."""
        if field not in (b"data", b"error"):
            return
        event = decode_body(data)
        if data == b"[DONE]":
            self._done = True
        elif not isinstance(event, dict):
            self._keep_first_error(_error_body("an event of the stream is not JSON"))
        elif field == b"error" or event.get("error") or event.get("object") == "error":
            self._keep_first_error({"error": event.get("error") or event})
        else:
            self._usage = event.get("usage") or self._usage
            match event.get("choices"):
                case [dict(choice), *_]:
                    self._add_choice(choice)

    def _keep_first_error(self, error: Json) -> None:
        if self._error is None:
            self._error = error

    def _add_choice(self, choice: Json) -> None:
        delta = choice.pop("delta", None)
        reason_so_far = self._choice.get("finish_reason")
        if reason_so_far and str(reason_so_far).lower() not in ENDED:
            choice.pop("finish_reason", None)  # a proxy's closing `stop` does not undo a cut
        _merge(self._choice, choice)
        if not isinstance(delta, dict):
            return

        call_deltas = delta.pop("tool_calls", None)
        if call_deltas or any(delta.get(name) for name in (*_TEXT_FIELDS, "function_call")):
            self.has_output = True
        _merge(self._message, delta)
        if not isinstance(call_deltas, list):
            call_deltas = [call_deltas]
        for call_delta in filter(None, call_deltas):
            if isinstance(call_delta, dict):
                self._calls.add(call_delta)
            else:
                self._keep_first_error(_error_body(_UNCLEAR))

    def body(self) -> Json:
        """Return the body of the whole reply, or of an error if the stream had one, broke off or is unclear."""
        if self._error:
            return self._error
        finish_reason = self._choice.get("finish_reason")
        if not (finish_reason or self._choice.get("error")):
            how = "ended without a finish_reason" if self._done else "broke off"
            return _error_body(f"the stream {how}")
        calls = self._calls.entries()
        # In a reply that was cut off, unclear calls do no harm, since none of its calls is run.
        if calls is None and str(finish_reason).lower() in ENDED:
            return _error_body(_UNCLEAR)
        message = dict(self._message)
        if calls:
            message["tool_calls"] = calls
        return {"choices": [self._choice | {"message": message}], "usage": self._usage}
