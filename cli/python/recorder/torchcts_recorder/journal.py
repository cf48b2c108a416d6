"""One process's distinct calls and their counts. cli/journals.cc reads them.

Both are on disk as soon as they are known, so a crash or a kill loses nothing.
"""

from __future__ import annotations

import collections
import json
import mmap
import os
import tempfile
import threading
from collections.abc import Callable, Hashable
from typing import Any

MOST_ENTRIES = 20_000
MOST_OF_ONE_OPERATOR = 2_000
# For the entries that only count: a few for each operator there is.
SPARE_ENTRIES = 20_000
# A step size changes with every step, so a call is kept with only so many sets of floats.
MOST_FLOAT_SETS = 8


class Journal:
    def __init__(self, folder: str, pytorch_version: str) -> None:
        descriptor, path = tempfile.mkstemp(".counts", f"{os.getpid():010}-", folder)
        os.ftruncate(descriptor, 8 * (MOST_ENTRIES + SPARE_ENTRIES))
        self.counts = memoryview(mmap.mmap(descriptor, 0)).cast("q")
        os.close(descriptor)
        self._file = os.open(path.removesuffix(".counts") + ".calls", os.O_WRONLY | os.O_CREAT)
        os.write(self._file, f"{pytorch_version}\n".encode())
        self._places: dict[Hashable, dict[Hashable, int]] = {}
        self._kept: collections.Counter[str] = collections.Counter()
        self._entries = 0
        self._lock = threading.RLock()

    def place(
        self, op: str, structure: Hashable, floats: Hashable, describe: Callable[[], dict[str, Any]]
    ) -> int:
        """Where in `counts` this call is counted. `describe` is asked only for a new one."""
        alike = self._places.get(structure)
        if alike is not None and floats in alike:
            return alike[floats]
        if alike is not None and len(alike) >= MOST_FLOAT_SETS:
            return next(reversed(alike.values()))
        if self._entries >= MOST_ENTRIES or self._kept[op] >= MOST_OF_ONE_OPERATOR:
            return self.place_unkept(op, "a recording keeps no more distinct calls")
        place = self._append({"op": op, **describe()})
        self._kept[op] += 1
        self._places.setdefault(structure, {})[floats] = place
        return place

    def place_unkept(self, op: str, why: str) -> int:
        reasons = self._places.setdefault(op, {})
        if why not in reasons:
            reasons[why] = self._append({"op": op, "why": why})
        return reasons[why]

    def _append(self, entry: dict[str, Any]) -> int:
        line = json.dumps(entry, separators=(",", ":"), allow_nan=False).encode() + b"\n"
        with self._lock:
            while line:
                line = line[os.write(self._file, line) :]
            self._entries += 1
            return self._entries - 1
