"""Find the answer in a reply: strictly for success, and however it is wrapped for partial credit."""

import re
from decimal import Decimal
from typing import Any

from toolgauge.core.records import Json, Turn
from toolgauge.io import strictjson

UNREADABLE = object()  # what `parse` returns for text that is not JSON, since null is a value
FORM_OPENS = "\n\nWhen you have what you need,"  # how the instructions of `ask_for` begin
_VALUE = r"""-?\d{1,400}(?:\.\d{1,40})?(?:[eE][+-]?\d{1,4})?|"[^"\n]{0,80}\""""
_ANSWER_FIELD = re.compile(rf"""["']answer["']\s*+:\s*+({_VALUE})""")
_NUMBER = re.compile(r"(?<![\w.])(-?)\$?(\d{1,3}(?:,\d{3}){1,9}|\d{1,40})(\.\d{1,40})?(?!\d)")
_MENTIONS = ("", "and")  # what stands between the tags in "I will use <result> and </result>"


def ask_for(fields: str, meaning: str) -> str:
    """Return the end of a user's message, which asks for a JSON object with `fields` in a <result> tag.

    Small models overlook a format that only the system prompt gives. They copy any value in it, so it has
    placeholders, which `meaning` explains. Unless the order is spelt out, they put the answer before the working, or
    start on the working and never call.
    """
    return (
        f"{FORM_OPENS} explain your steps briefly. Then end your reply with your answer between result tags, "
        "once, like this:\n"
        f"<result>{{{fields}}}</result>\n{meaning}"
    )


def parse(text: str) -> Any:
    """Return the JSON value in `text`, or UNREADABLE if it is not strict JSON."""
    try:
        return strictjson.loads(text)
    except ValueError:
        return UNREADABLE


def is_number(value: object) -> bool:
    """Whether the value is an int or a float. A boolean is not a number."""
    return type(value) in (int, float)


def result_tags(text: str) -> list[str]:
    """Return what each complete <result> tag holds. A tag that the prose only mentions does not count."""
    bodies = []
    for after_opening_tag in text.split("<result>")[1:]:
        body, closing_tag, _ = after_opening_tag.partition("</result>")
        is_only_a_mention = body.strip(" \n`.\u2026") in _MENTIONS
        if closing_tag and not is_only_a_mention:
            bodies.append(body.strip())
    return bodies


def read_result(turn: Turn) -> tuple[Json | None, str]:
    """Return the JSON object in the answer's one <result> tag and "", or else None and the reason."""
    if not turn.answer.strip():
        return None, "the reply is empty"
    tags = result_tags(turn.answer)
    if not tags:
        return None, "the reply has no complete <result> tag, and needs one"
    if len(tags) > 1:
        return None, f"the reply has {len(tags)} complete <result> tags, and needs one"
    result = strictjson.load_object(tags[0])
    if result is None:
        return None, "the <result> tag does not hold one valid JSON object"
    return result, ""


def _answers_in(written: str) -> list[object]:
    """Return the answers that a tag or an "answer" field holds. Each item of a list counts as one."""
    value = parse(written)
    if value is UNREADABLE:
        return [written]
    if isinstance(value, dict):
        value = value.get("answer", written)
    return value if isinstance(value, list) else [value]


def marked_answers(text: str) -> list[object]:
    """Return the different answers that a reply puts in a tag or an "answer" field.

    The search stops once it has more than one, since no caller needs to know how many more there are.
    """
    in_fields = _ANSWER_FIELD.findall(text)
    in_bare_tags = [body for body in result_tags(text) if not _ANSWER_FIELD.search(body)]
    distinct: dict[object, object] = {}
    for written in dict.fromkeys([*in_fields, *in_bare_tags]):
        for answer in _answers_in(written):
            identity = answer if is_number(answer) else repr(answer)  # 1 and 1.0 are one answer, and true is another
            distinct[identity] = answer
        if len(distinct) > 1:
            break
    return list(distinct.values())


def stated_answer(text: str) -> str | None:
    """Return the words that hold the reply's one answer: what it marked as such, or else all of it.

    Returns None if the reply marks several different answers.
    """
    marked = marked_answers(text)
    if not marked:
        return text
    if len(marked) > 1:
        return None
    return str(marked[0])


def numbers_in(text: str) -> list[Decimal]:
    """Return every number in the text, in order. `$1,200.50` is read as 1200.50."""
    return [Decimal("".join(parts).replace(",", "")) for parts in _NUMBER.findall(text)]


def last_number(text: str | None) -> Decimal | None:
    """Return the last number in the text, or None if it has none.

    Only one number of a text can count, so that listing many gains nothing.
    """
    numbers = numbers_in(text or "")
    return numbers[-1] if numbers else None
