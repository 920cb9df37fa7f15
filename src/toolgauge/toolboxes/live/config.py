"""All that an episode's live tools are made from."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Protocol

from toolgauge.core.records import Json
from toolgauge.io.hashing import digest
from toolgauge.io.secrets import pattern_for
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.state import StateNormaliser
from toolgauge.toolboxes.live.workspace import Workspace


class LiveCall(Protocol):
    """A call that is really made."""

    @property
    def name(self) -> str: ...

    @property
    def arguments(self) -> Json: ...


@dataclass(frozen=True, kw_only=True, eq=False)
class LiveConfig:
    """A case file's `live` block, with what its servers said of their tools. docs/live.md describes the keys."""

    servers: Sequence[ServerConfig]
    workspace: Workspace | None
    timeout_s: float = 60
    writes: bool = False  # whether tools may write although there is no workspace
    server_of_tool: Mapping[str, int] = field(default_factory=dict)  # a position in `servers`
    read_only_tools: frozenset[str] = frozenset()
    state_reads: Sequence[LiveCall] = ()
    reset_calls: Sequence[LiveCall] = ()
    ignore: Sequence[re.Pattern[str]] = ()
    ignore_files: Sequence[str] = ()
    ignore_keys: Sequence[str] = ()
    max_result_chars: int = 8000

    def may_write(self, tool: str) -> bool:
        return tool not in self.read_only_tools

    def may_run(self, tool: str) -> bool:
        """A tool that may write runs only on a copy, or if the file allows writes outside one."""
        is_safe = not self.may_write(tool) or self.workspace is not None or self.writes
        return tool in self.server_of_tool and is_safe

    @cached_property
    def _is_in_workspace(self) -> Callable[[str], bool]:
        if self.workspace is None:
            return lambda text: False
        return lru_cache(maxsize=10_000)(self.workspace.contains_text)

    def normaliser(self, hide: Callable[[str], str] = str) -> StateNormaliser:
        return StateNormaliser(self.ignore, self.ignore_files, self.ignore_keys, hide, self._is_in_workspace)

    @cached_property
    def lock_names(self) -> list[str]:
        """A name for each server whose state no copy keeps apart. Episodes must take turns on those."""
        writes_outside_a_copy = self.writes and self.workspace is None
        shared = [server for server in self.servers if server.url or writes_outside_a_copy]
        return sorted({digest(server.url or server.command) for server in shared})

    @cached_property
    def secrets(self) -> re.Pattern[bytes] | None:
        return pattern_for({secret for server in self.servers for secret in server.secrets})
