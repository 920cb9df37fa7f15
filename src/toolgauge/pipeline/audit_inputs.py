"""Check and hash the files that the router's audit reads, without loading the audit itself."""

from toolgauge.config.schema import Audit
from toolgauge.io.files import user_path
from toolgauge.logs.prompts import load_prompts
from toolgauge.pipeline.fingerprint import file_hash
from toolgauge.router.catalog import DEFAULT_CATALOG, load_catalog
from toolgauge.router.labelled import DEFAULT_PROMPTS


def check_inputs(settings: Audit) -> None:
    """Read the user's files now, so that a bad one is refused before the model runs."""
    if settings.prompts or settings.catalog:
        load_prompts(settings.prompts, load_catalog(settings.catalog))


def input_hashes(settings: Audit) -> list[str]:
    """Hash the audit's prompts and its catalog."""
    paths = (settings.prompts or DEFAULT_PROMPTS, settings.catalog or DEFAULT_CATALOG)
    return [file_hash(user_path(path)) for path in paths]
