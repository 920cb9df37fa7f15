"""What every engine's module offers, so that no other code needs to know an engine's name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from toolgauge.config.schema import Config
from toolgauge.core.records import Json
from toolgauge.errors import InputError


@dataclass(frozen=True)
class Launch:
    """How to start a server. Its host and port are added as `--host` and `--port`."""

    command: list[str]
    environment: dict[str, str]
    folder: Path
    other_models: tuple[str, ...] = ()  # the names under which it serves other jobs' adapters too


@dataclass(frozen=True, kw_only=True)
class ResolvedEngine:
    """The engine and the weights that a config means."""

    name: str
    subject: str  # who is measured, as every output names them
    identity: str  # a hash of everything on the server's side that can change a reply
    notes: tuple[str, ...] = ()  # what was decided for the user, to be printed
    model_name: str | None = None
    version: str | None = None
    revision: str | None = None
    details: Json = field(default_factory=dict)  # settings that shape the replies, for run.json
    files: tuple[Path, ...] = ()  # the weights, and whatever else on this machine `identity` covers
    pinned: bool = True  # whether we can know that a later run meets the same weights

    # Exactly one of these three says where the replies come from.
    agent: str | None = None
    base_url: str | None = None
    # It takes an empty folder for the server's use, and the adapters that a sweep's other jobs want on this server.
    launch: Callable[[Path, Sequence[str]], Launch] | None = None

    served_name: str = "model"
    base_identity: str | None = None  # `identity` without the adapter, where one server can take many adapters
    without_adapter: Json | None = None  # the fields of a request that turn the adapter off, if there is one
    api_key: str | None = field(default=None, repr=False)
    concurrency: int = 32
    context: int | None = None  # the most tokens that the server takes, where we set that
    parser_fits_template: bool = False  # if so, a call that stays in the text is the model's mistake
    reads_text: bool = False  # whether we read calls from the model's text, and send them back as text
    render: Callable[[Json], str] | None = None  # from a request to its prompt, for a server that has no such route
    weights_changed: Callable[[], bool] = lambda: False
    weights_bytes: Callable[[], int | None] = lambda: None  # asked after the run, which may download them
    advise: Callable[[str], str | None] = lambda _: None  # from the log of a server that died to the fix

    @property
    def server_identity(self) -> str:
        """Jobs that agree in this can share one server."""
        return self.base_identity or self.identity

    def journal(self, cache: Path) -> Path:
        """Return the file that keeps this engine's replies for reuse."""
        return cache / "journals" / f"{self.identity}.sqlite"


class EngineModule(Protocol):
    """The names that each engine's module defines."""

    @property
    def SETTINGS(self) -> frozenset[str]:
        """The `engine.*` keys that take effect."""

    def check(self, config: Config) -> None:
        """Refuse a setting that cannot take effect. This reads no file and uses no network."""

    def resolve(self, config: Config, native_calls: bool) -> ResolvedEngine:
        """Find the program and the weights. `native_calls` is true if any request offers tools through the API."""


def refuse_model_settings(engine: str, fix: str, **settings: object) -> None:
    """Refuse the first of these model settings that has a value."""
    for name, value in settings.items():
        if value:
            raise InputError(f"engine={engine} does not support model.{name}={value}. {fix}")
