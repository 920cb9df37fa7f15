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
from toolgauge.report.render.tables import TOO_FEW, address

STEPS = {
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
_TURNS = "A turn is one message of the user and all that follows it. Only scored turns are counted."
_CHANGE = "The difference on the same examples, with its interval. For a share it is in percentage points."
TERMS = STEPS | {
    **dict.fromkeys(("mode", "task/mode"), _MODE),
    **dict.fromkeys(("turns", "n"), _TURNS),
    **dict.fromkeys(("change", "paired change"), _CHANGE),
    "success": "The share of turns in which no step failed. The brackets hold its 95% interval.",
    "when to call": "The share of turns in which it called a tool when one was needed, and did not otherwise. "
    "Which tool it called does not count here.",
    "unasked writes": "The share of turns with an attempt at a tool that writes, which was not expected or allowed.",
    "valid calls": "The share of attempted calls that were parsed, named a tool on offer, and fitted its schema.",
    "beats baseline": "Yes if the whole interval is above the best baseline, and unclear if only the mean is.",
    "best baseline": "The best of the scripts that use no model, such as one that never calls. It shows what is free.",
    "baselines": "Scripts that use no model, such as one that never calls. They show what is free.",
    "oracle": "A script that solves the task. It shows that full marks can be reached.",
    "fails most at": "Each failed turn counts at the first step that failed. This is the commonest of those steps.",
    "tokens": "The tokens that the model wrote in the median turn. A comparison counts only turns that both passed.",
    "seconds": "How long the median turn waited for the server. It depends on the machine and on the concurrency.",
    "errors": "Turns that failed through the server's fault. They have no score, and no figure counts them.",
    "reward": "Partial credit from 0 to 1, for training. A success always earns more than a failure.",
    "family": "One kind of example within a task.",
    "pairs": "The turns that were scored on both sides.",
    "(all cut off)": "Every turn that reached a limit on tokens, including those that had failed at an earlier step.",
    "gate": "Worse means that a loss is shown that may exceed the tolerance. Pass means that none is, and that "
    "an overall loss of the tolerance is ruled out. Anything else is undecided.",
    "why": "The main ground of the gate's result. A run can gain overall, and be worse in one task or family.",
    "verdict": "What this row's interval shows. A small loss is one that is shown to be within the tolerance.",
    "worse / better": "How many turns changed in each direction.",
    "p": "The chance of so large a change if the runs were equally good, corrected for the number of parts.",
    "detectable": "The smallest true change that this many examples would find four times in five.",
    "weights": "The size of the model's weights on disk.",
    "rank": "By the change in success on the same turns as the baseline. Runs that lack some of those come last.",
}
ASSETS = Path(__file__).with_name("assets")


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    """One for the whole process, so that a sweep compiles each template once."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"address": address, "TOO_FEW": TOO_FEW}
    templates.filters |= {"percent": percent, "svg_address": _as_svg_address}
    return templates


def render_svg(kind: Literal["points", "rows"], **values: object) -> str:
    """A whole SVG document, in which every name stays text. XML allows no control characters, so they are spelt out."""
    return printable(_templates().get_template(f"{kind}.svg").render(**values))


def _as_svg_address(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def write_page(
    path: Path, kind: Literal["run", "comparison"], terms: Iterable[tuple[str, str]] = (), **values: object
) -> None:
    script = "\n".join(map(_asset, ("terms.js", "transcript.js", "list.js", f"{kind}.js")))
    page = (
        _templates()
        .get_template(f"{kind}.html")
        .render(
            **values,
            terms=TERMS | dict(terms),
            style=_asset("page.css"),
            script=script,
            # The page's policy lets only this script run, whatever a reply might smuggle in.
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    write_bytes(path, page.encode(errors="backslashreplace"))
