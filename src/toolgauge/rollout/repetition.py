"""Notice replies that are one token again and again, which is what a model with NaN logits gives."""

import re
from dataclasses import dataclass
from typing import NoReturn

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply
from toolgauge.errors import EngineError
from toolgauge.io.console import excerpt

_ONE_CHARACTER = re.compile(r"(.)\1{3,}", re.DOTALL)
_ONE_SPECIAL_TOKEN = re.compile(r"(<[^<>]{1,40}>)\1{3,}")
_ENOUGH_TO_STOP = 20  # before the run has ended


def repeated_text(outcome: Reply | Fault) -> str | None:
    """Return the reply's text if it is one token, repeated up to the token limit. Otherwise return None."""
    if isinstance(outcome, Fault) or not outcome.cut_off or outcome.step.calls:
        return None
    # A server leaves special tokens out of the text that it returns, so they show only in `written`.
    returned_text = outcome.step.reasoning + outcome.step.text
    text = returned_text or outcome.written or ""
    if _ONE_CHARACTER.fullmatch(text) or _ONE_SPECIAL_TOKEN.fullmatch(text):
        return text
    return None


def _is_empty(outcome: Reply | Fault) -> bool:
    """Whether the reply reached the token limit with nothing to show, as a repeated special token does."""
    if isinstance(outcome, Fault) or not outcome.cut_off:
        return False
    return not (outcome.step.text or outcome.step.reasoning or outcome.step.calls)


def is_wordless(outcome: Reply | Fault) -> bool:
    """Whether the reply reached the token limit with no text, or with one token repeated."""
    return _is_empty(outcome) or repeated_text(outcome) is not None


def stop_for_repetition(which_replies: str, sample: str) -> NoReturn:
    """Raise the error that stops a run for repeated tokens. `which_replies` opens its sentence."""
    raise EngineError(
        f"{which_replies} only one token, repeated up to the token limit: {excerpt(repr(sample[:100]), 40)}\n"
        "The model's logits are likely NaN, as when its activations overflow F16, so nothing is scored. "
        "Serve it in BF16 or float32, or convert its weights again."
    )


@dataclass
class RepetitionTally:
    """Counts the wordless replies of a run, and stops the run if they are the majority.

    Logits may overflow only on long prompts, which the preflight misses. A weak model loops only now and then.
    """

    replies: int = 0
    repeated: int = 0
    empty: int = 0
    sample: str = ""

    def add(self, outcome: Reply | Fault) -> None:
        """Count one outcome, and stop the run early if there is already enough evidence."""
        if isinstance(outcome, Reply):
            self.replies += 1
        if text := repeated_text(outcome):
            self.repeated += 1
            self.sample = text
        elif _is_empty(outcome):
            self.empty += 1
        self.check(_ENOUGH_TO_STOP)

    def check(self, at_least: int = 1) -> None:
        """Raise EngineError if most replies, and `at_least` so many, are one repeated token or are empty."""
        if self.repeated >= at_least and self.repeated > self.replies / 2:
            stop_for_repetition(f"{self.repeated:,} of {self.replies:,} replies are", self.sample)
        if self.empty >= at_least and self.empty > self.replies / 2:
            raise EngineError(
                f"{self.empty:,} of {self.replies:,} replies reached the token limit and came back empty, so nothing "
                "is scored. If the server hides the model's reasoning, raise sampling.max_tokens. Otherwise its logits "
                "are likely NaN: serve it in BF16 or float32."
            )
