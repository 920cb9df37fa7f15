"""Conversations in which the app retells calls and their results as text, so that no id links one request to the next.

Such a request still begins with the text of the one before it, and that is the link.
"""

from collections.abc import Iterator, Sequence

from toolgauge.core.messages import SAYS_ERROR, Message
from toolgauge.io.hashing import digest
from toolgauge.logs.records import CALL_AS_TEXT, Recorded


def text_hash(messages: Sequence[Message], more: str = "") -> str:
    """Of the text alone, since an app may join two messages into one."""
    texts = [*(message["content"] for message in messages), more]
    return digest("\n".join(filter(None, map(str.strip, texts))))


def _before_errors(text: str) -> Iterator[str]:
    """The text up to each of its lines that reports an error."""
    start = 0
    for line in text.splitlines(keepends=True):
        if SAYS_ERROR.match(line):
            yield text[:start]
        start += len(line)


def _latest_request(recorded: Recorded) -> int | None:
    """The position of the message that the record's own reply answers, if that is a user's."""
    position = recorded.first_reply - 1
    return (
        position if 0 <= position < len(recorded.messages) and recorded.messages[position]["role"] == "user" else None
    )


def request_that_failed(recorded: Recorded) -> list[str]:
    """If the record's last message reports an error, the `text_hash` of each request that may have led to it.

    The likeliest comes first. The error may follow that request directly, or after its call as text.
    """
    position = _latest_request(recorded)
    if position is None:
        return []
    earlier = recorded.messages[:position]
    before_errors = list(_before_errors(recorded.messages[position]["content"]))
    if not before_errors:
        return []
    hashes = [text_hash(earlier, before_errors[-1]), text_hash(earlier, before_errors[0])]
    if recorded.doubts.get(position - 1) == CALL_AS_TEXT:
        hashes.append(text_hash(earlier[:-1]))
    return hashes


def opening_hash(recorded: Recorded) -> str:
    """Of the first message, without any error that the app has added to it."""
    text = recorded.messages[0]["content"] if recorded.messages else ""
    return text_hash((), next(filter(None, _before_errors(text)), text))
