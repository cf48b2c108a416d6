"""Opens the HTML report of a large made-up run in Chromium; or takes a picture of any report."""

from __future__ import annotations

import argparse
import http.client
import json
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench.lab import empty_lab, load
from tests.support.browser import Browser, Page, find_chromium
from tests.support.made_up_results import write_large_result
from tests.support.project import Project

TARGET_CASES, TARGET_BYTES, TARGET_SECONDS = 100_000, 10_000_000, 2
OPENINGS = 5
PICTURE_BYTES = 300_000

# The page's clock starts with its navigation. The second frame comes once the first is painted.
PAINTED = """new Promise((done) =>
    requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now() / 1000))))"""


def open_and_search(browser: Browser, path: Path) -> tuple[float, float]:
    with Page(browser) as page:
        page.open(path)
        usable = page.evaluate(PAINTED)
        page.press("/")
        begun = page.evaluate(PAINTED)
        page.type("linalg float16")
        return usable, page.evaluate(PAINTED) - begun


def measure(browser: Browser, cases: int, failing: float) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        result = write_large_result(project.folder / "result.json", cases, failing)
        path = project.folder / "report.html"
        begun = time.monotonic()
        project.torchcts("report", "--html", "--from-file", result, "-o", path).expect(0)
        written = time.monotonic() - begun
        size = path.stat().st_size
        times = [open_and_search(browser, path) for _ in range(OPENINGS)]
    usable, search = (statistics.median(column) for column in zip(*times, strict=True))
    print(
        f"{cases:,} cases: {size / 1e6:.1f} MB, written in {written:.1f} s, usable after "
        f"{usable:.2f} s (at worst {max(times)[0]:.2f} s), a search in {search:.2f} s"
    )
    return cases > TARGET_CASES or (size < TARGET_BYTES and usable < TARGET_SECONDS)


def measure_serving() -> None:
    """What one large run's page costs a coordinator, and those who ask it for something else."""
    with empty_lab() as lab:
        daemon = lab.secure("--web-listen", "tcp://127.0.0.1:0")
        flags = ["--runs", 1, "--workers", 20, "--watchers", 0, "--rate", 20_000, "--seconds", 7]
        (run,) = json.loads(load(lab, "stream", *flags).communicate()[0].splitlines()[0])["runs"]
        lab.ask("cancel", run).expect(0)

        def get(path: str) -> float:
            begun = time.monotonic()
            link = http.client.HTTPConnection(lab.site_of(daemon).netloc)
            link.request("GET", path, headers={"Authorization": f"Bearer {lab.tokens['viewer']}"})
            with link.getresponse() as reply:
                assert reply.read() and reply.status == 200
            return time.monotonic() - begun

        def megabytes(field: str) -> float:
            status = Path(f"/proc/{daemon.pid}/status").read_text()
            return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024 / 1e6

        Path(f"/proc/{daemon.pid}/clear_refs").write_text("5")  # Resets the peak.
        before, waits = megabytes("VmRSS"), []
        with ThreadPoolExecutor(1) as pool:
            page = pool.submit(get, f"/runs/{run}")
            while not page.done():
                waits.append(get("/lab.json"))
                time.sleep(0.02)
        print(
            f"served, {lab.status(run)['finished']:,} results: made in {page.result():.1f} s; the "
            f"coordinator went from {before:.0f} MB to {megabytes('VmHWM'):.0f} MB and back to "
            f"{megabytes('VmRSS'):.0f} MB, and listed its queue in {1000 * max(waits):.0f} ms "
            "at worst"
        )


def take_picture(browser: Browser, options: argparse.Namespace) -> bool:
    report, picture = options.screenshot
    with Page(browser, height=options.height) as page:
        page.prefer("dark" if options.dark else "light")
        page.open(report)
        page.screenshot(picture)
    print(f"{picture}: {picture.stat().st_size:,} bytes; the README's limit is {PICTURE_BYTES:,}")
    return picture.stat().st_size < PICTURE_BYTES


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench page", description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[TARGET_CASES, 225_000])
    parser.add_argument("--failing", type=float, default=0.4, help="the share of broken operators")
    parser.add_argument("--screenshot", type=Path, nargs=2, metavar=("HTML", "PNG"))
    parser.add_argument("--height", type=int, default=1500, help="of the picture")
    parser.add_argument("--dark", action="store_true", help="for the picture")
    options = parser.parse_args(arguments)
    if not find_chromium():
        parser.error("there is no Chromium on PATH; on Debian, `apt-get install chromium`")
    with Browser() as browser:
        if options.screenshot:
            return 0 if take_picture(browser, options) else 1
        met = [measure(browser, cases, options.failing) for cases in options.cases]
    measure_serving()
    return 0 if all(met) else 1
