"""Fetch a model's files from the Hugging Face hub, or from a mirror of it.

Whether a file exists is learnt from the commit's listing, and never by asking for the file: a mirror may answer that
with a plain 404, which the hub's client cannot tell from a missing network. The client keeps each listing in its
cache, so the hub is asked for it once, and a finished download works offline.
"""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from toolgauge.errors import EngineError, InputError
from toolgauge.io.console import excerpt
from toolgauge.io.secrets import without_secrets

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def _hubs_answer(error: BaseException) -> str:
    """What the hub or the network said. The client wraps that in advice of its own."""
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if isinstance(error, HfHubHTTPError):
        answer = f"HTTP {error.response.status_code}: {error.server_message or error.response.reason_phrase}"
    else:
        answer = f"{type(error).__name__}: {error}"
    return excerpt(without_secrets(answer), 200)


def fetch(
    setting: str,
    name: str,
    revision: str | None,
    patterns: Sequence[str],
    *,
    top_level_only: bool = False,
    show_progress: bool = False,
) -> Path:
    """Download the files that match `patterns`, and return their folder, which is named for the commit.

    `setting` is the config key that names the model, for messages.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError, RevisionNotFoundError
    from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars  # type: ignore[attr-defined]

    leave_bars_alone = show_progress or are_progress_bars_disabled()
    try:
        with nullcontext() if leave_bars_alone else disable_progress_bars():
            folder = snapshot_download(
                name,
                revision=revision,
                allow_patterns=list(patterns),
                ignore_patterns="*/*" if top_level_only else None,
            )
    except (HFValidationError, RepositoryNotFoundError, RevisionNotFoundError) as error:
        raise InputError(
            f"{setting}: {name!r} is neither a local folder nor a hub model that we can read ({_hubs_answer(error)}). "
            "Check the name and the revision; a gated model needs `hf auth login`."
        ) from None
    except Exception as error:  # the client also raises the errors of its HTTP library
        raise EngineError(
            f"{setting}: cannot get {name!r} from the model hub ({_hubs_answer(error)}), and the local cache has no "
            "finished download of it. Check the name and the network and run again, or name a local folder."
        ) from None
    return Path(folder)


def has_listing(name: str, commit: str) -> bool:
    """Whether the cache has the commit's listing. Other programs may have filled the cache without one."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        get_cached_repo_tree(name, revision=commit)
    except CachedRepoTreeNotFoundError:
        return False
    return True
