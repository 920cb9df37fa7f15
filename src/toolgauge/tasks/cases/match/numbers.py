"""The numbers in a text, by their value, however they are written."""

import re
from collections.abc import Iterator
from decimal import Decimal

from toolgauge.tasks.cases.match.characters import is_part_of_a_word, plain_typography

# 1 200 or 1'200, where that is not a part of a date, a time or an id.
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,:/A-Za-z])(?<![A-Za-z]-)[1-9]\d{0,2}(?:[ ']\d{3})+(?!\d|-[^\W\d])")
# Digits with the points and commas between them, which may be one number or a list.
_DIGITS = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,]\d+)*")
_PLAIN_NUMBER = re.compile(r"\d*\.?\d+")  # 12, 1.5 or .5
_COMMA_THOUSANDS = re.compile(r"(?!0)(?:\d{1,3}(?:,\d{3})+|\d\d?(?:,\d\d)+,\d{3})(?:\.\d+)?")  # 1,200.5 or 1,20,000
_DECIMAL_COMMA = re.compile(r"(?!0)\d{1,3}(?:\.\d{3})+(?:,\d+)?|\d+,\d+")  # 1.200,5 or 21,5
_CURRENCY = "[$\u00a2-\u00a5\u20a0-\u20c0]"
_ENDS_IN_A_DASH = re.compile(rf"-(?:[A-Z]{{0,3}}{_CURRENCY} ?|[A-Z]{{3}} ?)?\Z")  # as before the 5 of -5 or -US$5
_ENDS_IN_A_VALUE = re.compile(rf"(?:[%)\u00b0]|\d ?{_CURRENCY})\Z")
_LOOK_BEHIND = 12  # characters before a number, in which its sign is looked for


def _plain_numbers(digits: str, *, opens_a_list: bool) -> list[str]:
    """Where English and another language would read the digits differently, as with 1,200 and 1.200, English counts."""
    if _PLAIN_NUMBER.fullmatch(digits):
        return [digits]
    if _COMMA_THOUSANDS.fullmatch(digits):
        return [digits.replace(",", "")]
    if _DECIMAL_COMMA.fullmatch(digits) and not opens_a_list:
        return [digits.replace(".", "").replace(",", ".")]
    # What is left is a list such as 1,2,3, or a version such as 1.2.3, which holds no number.
    return [item for item in digits.split(",") if _PLAIN_NUMBER.fullmatch(item)]


def _ends_in_a_minus(text: str) -> bool:
    """A dash after a word or a value is no sign. It joins the two, as in T-101 and 5%-10%."""
    dash = _ENDS_IN_A_DASH.search(text)
    if dash is None:
        return False
    before_dash = text[: dash.start()].rstrip("_")
    return not (is_part_of_a_word(before_dash[-1:]) or _ENDS_IN_A_VALUE.search(before_dash))


def numbers_in(text: str) -> Iterator[Decimal]:
    text = plain_typography(text.replace("\N{EM DASH}", ";"))  # that dash is never a sign
    text = _SPACED_THOUSANDS.sub(lambda number: re.sub("[ ']", "", number[0]), text)
    for digits in _DIGITS.finditer(text):
        before = text[max(digits.start() - _LOOK_BEHIND, 0) : digits.start()]
        for position, number in enumerate(_plain_numbers(digits[0], opens_a_list=before.endswith("["))):
            is_negative = position == 0 and _ends_in_a_minus(before)
            yield Decimal(f"-{number}" if is_negative else number)
