"""The labelled prompts of an audit."""

from pathlib import Path

from toolgauge.importers.prompts import Prompts, read_prompts
from toolgauge.io.files import user_path
from toolgauge.router.catalog import Catalog

DEFAULT_PROMPTS = Path(__file__).with_name("prompts.csv")


def load_prompts(path: str | None, catalog: Catalog) -> Prompts:
    tools = {family.name: [tool.name for tool in family.tools] for family in catalog.families}
    return read_prompts(user_path(path or DEFAULT_PROMPTS), tools)
