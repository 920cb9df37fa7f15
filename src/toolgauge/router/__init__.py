"""Choose which whole families of tools to offer for a user's message, typos and all."""

from toolgauge.router.catalog import Catalog, ToolSpec, load_catalog
from toolgauge.router.decide import Contract, Router

__all__ = ["Catalog", "Contract", "Router", "ToolSpec", "load_catalog"]
