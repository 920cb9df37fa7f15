"""Run a command against two Ray nodes that each claim two GPUs. Only for a loopback-only network namespace.

The second node has its own host name and its own temporary folder, as another machine would.
"""

import os
import socket
import subprocess
import sys
import tempfile

from support.runs import engine_is_gone, wait_until

ADDRESS = "127.0.0.2:6379"
START = ["ray", "start", "--block", "--num-cpus=2", "--num-gpus=2"]
START += ["--object-store-memory=100000000", "--disable-usage-stats"]
ELSEWHERE = ["unshare", "--uts", "--mount", "sh", "-c"]
ELSEWHERE += ['hostname second-node && mount -t tmpfs tmpfs "$LEASES" && exec "$@"', "sh"]


def has_gpus(count):
    status = subprocess.run(["ray", "status"], capture_output=True, text=True, check=False)
    return f"/{count}.0 GPU" in status.stdout


def main(command):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en"))] == []
    with tempfile.TemporaryDirectory() as state, tempfile.TemporaryDirectory() as leases:
        os.environ |= {"RAY_ADDRESS": ADDRESS, "LEASES": leases}
        os.environ |= {"CUDA_VISIBLE_DEVICES": "0,1", "RAY_USAGE_STATS_ENABLED": "0"}
        nodes = [
            subprocess.Popen(
                [*START, "--head", "--node-ip-address=127.0.0.2", "--include-dashboard=false", f"--temp-dir={state}"]
            )
        ]
        try:
            wait_until(lambda: has_gpus(2))
            nodes.append(subprocess.Popen([*ELSEWHERE, *START, "--node-ip-address=127.0.0.3", f"--address={ADDRESS}"]))
            wait_until(lambda: has_gpus(4))
            subprocess.run(command, check=True, env=os.environ | {"TMPDIR": leases})
            wait_until(engine_is_gone)  # while the cluster still runs
        finally:
            for node in reversed(nodes):
                node.terminate()
                node.wait()


if __name__ == "__main__":
    main(sys.argv[1:])
