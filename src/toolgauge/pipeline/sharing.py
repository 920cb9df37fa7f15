"""Which text may go into reports/, which is meant for git, and into Markdown.

Text from a user's file may do so only if git tracks that file already. Ids, tags, tools and steps always may.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.mistakes import Mistake
from toolgauge.core.records import Example, Json
from toolgauge.core.toolbox import ToolKind
from toolgauge.io.files import is_installed
from toolgauge.io.hashing import by_identity
from toolgauge.io.schema import walk
from toolgauge.pipeline.fingerprint import input_files
from toolgauge.store.revisions import is_tracked

_LIKE_A_TOOLS_NAME = re.compile(r"[\w.-]{0,64}")


def are_shareable(paths: Iterable[Path]) -> bool:
    """True if each file is part of an installed package, or is tracked by git."""
    return all(is_installed(path) or is_tracked(path) for path in paths)


def has_shareable_text(bound: BoundTask) -> bool:
    """True if a task's prompts and replies may go into git and Markdown."""
    if bound.leaderboard:
        return True  # its data is public
    # A live tool may return anything, from anywhere.
    return bound.tool_kind is not ToolKind.LIVE and are_shareable(input_files(bound))


@by_identity
def _names_in(tools: Sequence[Json]) -> set[str | int]:
    return {place[-1] for place, _ in walk(list(tools)) if place}


def without_free_text(mistake: Mistake, example: Example) -> Mistake:
    """Replace a made-up tool's name, or the key of a map, in a mistake. Either can hold anyone's words."""
    known = _names_in(example.tools)
    return replace(
        mistake,
        tool=mistake.tool if _LIKE_A_TOOLS_NAME.fullmatch(mistake.tool) else "(other words)",
        argument=tuple(part if isinstance(part, int) or part in known else "*" for part in mistake.argument),
    )
