"""The system prompt of `tool_mode=prompted`, which lists the tools and says how to call them."""

import re
from collections.abc import Sequence

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.files import user_path
from toolgauge.io.text import read_text

# Take care with this wording:
# - Models that were trained for tools make few valid calls without the <tools> tag.
# - They copy that tag into their calls, unless the form of a call stands on lines of its own.
# - They follow the tag that is named last. If that is a tag for results, they put it around their calls.
#   If no tag is named at the end, they leave the tags out.
DEFAULT_TOOL_PROMPT = """\
You have access to the following tools, which you may call to help with the user's request:
<tools>
{tool_lines}
</tools>

To call a tool, write a JSON object with its name and its arguments between <tool_call> and </tool_call> tags, \
like this:
<tool_call>
{"name": <tool name>, "arguments": <JSON object of arguments>}
</tool_call>
Write one such block for each call. A call counts only between <tool_call> and </tool_call> tags."""
_PLACEHOLDER = re.compile(r"\{(tools|tool_lines|system)\}")


def read_tool_prompt(file: str | None) -> str:
    """Read the wording from the file that `model.tool_prompt` names, or return the default if it names none."""
    if file is None:
        return DEFAULT_TOOL_PROMPT
    wording = read_text(user_path(file)).replace("\r\n", "\n").strip()
    if not {"tools", "tool_lines"} & set(_PLACEHOLDER.findall(wording)):
        raise InputError(
            f"model.tool_prompt: {file} has no place for the tools. Write {{tools}} where a JSON list of them should "
            "stand, or {tool_lines} for one tool on each line."
        )
    return wording


def system_prompt_with_tools(system: str | None, schemas: Sequence[Json], wording: str) -> str:
    """Return the system prompt that `wording` gives for these tools.

    The example's own system prompt comes first, unless the wording has a place for it.
    """

    def fill(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        if name == "system":
            return system or ""
        if name == "tools":
            return strictjson.dumps(list(schemas))
        return "\n".join(map(strictjson.dumps, schemas))

    filled = _PLACEHOLDER.sub(fill, wording).strip()
    if system is None or "{system}" in wording:
        return filled
    return f"{system}\n\n{filled}"
