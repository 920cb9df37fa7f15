"""Record the router's audit. A failed acceptance is a result here, not an error."""

from msgspec.structs import asdict

from toolgauge.config import Config
from toolgauge.files import write_json
from toolgauge.folder import AUDIT, Folder
from toolgauge.router.audit import run_audit


def audit(config: Config, folder: Folder) -> None:
    settings = asdict(config.audit)
    write_json(folder / AUDIT, run_audit(**settings) if settings.pop("enabled") else {})
