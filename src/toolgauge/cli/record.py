"""`toolgauge record`: log what an app sends to its model."""

import asyncio
import shlex
import signal
from argparse import Namespace

from toolgauge.core.metric import counted
from toolgauge.io.console import notice
from toolgauge.io.files import expanded
from toolgauge.io.secrets import shown_url
from toolgauge.logs.recorder.log import Log, open_log
from toolgauge.logs.recorder.proxy import serving, upstream_of


async def _record(arguments: Namespace) -> Log:
    """Run the proxy until a signal stops it, and return its log."""
    upstream = upstream_of(arguments.upstream, arguments.port)
    stopped = asyncio.Event()
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(stop_signal, stopped.set)
    with open_log(expanded(arguments.output)) as log:
        async with serving(upstream, arguments.port, log) as port:
            address = shown_url(f"http://127.0.0.1:{port}{upstream.raw_path.rstrip('/')}")
            notice(f"Point the app at {address} and use it. The log is {arguments.output}, and Ctrl-C stops.")
            await stopped.wait()
    return log


def main(arguments: Namespace) -> int:
    """Record until Ctrl-C. The exit code is 2 if any request could not be recorded."""
    log = asyncio.run(_record(arguments))
    if log.written:
        next_command = f"toolgauge import {shlex.quote(arguments.output)} -o cases.yaml"
        notice(f"Recorded {counted(log.written, 'request')}. Next: {next_command}")
    else:
        notice("No request was recorded.")
    for reason, count in log.lost.items():
        notice(f"{counted(count, 'request')} could not be recorded: {reason}.")
    return 2 if log.lost else 0
