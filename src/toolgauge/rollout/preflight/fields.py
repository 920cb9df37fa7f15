"""Find every field that a hosted API refuses, so that one rerun is enough. A server names only the first."""

from collections.abc import Iterator
from typing import NamedTuple

from toolgauge.config.schema import Config
from toolgauge.conversation.faults import Fault
from toolgauge.core.records import Json
from toolgauge.errors import EngineError
from toolgauge.io.console import listed
from toolgauge.rollout.client import Client
from toolgauge.rollout.request import RequestFormat

_EFFORT = "reasoning_effort"
# OpenAI's models take these, and tools, only while their reasoning is off.
_REFUSED_WHILE_REASONING = ("temperature", "top_p", _EFFORT)


async def _refusal(client: Client, request: Json, request_format: RequestFormat) -> Fault | None:
    """Send the request, and return the server's fault if that names a field that it refuses."""
    outcome = (await client.ask(request, request_format)).outcome
    if isinstance(outcome, Fault) and outcome.refused_field:
        return outcome
    return None


def _alternatives(refusal: Fault, request_format: RequestFormat, config: Config) -> Iterator[RequestFormat]:
    """Yield formats that may avoid the refusal. The one that keeps more of the run's settings comes first."""
    field = str(refusal.refused_field)
    may_turn_reasoning_off = not config.model.thinking and request_format.extra.get(_EFFORT) != "none"
    if field in _REFUSED_WHILE_REASONING and may_turn_reasoning_off:
        yield request_format.without_reasoning()
    if without_it := request_format.without(field, refusal.message, config.token_limit(None)):
        yield without_it


class _Attempt(NamedTuple):
    """A request format, and the server's refusal of it if there is one."""

    request_format: RequestFormat
    refusal: Fault | None


async def _get_past(
    client: Client, request: Json, refused: RequestFormat, refusal: Fault, config: Config
) -> _Attempt | None:
    """Find a format that gets past this refusal, though the server may then refuse another field. None if none does."""
    for alternative in _alternatives(refusal, refused, config):
        next_refusal = await _refusal(client, request, alternative)
        added_fields = alternative.extra.keys() - refused.extra.keys()
        if not next_refusal or next_refusal.refused_field not in {refusal.refused_field, *added_fields}:
            return _Attempt(alternative, next_refusal)
    return None


async def stop_with_accepted_fields(client: Client, request: Json, configured: RequestFormat, config: Config) -> None:
    """Change the format until the server takes `request`, and then stop with the settings that give that format.

    It returns if no setting helps.
    """
    accepted = configured
    refused_fields: list[str] = []
    refusal = await _refusal(client, request, accepted)
    first_complaint = refusal.message if refusal else ""
    while refusal:
        refused_fields.append(str(refusal.refused_field))
        attempt = await _get_past(client, request, accepted, refusal, config)
        if attempt is None:
            return
        accepted = attempt.request_format
        refusal = attempt.refusal
    if accepted == configured:
        return
    lines = [f"The server refuses {listed(list(dict.fromkeys(refused_fields)))} as we send it. {first_complaint}"]
    if "temperature" in accepted.omit:
        lines.append("Without a temperature it samples as it likes, so two runs will differ by chance.")
    lines.append(f"It takes the run's requests with these settings. Add: {accepted.overrides_from(configured)}")
    raise EngineError("\n".join(lines))
