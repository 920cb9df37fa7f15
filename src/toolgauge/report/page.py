"""One HTML page that needs no network."""

import base64
import hashlib
from pathlib import Path
from typing import Literal

import jinja2

from toolgauge.core.amounts import percent
from toolgauge.io.files import write_bytes
from toolgauge.report.tables import TOO_FEW, address
from toolgauge.report.terms import TERMS

ASSETS = Path(__file__).with_name("assets")


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def write_page(path: Path, kind: Literal["run", "comparison"], **values: object) -> None:
    script = "\n".join(map(_asset, ("terms.js", "transcript.js", "list.js", f"{kind}.js")))
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    pages.globals |= {"terms": TERMS, "address": address, "TOO_FEW": TOO_FEW}
    pages.filters["percent"] = percent
    page = pages.get_template(f"{kind}.html").render(
        **values,
        style=_asset("page.css"),
        script=script,
        # The page's policy lets only this script run, whatever a reply might smuggle in.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_bytes(path, page.encode(errors="backslashreplace"))
