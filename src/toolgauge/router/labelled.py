"""Prompts, each labelled with the family of tools that it needs."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

NO_FAMILY = "none"
DEFAULT_PROMPTS = Path(__file__).with_name("prompts.csv")


@dataclass(frozen=True)
class Prompts:
    """Labelled prompts, with the number that were left out for each reason."""

    labelled: dict[str, str]  # prompt -> family
    left_out: dict[str, int]
    are_built_in: bool = False  # whether they are the built-in ones


def label_of(text: str) -> str:
    """Return a family's name in one form, however it was typed."""
    return "_".join(re.split(r"[\s_-]+", text.strip().casefold()))


def normalise(prompt: str) -> str:
    """Return a prompt in one form, so that its copies are recognised."""
    return " ".join(unicodedata.normalize("NFKC", prompt).casefold().split())
