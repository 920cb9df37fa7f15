"""How long the pages of 100,000 episodes take to open in Chromium."""

import shutil
import statistics
import sys
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.compare import OPPOSITE_AGENTS, SCRIPTED_COHERENCE
from benchmarks.measure import TOOLGAUGE, measure, report_target

_NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND"


def _write_pages() -> dict[str, Path]:
    """Write the pages of a run, a comparison and a sweep. More examples flip than a comparison's page takes."""
    sweep = ["task.coherence.num_examples=100000", f"engine.agent={','.join(OPPOSITE_AGENTS)}", "out=sweep"]
    measure(TOOLGAUGE, "run", "-m", *SCRIPTED_COHERENCE, *sweep)
    run_pages = sorted(Path("sweep").glob("*/reports/report.html"))
    runs = [page.parents[1] for page in run_pages]
    cost = measure(TOOLGAUGE, "compare", *runs, "--html", "comparison.html")
    print(f"compare --html: {cost.cpu_s:.1f} s of CPU, peak {cost.peak_mib:.0f} MiB", flush=True)
    return {"run": run_pages[0], "comparison": Path("comparison.html"), "sweep": Path("sweep/report.html")}


def _seconds_to_first_row(browser: Browser, path: Path) -> float:
    with browser.new_context() as context:
        page = context.new_page()
        started = time.monotonic()
        page.goto(path.absolute().as_uri())
        page.locator("details.row").first.wait_for()
        return time.monotonic() - started


def main() -> None:
    """Open each kind of page five times, and report the median."""
    chromium = shutil.which("chromium")
    if chromium is None:
        sys.exit("This benchmark needs Chromium on the PATH.")
    pages = _write_pages()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[_NO_NETWORK])
        for name, path in pages.items():
            seconds = statistics.median(_seconds_to_first_row(browser, path) for _ in range(5))
            size_mib = path.stat().st_size / 2**20
            report_target(f"seconds to open the {name} page ({size_mib:.1f} MiB)", seconds, at_most=2)
