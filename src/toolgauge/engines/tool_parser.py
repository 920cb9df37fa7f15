"""Settle `model.tool_parser`, since a wrong parser makes a sound model look weak."""

from dataclasses import dataclass

from toolgauge.engines.chat_template import DIALECTS, ChatTemplate
from toolgauge.errors import InputError

AUTO = "auto"
_PROMPTED = "use tool_mode=prompted, which needs no parser"


@dataclass(frozen=True)
class ToolParser:
    name: str | None
    fits_template: bool = False
    notes: tuple[str, ...] = ()


def choose_parser(given: str | None, template: ChatTemplate | None, native_calls: bool, how_to_name: str) -> ToolParser:
    """`how_to_name` tells the user which parsers this engine has."""
    dialect = template.dialect if template else None
    if given != AUTO:
        if native_calls and dialect and given in DIALECTS and given != dialect:
            raise InputError(
                f"model.tool_parser={given} cannot read this model's calls: its chat template writes them for the "
                f"{dialect} parser. Set model.tool_parser=auto, or {_PROMPTED}."
            )
        return ToolParser(given, dialect is not None and given == dialect)
    if dialect:
        return ToolParser(dialect, True, (f"Tool parser: {dialect}, which reads the calls of the chat template.",))
    if not native_calls:
        return ToolParser(None)
    if template and not template.shows_tools:
        raise InputError(
            f"The model's chat template never shows it the tools. Either {_PROMPTED}, or give it a template "
            "that does in model.chat_template (`hermes` is ours, for a ChatML model)."
        )
    cause = "does not show which parser reads its calls" if template else "was not found"
    raise InputError(f"The model's chat template {cause}. {how_to_name}, or {_PROMPTED}.")
