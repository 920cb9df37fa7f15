"""Which files an MCP server is made from. Python and Node can each log what they load."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from toolgauge.io.files import is_file
from toolgauge.toolboxes.live.servers import SCRIPT_SUFFIXES

LOG_WHAT_IS_LOADED = {"PYTHONVERBOSE": "1", "NODE_DEBUG": "module,esm"}
_LOADED_FILE = re.compile(
    r"""
    ^\#[ ].*?(?:[ ]matches|code[ ]object[ ]from)[ ](/.+\.py)$      # Python, with and without cached bytecode
    | ^MODULE[ ]\d+:[ ]load[ ]"(/[^"]+)"                           # Node's require
    | ^ESM[ ]\d+:[ ](?:Translating[ ]\w+|Storing)[ ]file://(/\S+)  # Node's import
    """,
    re.VERBOSE | re.MULTILINE,
)
_INSTALLED = re.compile(r"/(?:site-packages|dist-packages|node_modules|lib(?:64)?/python[\d.]+t?)/")


def loaded_files(log: str) -> tuple[tuple[Path, ...], tuple[Path, ...]]:
    """Find the files that a server's log says it loaded. Returns the user's own, and then the installed ones."""
    names = dict.fromkeys(python or required or unquote(url) for python, required, url in _LOADED_FILE.findall(log))
    user_files = []
    installed_files = []
    for name in names:
        path = Path(name)
        if _INSTALLED.search(name):
            installed_files.append(path)
        elif is_file(path):
            user_files.append(path)
    return tuple(user_files), tuple(installed_files)


def with_their_neighbours(files: Iterable[Path]) -> list[Path]:
    """Return these files and the scripts in their folders, which a function may import only once it is called."""
    paths = set(files)
    folders = {path.parent for path in paths}
    for folder in folders:
        paths.update(path for path in folder.iterdir() if path.suffix in SCRIPT_SUFFIXES and is_file(path))
    return sorted(paths)
