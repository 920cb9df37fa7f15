"""Keep a secret out of params.yaml, which DVC copies into dvc.lock and commits, and out of a printed config."""

from collections.abc import Iterable

from toolgauge.config.flat import flatten
from toolgauge.config.project import PARAMS
from toolgauge.config.schema import Config
from toolgauge.errors import InputError
from toolgauge.io.files import write_text
from toolgauge.io.secrets import HIDDEN, keys_in_url, secrets_of
from toolgauge.io.text import read_text
from toolgauge.io.variables import reference_to
from toolgauge.io.yaml import YamlFile


def written_secrets(settings: object) -> list[str]:
    """Return the secrets that are written out in the settings, the longest first."""
    url = flatten(settings).get("engine.base_url") if isinstance(settings, dict) else None
    return sorted({*secrets_of(settings), *keys_in_url(str(url or ""))}, key=len, reverse=True)


def without_these(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret in a text by a reference to its variable, or else by a placeholder."""
    for secret in secrets:
        text = text.replace(secret, reference_to(secret) or HIDDEN)
    return text


def refuse_secrets_in_params(config: Config) -> None:
    """Refuse a params.yaml that holds a secret. One that `dvc exp run` has just filled in is taken out again."""
    values = YamlFile(PARAMS).values
    written = written_secrets(values)
    # DVC also writes out an interpolation that stands in params.yaml itself.
    secrets = written or written_secrets(config.as_json())
    if not secrets:
        return
    if in_variables := [secret for secret in written if reference_to(secret)]:
        write_text(PARAMS, without_these(read_text(PARAMS), in_variables))
    keys = [key for key, value in flatten(config.as_json()).items() if secrets[0] in str(value)]
    reference = reference_to(secrets[0]) or "env:MY_KEY"
    raise InputError(
        f"{', '.join(keys) or PARAMS} holds a secret, which DVC would store in params.yaml, dvc.lock and its commits. "
        f"Write {reference} in its place, in conf/ and params.yaml. That variable is read only when it is sent."
    )
