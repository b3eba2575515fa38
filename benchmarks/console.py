"""How smoothly the web console scrolls while a daemon drives many runs: `python benchmarks/console.py [RUNS]`."""

import shutil
import statistics
import sys
import time

from playwright.sync_api import sync_playwright
from rig import crowd
from support.browser import OFFLINE

COUNT = int(sys.argv[1]) if sys.argv[1:] else 1000
FRAMES = 300
SCROLL = """async (frames) => {
  const times = [];
  while (times.length <= frames) {
    times.push(await new Promise(requestAnimationFrame));
    document.querySelector(".tree").scrollTop += 40;
  }
  return times.slice(1).map((time, index) => time - times[index]);
}"""


def measure(lev, page, turns):
    link = lev.start("ui", "--no-open").stdout.readline().strip()
    began = time.monotonic()
    page.goto(link)
    page.get_by_text(f"{COUNT:,} live").wait_for()
    print(f"{COUNT} live runs are listed after {time.monotonic() - began:.2f} s")

    page.get_by_role("treeitem").first.click()
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_secs():
        return next(
            it["value"] for it in devtools.send("Performance.getMetrics")["metrics"] if it["name"] == "TaskDuration"
        )

    before, began, first_turn = busy_secs(), time.monotonic(), next(turns)
    gaps = page.evaluate(SCROLL, FRAMES)
    secs = time.monotonic() - began
    print(f"between frames: median {statistics.median(gaps):.0f} ms, 95% {statistics.quantiles(gaps, n=20)[-1]:.0f} ms")
    print(f"the page's thread takes {1000 * (busy_secs() - before) / FRAMES:.1f} ms of CPU a frame")
    print(f"rows in the page: {page.get_by_role('treeitem').count()}")
    print(f"turns a second meanwhile: {(next(turns) - first_turn) / secs:.0f}")


with crowd(COUNT) as (harness, counter), sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    measure(harness, browser.new_page(), counter)
