"""Replies that are one token again and again, which is what a model with NaN logits gives."""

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
    """The reply's text, if it is nothing but one repeated token up to the token limit."""
    if isinstance(outcome, Fault) or not outcome.cut_off or outcome.step.calls:
        return None
    # A server leaves special tokens out of the text that it returns.
    text = outcome.step.reasoning + outcome.step.text or outcome.written or ""
    return text if _ONE_CHARACTER.fullmatch(text) or _ONE_SPECIAL_TOKEN.fullmatch(text) else None


def _is_empty(outcome: Reply | Fault) -> bool:
    """Whether it reached the token limit with nothing to show, as a repeated special token does."""
    if isinstance(outcome, Fault) or not outcome.cut_off:
        return False
    return not (outcome.step.text or outcome.step.reasoning or outcome.step.calls)


def is_wordless(outcome: Reply | Fault) -> bool:
    return _is_empty(outcome) or repeated_text(outcome) is not None


def stop_for_repetition(which_replies: str, sample: str) -> NoReturn:
    raise EngineError(
        f"{which_replies} only one token, repeated up to the token limit: {excerpt(repr(sample[:100]), 40)}\n"
        "The model's logits are likely NaN, as when its activations overflow F16, so nothing is scored. "
        "Serve it in BF16 or float32, or convert its weights again."
    )


@dataclass
class RepetitionTally:
    """Logits may overflow only on long prompts, which the preflight misses. A weak model loops only at times."""

    replies: int = 0
    repeated: int = 0
    empty: int = 0
    sample: str = ""

    def add(self, outcome: Reply | Fault) -> None:
        self.replies += isinstance(outcome, Reply)
        if text := repeated_text(outcome):
            self.repeated += 1
            self.sample = text
        else:
            self.empty += _is_empty(outcome)
        self.check(_ENOUGH_TO_STOP)

    def check(self, at_least: int = 1) -> None:
        if self.repeated >= at_least and self.repeated > self.replies / 2:
            stop_for_repetition(f"{self.repeated:,} of {self.replies:,} replies are", self.sample)
        if self.empty >= at_least and self.empty > self.replies / 2:
            raise EngineError(
                f"{self.empty:,} of {self.replies:,} replies reached the token limit and came back empty, so nothing "
                "is scored. If the server hides the model's reasoning, raise sampling.max_tokens. Otherwise its logits "
                "are likely NaN: serve it in BF16 or float32."
            )
