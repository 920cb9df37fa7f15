"""Find the answer in a reply: strictly for success, and however it is wrapped for partial credit."""

import re
from decimal import Decimal
from typing import Any

from toolgauge.core.records import Json, Turn
from toolgauge.io import strictjson

UNREADABLE = object()
FORM_OPENS = "\n\nWhen you have what you need,"
_VALUE = r"""-?\d{1,400}(?:\.\d{1,40})?(?:[eE][+-]?\d{1,4})?|"[^"\n]{0,80}\""""
_ANSWER_FIELD = re.compile(rf"""["']answer["']\s*+:\s*+({_VALUE})""")
_NUMBER = re.compile(r"(?<![\w.])(-?)\$?(\d{1,3}(?:,\d{3}){1,9}|\d{1,40})(\.\d{1,40})?(?!\d)")
_MENTIONS = ("", "and")  # what stands between the tags in "I will use <result> and </result>"


def ask_for(fields: str, meaning: str) -> str:
    """The end of a user's message.

    Small models overlook a form that only the system prompt gives. They copy any value in it, so it has placeholders.
    Unless the order is spelt out, they put the answer before the working, or start on the working and never call.
    """
    return (
        f"{FORM_OPENS} explain your steps briefly. Then end your reply with your answer between result tags, "
        "once, like this:\n"
        f"<result>{{{fields}}}</result>\n{meaning}"
    )


def parse(text: str) -> Any:
    try:
        return strictjson.loads(text)
    except ValueError:
        return UNREADABLE


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def result_tags(text: str) -> list[str]:
    """What each complete <result> tag holds. A tag that the prose only mentions does not count."""
    parts = (part.partition("</result>") for part in text.split("<result>")[1:])
    return [body.strip() for body, closed, _ in parts if closed and body.strip(" \n`.\u2026") not in _MENTIONS]


def read_result(turn: Turn) -> tuple[Json | None, str]:
    """The JSON object in the answer's one <result> tag, or None and the reason."""
    if not turn.answer.strip():
        return None, "the reply is empty"
    tags = result_tags(turn.answer)
    if len(tags) != 1:
        return None, f"the reply has {len(tags) or 'no'} complete <result> tag{'s' if tags else ''}, and needs one"
    result = strictjson.load_object(tags[0])
    return result, "" if result is not None else "the <result> tag does not hold one valid JSON object"


def marked_answers(text: str) -> list[object]:
    """The different answers that a reply puts in a tag or an "answer" field. Two are enough to know of."""
    bare = (body for body in result_tags(text) if not _ANSWER_FIELD.search(body))
    found: dict[object, object] = {}
    for written in dict.fromkeys([*_ANSWER_FIELD.findall(text), *bare]):
        value = parse(written)
        value = written if value is UNREADABLE else value.get("answer", written) if isinstance(value, dict) else value
        found |= {item if is_number(item) else repr(item): item for item in (value if type(value) is list else [value])}
        if len(found) > 1:
            break
    return list(found.values())


def stated_answer(text: str) -> str | None:
    """The words that hold the reply's one answer: what it marked as such, or else all of it."""
    marked = marked_answers(text)
    return text if not marked else str(marked[0]) if len(marked) == 1 else None


def numbers_in(text: str) -> list[Decimal]:
    return [Decimal("".join(parts).replace(",", "")) for parts in _NUMBER.findall(text)]


def last_number(text: str | None) -> Decimal | None:
    """Only one number of a text can count, so that listing many gains nothing."""
    numbers = numbers_in(text or "")
    return numbers[-1] if numbers else None
