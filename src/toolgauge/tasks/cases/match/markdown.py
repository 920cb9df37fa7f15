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
_LINK = re.compile(r"\[([^\[\]]*+)\]\(([^()\s]*+)\)")


def without_marks(text: str) -> str:
    """A link's words stay in their sentence, and its address moves to the end."""
    text = _ESCAPE.sub("", text)
    addresses = [address for _, address in _LINK.findall(text)]
    return " ".join([_MARKS.sub("", _LINK.sub(r"\1", text)), *addresses])
