"""Times commands, and notes the peak memory of their processes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.support.project import Project


def _family(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        with contextlib.suppress(OSError):
            for thread in Path(f"/proc/{member}/task").iterdir():
                family.extend(map(int, (thread / "children").read_text().split()))
    return family


def note_peaks(pid: int, peaks: dict[str, float]) -> None:
    """In MB, by program. The kernel keeps each peak, so only a last moment's growth is missed."""
    for member in _family(pid):
        with contextlib.suppress(OSError):
            name = Path(os.readlink(f"/proc/{member}/exe")).name
            status = Path(f"/proc/{member}/status").read_text()
            if peak := re.search(r"VmHWM:\s*(\d+) kB", status):
                peaks[name] = max(peaks.get(name, 0), int(peak[1]) * 1024 / 1e6)


@dataclasses.dataclass
class Meter:
    """One command in one project. An exit code outside `codes` stops the benchmark."""

    project: Project
    command: list[Any]
    codes: tuple[int, ...] = (0,)
    code: int = 0  # Of the last run.
    times: list[float] = dataclasses.field(default_factory=list)
    peaks: dict[str, float] = dataclasses.field(default_factory=dict)

    def run(self, watch_every: float = 0) -> float:
        """Seconds. Watching the memory takes CPU time, so a short run is watched or timed."""
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            started = time.perf_counter()
            with subprocess.Popen(
                list(map(str, self.command)),
                cwd=self.project.folder,
                env=self.project.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ) as process:
                while watch_every and process.poll() is None:
                    note_peaks(process.pid, self.peaks)
                    time.sleep(watch_every)
            seconds = time.perf_counter() - started
            self.code = process.returncode
            if self.code not in self.codes:
                log.seek(0)
                sys.exit(f"{self.command[0]} exited {self.code}:\n{log.read()[-3000:]}")
        return seconds

    def time(self, watch_every: float = 0) -> None:
        self.times.append(self.run(watch_every))

    @property
    def median(self) -> float:
        return statistics.median(self.times)

    def __str__(self) -> str:
        spread = f"{min(self.times):.3f} to {max(self.times):.3f} in {len(self.times)} runs"
        return f"{self.median:.3f} s ({spread})"


def time_in_turn(repeats: int, *meters: Meter) -> None:
    """So that a busy spell of the machine meets them all."""
    for _ in range(repeats):
        for meter in meters:
            meter.time()


def ratio(slow: Meter, fast: Meter) -> tuple[float, str]:
    """Of the medians; and as text, with the least and the most that any two runs give."""
    value = slow.median / fast.median
    least, most = min(slow.times) / max(fast.times), max(slow.times) / min(fast.times)
    return value, f"{value:.3g} times ({least:.3g} to {most:.3g})"
