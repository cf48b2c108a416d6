"""Writes one dtype's corpus. worker/executor/calls/corpus.cc reads it.

Layout: a header, then tensor bytes and each group's calls as JSON, then the index as JSON.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

MAGIC = b"TCTSCALL"
VERSION = 1
# Magic, version, where the index starts, its length, and the checksum of all that follows.
HEADER = struct.Struct("<8sQQQQ24x")
ALIGNMENT = 16


def checksum(body: bytes | bytearray) -> int:
    """Each 64-bit word times an odd number of its own, summed: cheap enough for every start."""
    words = np.frombuffer(body, dtype="<u8")
    return int((words * np.arange(1, 2 * len(words), 2, dtype=np.uint64)).sum(dtype=np.uint64))


def is_whole(path: Path) -> bool:
    data = path.read_bytes() if path.exists() else b""
    if len(data) < HEADER.size or len(data) % ALIGNMENT:
        return False
    magic, version, _, _, expected = HEADER.unpack_from(data)
    return (magic, version, expected) == (MAGIC, VERSION, checksum(data[HEADER.size :]))


class CorpusWriter:
    def __init__(self) -> None:
        self._body = bytearray()
        self._places: dict[bytes, int] = {}
        self._groups: list[dict[str, Any]] = []
        self._structure = hashlib.sha256()

    def _append(self, data: bytes) -> int:
        """Returns where the bytes are in the file. Equal bytes are stored once."""
        if data not in self._places:
            self._places[data] = HEADER.size + len(self._body)
            self._body += data + bytes(-len(data) % ALIGNMENT)
        return self._places[data]

    def add_group(self, entry: dict[str, Any], calls: list[dict[str, Any]]) -> None:
        """`entry` goes in the index. A call's tensors hold their storage's bytes as "data"."""

        def place(data: bytes) -> list[int]:
            return [self._append(data), len(data)]

        self._structure.update(json.dumps([entry, calls], default=len).encode())
        text = json.dumps(calls, default=place, separators=(",", ":"), allow_nan=False)
        self._groups.append({**entry, "calls": place(text.encode())})

    def save(self, path: Path) -> None:
        digest = self._structure.hexdigest()[:16]
        index = json.dumps({"digest": digest, "groups": self._groups}).encode()
        start = self._append(index)
        draft = path.with_suffix(".tmp")
        try:
            header = HEADER.pack(MAGIC, VERSION, start, len(index), checksum(self._body))
            draft.write_bytes(header + self._body)
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
