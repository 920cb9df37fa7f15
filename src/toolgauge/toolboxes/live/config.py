"""The settings from which an episode's live tools are started."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol

from toolgauge.core.records import Json
from toolgauge.io.hashing import digest
from toolgauge.io.secrets import pattern_for
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.state import StateNormaliser, ids_in
from toolgauge.toolboxes.live.workspace import Workspace


class LiveCall(Protocol):
    """A call that is really made."""

    @property
    def name(self) -> str:
        """The tool's name, as the case file has it."""

    @property
    def arguments(self) -> Json:
        """Its arguments, which are plain values."""


class ServedTool(NamedTuple):
    """Which server has a tool, and what it calls that tool."""

    server: int  # a position among the servers
    name: str  # as that server knows it
    is_local: bool  # it says that it reaches nothing outside, by MCP's openWorldHint


@dataclass(frozen=True, kw_only=True, eq=False)
class LiveConfig:
    """A case file's `live` block, with what its servers said of their tools. See docs/reference/live.md."""

    servers: Sequence[ServerConfig]
    workspace: Workspace | None
    timeout_s: float = 60
    writes: bool = False  # whether tools may write although there is no workspace
    is_confined: bool = False  # whether the kernel keeps the servers' writes to the copy
    writable: Sequence[Path] = ()  # where else they may write then
    tools: Mapping[str, ServedTool] = field(default_factory=dict)  # by the name that a case file gives each
    read_only_tools: frozenset[str] = frozenset()
    state_reads: Sequence[LiveCall] = ()
    reset_calls: Sequence[LiveCall] = ()
    ignore: Sequence[re.Pattern[str]] = ()
    ignore_files: Sequence[str] = ()
    ignore_keys: Sequence[str] = ()
    max_result_chars: int = 8000

    def may_write(self, tool: str) -> bool:
        """Whether the tool may write. Any tool may, unless it is marked or listed as read-only."""
        return tool not in self.read_only_tools

    def may_run(self, tool: str) -> bool:
        """Whether the tool exists and is safe to run.

        A tool that may write runs only on a copy, or if the file allows writes outside one.
        """
        is_safe = not self.may_write(tool) or self.workspace is not None or self.writes
        return tool in self.tools and is_safe

    @cached_property
    def _existing_ids(self) -> frozenset[str]:
        return ids_in(self.workspace.entries, self.ignore) if self.workspace else frozenset()

    def normaliser(self, hide: Callable[[str], str] = str) -> StateNormaliser:
        """Build the normaliser for these tools' states. `hide` takes secrets and real paths out of a text."""
        return StateNormaliser(self.ignore, self.ignore_files, self.ignore_keys, hide, self._existing_ids)

    @cached_property
    def lock_names(self) -> list[str]:
        """The name of a lock for each server whose state is shared between episodes.

        Episodes must take turns on such a server, since no copy of a workspace keeps them apart.
        """
        writes_outside_a_copy = self.writes and self.workspace is None
        shared = [server for server in self.servers if server.url or writes_outside_a_copy]
        return sorted({digest(server.url or server.command) for server in shared})

    @cached_property
    def secrets(self) -> re.Pattern[bytes] | None:
        """A pattern that matches any secret in the servers' configs, or None if they have none."""
        return pattern_for({secret for server in self.servers for secret in server.secrets})
