"""How long the pages of 100,000 episodes take to open in Chromium"""

import shutil
import statistics
import sys
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.compare import RUN
from benchmarks.measure import TOOLGAUGE, measure, verdict


def _seconds_to_first_row(browser: Browser, path: Path) -> float:
    with browser.new_context() as context:
        page, started = context.new_page(), time.monotonic()
        page.goto(path.absolute().as_uri())
        page.locator("details.row").first.wait_for()
        return time.monotonic() - started


def main() -> None:
    program = shutil.which("chromium") or sys.exit("This benchmark needs Chromium on the PATH.")
    # Two thirds of the examples flip, which is more than a comparison's page takes.
    sweep = ["task.coherence.num_examples=100000", "engine.agent=always_call,never_call", "out=sweep"]
    measure(TOOLGAUGE, *RUN, "-m", *sweep)
    jobs = sorted(path.parents[1] for path in Path("sweep").glob("*/reports/report.html"))
    cost = measure(TOOLGAUGE, "compare", *jobs, "--html", "comparison.html")
    print(f"compare --html: {cost.cpu_s:.1f} s of CPU, peak {cost.peak_mib:.0f} MiB", flush=True)
    pages = {"run": jobs[0] / "reports/report.html", "comparison": "comparison.html", "sweep": "sweep/report.html"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        for name, path in pages.items():
            seconds = statistics.median(_seconds_to_first_row(browser, Path(path)) for _ in range(5))
            verdict(f"seconds to open the {name} page ({Path(path).stat().st_size / 2**20:.1f} MiB)", seconds, 2)
