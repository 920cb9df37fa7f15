"""One HTML page that needs no network, and shows what each of its terms means."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

import jinja2

from toolgauge.core.metric import percent
from toolgauge.io.console import printable
from toolgauge.io.files import write_bytes
from toolgauge.report.render import ASSETS
from toolgauge.report.render.tables import TOO_FEW, Table, address, has_too_few

_STEPS = {
    "routing": "The tool that the request needed was not on offer.",
    "decision": "It called when it should not have, did not call when it should have, or chose the wrong tool.",
    "call": "The call could not be parsed, named no tool on offer, or broke its schema.",
    "arguments": "The call was valid, but its arguments were not those that the request needed.",
    "truncated": "The reply reached the token limit, or the conversation filled the context.",
    "format": "The reply was empty, or was not in the form that was asked for.",
    "evidence": "A tool returned what was needed, and the answer did not use it.",
    "answer": "Every earlier step was right, and the answer was wrong.",
}
_MODE = (
    "How tools are offered: not at all (none), through the API with a free choice (auto), "
    "through the API with a call forced (required), or described in the system prompt (prompted)."
)
# The meanings of the terms that several tables use. A table has those of its own headers in `Table.terms`.
_SHARED_TERMS = _STEPS | {
    "mode": _MODE,
    "task/mode": _MODE,
    "turns": "A turn is one message of the user and all that follows it. Only scored turns are counted.",
    "success": "The share of turns that passed, with its 95% confidence interval.",
    "change": "The candidate minus the baseline, on the same turns. For a rate, it is in percentage points.",
    "unasked writes": "The share of turns with an attempt at a tool that writes, which was not expected or allowed.",
    "valid calls": "The share of attempted calls that were parsed, named a tool on offer, and fitted its schema.",
    "best shortcut": "The best of the scripts that take a cheap way through the task, such as never calling a tool.",
    "fails most at": "Each failed turn counts at the first step that went wrong. This is the commonest of those steps.",
    "errors": "Turns that failed through the server's fault. They have no score, and no figure counts them.",
    "reward": "Partial credit from 0 to 1, for training. A success always earns more than a failure.",
    "family": "One kind of example within a task.",
    "pairs": "The turns that were scored on both sides.",
    "p-value": "The chance of so large a change if the runs were equally good, corrected for the number of rows.",
    "detectable change": "The smallest true change that this many examples would find four times in five.",
    "weights": "The size of the model's weights on disk.",
    "rank": "By the change in success on the same turns as the baseline. Runs that lack some of those come last.",
}


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    """Load the templates. They are kept for the whole process, so that a sweep compiles each one once."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"address": address, "TOO_FEW": TOO_FEW, "has_too_few": has_too_few}
    templates.filters |= {"percent": percent, "svg_address": _as_svg_address}
    return templates


def render_svg(kind: Literal["points", "rows"], **values: object) -> str:
    """Render an SVG document. Names are escaped, and control characters, which XML forbids, are spelt out."""
    return printable(_templates().get_template(f"{kind}.svg").render(**values))


def _as_svg_address(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def write_page(path: Path, kind: Literal["run", "comparison"], tables: Iterable[Table], /, **values: object) -> None:
    """Fill the template of this `kind` with `values`, and write it. The page explains the terms of all its `tables`."""
    terms = dict(_SHARED_TERMS)
    for table in tables:
        terms |= table.terms
    script = "\n".join(map(_asset, ("terms.js", "transcript.js", "list.js", f"{kind}.js")))
    # The page's policy lets only this script run, whatever a reply might smuggle in.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _templates().get_template(f"{kind}.html")
    page = template.render(**values, terms=terms, style=_asset("page.css"), script=script, script_hash=script_hash)
    write_bytes(path, page.encode(errors="backslashreplace"))
