"""The system prompt of `tool_mode=prompted`, which lists the tools and says how to call them."""

import re
from collections.abc import Sequence

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.files import user_path
from toolgauge.io.text import read_text

# Models that were trained for tools make few valid calls without the <tools> tag, and copy that tag unless the form
# of a call stands on lines of its own. Models also follow the tag that is named last: one for results ends up
# round their calls, and with none they leave the tags out.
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
    """Read the wording that `model.tool_prompt` names, or give ours if it names none."""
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
    """Fill in the wording. The example's own system prompt comes first, unless the wording has a place for it."""

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder[1] == "system":
            return system or ""
        if placeholder[1] == "tools":
            return strictjson.dumps(list(schemas))
        return "\n".join(map(strictjson.dumps, schemas))

    filled = _PLACEHOLDER.sub(fill, wording).strip()
    if system is None or "{system}" in wording:
        return filled
    return f"{system}\n\n{filled}"
