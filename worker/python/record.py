"""Records the installed PyTorch's samples as calls, one file a dtype.

Prints its progress as JSON lines. Run it with PYTHONHASHSEED=0, or the samples' order varies.
"""

from __future__ import annotations

import argparse
import fcntl
import functools
import gc
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import corpus_file


@functools.cache
def load_samples() -> Any:
    """Imports PyTorch's sample databases, which takes seconds."""
    warnings.simplefilter("ignore")
    sys.path.insert(0, os.getcwd())  # The PyTorch that the executor's host finds.
    import torch

    del sys.path[0]
    import samples

    gc.freeze()  # Or every collection walks the databases.
    torch.set_num_threads(1)
    # Random samples seed themselves, and seeding every kind of device is slow.
    torch.manual_seed = torch.default_generator.manual_seed
    # Fills what `empty` returns, so that no recording holds stale memory.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    return samples


def record_dtype(folder: Path, dtype: str, force: bool) -> None:
    def progress(done: int, total: int) -> None:
        if done % 10 == 0 or done == total:
            print(json.dumps({"dtype": dtype, "done": done, "total": total}), flush=True)

    path = folder / f"{dtype}.calls"
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Another process may have recorded it while we waited.
        if force or not corpus_file.is_whole(path):
            samples = load_samples()
            samples.record(getattr(samples.torch, dtype), progress).save(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="the corpus folder")
    parser.add_argument("--force", action="store_true", help="record what is there again")
    parser.add_argument("dtypes", nargs="+")
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        for dtype in options.dtypes:
            record_dtype(options.out, dtype, options.force)
    except OSError as error:
        print(
            f"cannot write the samples to {options.out}: {error.strerror}. "
            "Make room there, or set TORCHCTS_CACHE_DIR to a folder that you can write.",
            file=sys.stderr,
        )
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
