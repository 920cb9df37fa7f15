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
    upstream, stopped = upstream_of(arguments.upstream, arguments.port), asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, stopped.set)
    with open_log(expanded(arguments.output)) as log:
        async with serving(upstream, arguments.port, log) as port:
            address = shown_url(f"http://127.0.0.1:{port}{upstream.raw_path.rstrip('/')}")
            notice(f"Point the app at {address} and use it. The log is {arguments.output}, and Ctrl-C stops.")
            await stopped.wait()
    return log


def main(arguments: Namespace) -> int:
    log = asyncio.run(_record(arguments))
    following = f" Next: toolgauge import {shlex.quote(arguments.output)} -o cases.yaml" * bool(log.written)
    notice(f"Recorded {counted(log.written, 'request')}.{following}")
    for reason, count in log.lost.items():
        notice(f"{counted(count, 'request')} could not be recorded: {reason}.")
    return 2 if log.lost else 0
