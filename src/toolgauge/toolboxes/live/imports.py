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
    """The user's own files, and the installed ones."""
    names = dict.fromkeys(python or required or unquote(url) for python, required, url in _LOADED_FILE.findall(log))
    own = (Path(name) for name in names if not _INSTALLED.search(name))
    return tuple(filter(is_file, own)), tuple(Path(name) for name in names if _INSTALLED.search(name))


def with_their_neighbours(files: Iterable[Path]) -> list[Path]:
    """These, and the scripts in their folders, which a function may import only once it is called."""
    files = list(files)
    folders = dict.fromkeys(file.parent for file in files)
    neighbours = (path for folder in folders for path in folder.iterdir() if path.suffix in SCRIPT_SUFFIXES)
    return sorted({*files, *filter(is_file, neighbours)})
