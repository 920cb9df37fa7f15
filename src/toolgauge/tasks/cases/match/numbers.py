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
_WHOLE_AMOUNT = re.compile(rf"({_CURRENCY}(?:\d{{1,3}}(?:,\d{{3}})++|\d++))(?:\.00)?(?![.,]?\d)")
_ENDS_IN_A_DASH = re.compile(rf"-(?:[A-Z]{{0,3}}{_CURRENCY} ?|[A-Z]{{3}} ?)?\Z")  # as before the 5 of -5 or -US$5
_ENDS_IN_A_VALUE = re.compile(rf"(?:[%)\u00b0]|\d ?{_CURRENCY})\Z")
# LaTeX groups digits as 1{,}200 or 1\,200, escapes $ and %, and wraps a value as \boxed{5} or \text{5}.
_LATEX_SEPARATOR = re.compile(r"(?<=\d)\{([.,])\}(?=\d)")
_LATEX_SPACE = re.compile(r"\\[,;: ]|(?<=\d)~(?=\d)")
_LATEX_NOISE = re.compile(r"\\!|\\(?=[$%])|\\(?:boxed|text(?:bf|rm)?|math(?:bf|rm))\{")
_OTHER_SEPARATORS = str.maketrans({"\N{ARABIC DECIMAL SEPARATOR}": ".", "\N{ARABIC THOUSANDS SEPARATOR}": ","})
_EXPONENT = re.compile(
    r"[eE](?P<after_e>[+-]?\d{1,3})(?![\w-])"  # 1.2e3
    r"| ?(?:\\times|\\cdot|[x\u00d7]) ?10\^\{?(?P<after_ten>[+-]?\d{1,3})"  # 1.2 x 10^3
)
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE = re.compile(rf" ({'|'.join(_SCALES)})\b", re.IGNORECASE)
_LOOK_BEHIND = 12  # characters before a number, in which its sign is looked for


def _plain_numbers(digits: str, *, opens_a_list: bool) -> list[str]:
    """Return the numbers in a run of digits, points and commas, in plain notation.

    Where English and another language would read the digits differently, as with 1,200 and 1.200, English counts.
    """
    if _PLAIN_NUMBER.fullmatch(digits):
        return [digits]
    if _COMMA_THOUSANDS.fullmatch(digits):
        return [digits.replace(",", "")]
    if _DECIMAL_COMMA.fullmatch(digits) and not opens_a_list:
        return [digits.replace(".", "").replace(",", ".")]
    # What is left is a list such as 1,2,3, or a version such as 1.2.3, which holds no number.
    return [item for item in digits.split(",") if _PLAIN_NUMBER.fullmatch(item)]


def _ends_in_a_minus(text: str) -> bool:
    """Whether the text before a number ends in a minus sign.

    A dash after a word or a value is no sign. It joins the two, as in T-101 and 5%-10%.
    """
    dash = _ENDS_IN_A_DASH.search(text)
    if dash is None:
        return False
    before_dash = text[: dash.start()].rstrip("_")
    return not (is_part_of_a_word(before_dash[-1:]) or _ENDS_IN_A_VALUE.search(before_dash))


def _in_plain_notation(text: str) -> str:
    """Remove typography, LaTeX and the spaces between thousands from the numbers in a text."""
    text = text.replace("\N{EM DASH}", ";")  # that dash is never a sign
    text = text.translate(_OTHER_SEPARATORS)
    text = plain_typography(text)
    text = _LATEX_SEPARATOR.sub(r"\1", text)
    text = _LATEX_SPACE.sub(" ", text)
    text = _LATEX_NOISE.sub("", text)
    return _SPACED_THOUSANDS.sub(lambda number: re.sub("[ ']", "", number[0]), text)


def with_plain_amounts(text: str) -> str:
    """Rewrite each whole amount of money in its shortest form, such as `$1,200.00` as `$1200`.

    An amount in a phrase is then found in each of its usual forms.
    """
    return _WHOLE_AMOUNT.sub(lambda amount: amount[1].replace(",", ""), text)


def numbers_in(text: str) -> Iterator[Decimal]:
    """Yield the value of each number in the text.

    `1.2 million` gives both 1.2 and 1200000, since a tool may have counted in millions. `1.2e3` gives only 1200.
    """
    text = _in_plain_notation(text)
    exponent_end = 0
    for digits in _DIGITS.finditer(text):
        if digits.start() < exponent_end:
            continue
        before = text[max(digits.start() - _LOOK_BEHIND, 0) : digits.start()]
        numbers = [Decimal(number) for number in _plain_numbers(digits[0], opens_a_list=before.endswith("["))]
        if not numbers:
            continue
        if _ends_in_a_minus(before):
            numbers[0] = numbers[0].copy_negate()
        exponent = _EXPONENT.match(text, digits.end())
        is_inside_a_word = is_part_of_a_word(before[-1:])
        if exponent and not is_inside_a_word:
            power = exponent["after_e"] or exponent["after_ten"]
            numbers[-1] = Decimal(f"{numbers[-1]:f}e{power}")
            exponent_end = exponent.end()
        elif scale := _SCALE.match(text, digits.end()):
            scale_word = scale[1].lower()
            numbers.append(Decimal(f"{numbers[-1]:f}e{_SCALES[scale_word]}"))
        yield from numbers
