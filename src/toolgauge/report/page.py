"""One HTML page that needs no network."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from toolgauge.core.records import Json
from toolgauge.io.files import write_bytes
from toolgauge.report.tables import Table

ASSETS = Path(__file__).with_name("assets")


def write_page(
    path: Path,
    title: str,
    tables: Sequence[Table],
    *,
    transcripts: Sequence[Json] = (),
    episodes: int = 0,
    jobs: Sequence[str] = (),
) -> None:
    script, style = ((ASSETS / name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template("page.html").render(
        title=title,
        tables=tables,
        transcripts=transcripts,
        episodes=episodes,
        jobs=jobs,
        style=style,
        script=script,
        # The page's policy lets only this script run, whatever a reply might smuggle in.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_bytes(path, page.encode())
