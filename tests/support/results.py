"""Reads result files by the documented format alone, with nothing of the product."""

from __future__ import annotations

import json
import string
from pathlib import Path
from typing import Any

DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase


def _key_code(index: int) -> str:
    high, low = divmod(index, len(DIGITS))
    return (_key_code(high) if high else "") + DIGITS[low]


def _expand(document: dict[str, Any]) -> Any:
    keys = {_key_code(index): key for index, key in enumerate(document["key_table"])}

    def expand(value: Any) -> Any:
        if isinstance(value, list):
            return [expand(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() == {"$"}:
            return document["string_table"][value["$"]]
        return {
            key[1:] if key.startswith("~") else keys.get(key, key): expand(item)
            for key, item in value.items()
        }

    return expand(document["payload"])


def load_result(path: Path) -> dict[str, Any]:
    """A plain, compact or reference file, in the plain form."""
    document = json.loads(path.read_text())
    if document.get("format") == "torchcts_result_reference":
        return load_result(path.parent / document["artifact"])
    return _expand(document) if document.get("format") == "torchcts_compact_results" else document


def load_latest(results_dir: Path) -> dict[str, Any]:
    (latest,) = results_dir.glob("*_latest.json")
    return load_result(latest)
