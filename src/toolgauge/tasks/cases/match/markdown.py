"""A reply as a reader sees it, without Markdown's marks."""

import re

_ESCAPE = re.compile(r"\\(?=[_*#.\[\]!-])")
_MARKS = re.compile(
    r"""
    \*{2,} | ~~ | `                      # bold, struck out, and code
    | (?<!\d)\* | \*(?!\d)               # italics, and not the times sign of 2*3
    | (?<!\w)_++ | (?<!_)_++(?!\w)       # the underscores of _Mei_, and not that of a_name
    | ^[ ]{0,3}(?:>[ ]?)++               # a quotation
    """,
    re.VERBOSE | re.MULTILINE,
)
_LIST_NUMBER = re.compile(r"^[ *#]{0,8}(\d{1,3})[.)]\** +(?=\S)", re.MULTILINE)
_LINK = re.compile(r"\[([^\[\]]*+)\]\(([^()\s]*+)\)")


def _without_list_numbers(text: str) -> str:
    """Remove the numbers of a numbered list's items.

    A list must have the items 1 and 2, so a reply that merely opens with a number and a full stop keeps that number.
    """
    is_a_list = {"1", "2"} <= set(_LIST_NUMBER.findall(text))
    return _LIST_NUMBER.sub("", text) if is_a_list else text


def without_marks(text: str) -> str:
    """Remove Markdown's marks from a text.

    A link's words stay in their sentence, and its address moves to the end.
    """
    text = _ESCAPE.sub("", text)
    text = _without_list_numbers(text)
    addresses = [address for _, address in _LINK.findall(text)]
    text = _LINK.sub(r"\1", text)
    text = _MARKS.sub("", text)
    return " ".join([text, *addresses])
