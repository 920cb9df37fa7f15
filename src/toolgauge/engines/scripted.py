"""A task's scripted agent, in place of a model."""

from toolgauge.config.schema import Config
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.hashing import digest

SETTINGS = frozenset({"agent"})


def check(config: Config) -> None:
    """Refuse nothing. Each task checks the script's name, and the model's settings are not used."""


def resolve(config: Config, native_calls: bool) -> ResolvedEngine:
    """Describe the script that replies in place of a model."""
    agent = config.engine.agent
    subject = f"scripted agent {agent} (not a model)"
    return ResolvedEngine(
        name="scripted",
        subject=subject,
        identity=digest("scripted", agent),
        notes=(f"Engine: {subject}.",),
        agent=agent,
    )
