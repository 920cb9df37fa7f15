"""Link the requests of a *retold* conversation, in which the app writes calls and their results out as text.

No call id links one such request to the next. But each begins with the text of the one before it, and that is the link.
"""

from collections.abc import Iterator, Sequence

from toolgauge.core.messages import SAYS_ERROR, Message
from toolgauge.io.hashing import digest
from toolgauge.logs.records import CALL_AS_TEXT, Recorded


def text_hash(messages: Sequence[Message], more_text: str = "") -> str:
    """Hash the text of the messages, followed by `more_text`.

    Their roles and their number do not count, since an app may join two messages into one.
    """
    texts = [message["content"].strip() for message in messages]
    texts.append(more_text.strip())
    return digest("\n".join(text for text in texts if text))


def _texts_before_errors(text: str) -> Iterator[str]:
    """For each line that reports an error, yield all the text before that line."""
    line_start = 0
    for line in text.splitlines(keepends=True):
        if SAYS_ERROR.match(line):
            yield text[:line_start]
        line_start += len(line)


def _last_user_position(recorded: Recorded) -> int | None:
    """Return the position of the message that the record's response answers, or None unless it is a user's."""
    position = recorded.first_reply - 1
    if 0 <= position < len(recorded.messages) and recorded.messages[position]["role"] == "user":
        return position
    return None


def requests_that_may_have_failed(recorded: Recorded) -> list[str]:
    """If the record's last message reports an error, return the `text_hash` of each request that may have led to it.

    The likeliest comes first. The error may follow that request directly, or after its call as text.
    """
    position = _last_user_position(recorded)
    if position is None:
        return []
    before_errors = list(_texts_before_errors(recorded.messages[position]["content"]))
    if not before_errors:
        return []
    earlier_messages = recorded.messages[:position]
    hashes = [text_hash(earlier_messages, before_errors[-1]), text_hash(earlier_messages, before_errors[0])]
    if recorded.skip_reasons.get(position - 1) == CALL_AS_TEXT:
        hashes.append(text_hash(earlier_messages[:-1]))
    return hashes


def opening_hash(recorded: Recorded) -> str:
    """Hash the conversation's first message, without any error that the app has added to it."""
    text = recorded.messages[0]["content"] if recorded.messages else ""
    for before_error in _texts_before_errors(text):
        if before_error:
            return text_hash((), before_error)
    return text_hash((), text)
