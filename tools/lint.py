"""Runs every linter, on the whole tree or on the given files.

clang-tidy's clean verdicts are cached by the content of a file and of the project headers that
it includes, since a cold run takes many minutes.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ["TORCHCTS_BUILD_DIR"])
VERDICTS = Path(os.environ["TORCHCTS_DEV_CACHE"]) / "clang-tidy"
INCLUDE = re.compile(rb'^#include "([^"]+)"', re.MULTILINE)


def project_files() -> list[str]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, text=True).split("\0")
    return [name for name in names if Path(name).is_file()]


@functools.cache
def source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the project headers that it names."""
    text = path.read_bytes().replace(bytes(ROOT) + b"/", b"")
    names = [name.decode() for name in INCLUDE.findall(text)]
    places = [folder / name for name in names for folder in (ROOT, path.parent, BUILD / "proto")]
    return hashlib.sha256(text).digest(), [p.resolve() for p in places if p.is_file()]


def verdict_path(path: Path, flags: list[str]) -> Path:
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    files = [ROOT / ".clang-tidy", path]
    for file in files:
        content, headers = source(file)
        digest.update(content)
        files.extend(header for header in dict.fromkeys(headers) if header not in files)
    return VERDICTS / digest.hexdigest()


def clang_flags(command: str) -> list[str]:
    """A GCC command's flags, less its output and its precompiled header."""
    words = iter(shlex.split(command)[1:])
    flags = [f"--config={os.environ['CONDA_PREFIX']}/bin/x86_64-conda-linux-gnu-clang++.cfg"]
    for word in words:
        if word in ("-o", "-c", "-include"):
            next(words)
        elif word not in ("-Winvalid-pch", "-Werror"):
            flags.append(word)
    return flags


def tidy_one(path: Path, command: str) -> bool:
    flags = clang_flags(command)
    verdict = verdict_path(path, flags)
    if verdict.exists():
        return True
    tool = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    if path.suffix == ".cxx":
        tool.append("--header-filter=.*")  # Libraries are system headers, and stay out.
    done = subprocess.run([*tool, str(path), "--", *flags], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    verdict.touch()
    return True


def tidy(files: list[str]) -> bool:
    VERDICTS.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    # A file that is built as part of a unity batch is checked with its batch.
    batches = {part: unit for unit in commands if unit.suffix == ".cxx" for part in source(unit)[1]}
    paths = list(dict.fromkeys(batches.get(ROOT / file, ROOT / file) for file in files))
    unbuilt = [path for path in paths if path not in commands]
    for path in unbuilt:
        print(f"{path}: no CMake target builds this file")
    jobs = int(os.environ.get("TORCHCTS_JOBS", os.cpu_count() or 1))
    with ThreadPoolExecutor(jobs) as pool:
        built = [path for path in paths if path in commands]
        results = list(pool.map(lambda path: tidy_one(path, commands[path]), built))
    return all(results) and not unbuilt


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="only reformat")
    parser.add_argument("paths", nargs="*", help="files or folders; default: all")
    options = parser.parse_args()
    files = [
        file
        for file in project_files()
        if not options.paths or any(Path(file).is_relative_to(path) for path in options.paths)
    ]

    def ending(*suffixes: str) -> list[str]:
        return [file for file in files if file.endswith(suffixes)]

    cpp, python = ending(".cc", ".h"), ending(".py")
    if options.fix:
        steps = [
            (["clang-format", "-i"], cpp),
            (["ruff", "check", "--quiet", "--fix-only"], python),
            (["ruff", "format", "--quiet"], python),
        ]
    else:
        typed = [file for file in python if not file.startswith(("tests/", "contracts/"))]
        steps = [
            (["clang-format", "--dry-run", "--Werror"], cpp),
            (["ruff", "check", "--quiet"], python),
            (["ruff", "format", "--quiet", "--check"], python),
            (["mypy", "--no-error-summary"], typed),
            (["shellcheck"], ending(".sh") + [f for f in files if f in ("dev", ".ci/run")]),
        ]
    failed = [
        command[0] for command, names in steps if names and subprocess.call([*command, *names])
    ]
    if not options.fix and ending(".proto"):
        for check in (["lint"], ["breaking", "--against", "proto/baseline.binpb"]):
            if subprocess.call(["buf", *check, "proto"]):
                failed.append(f"buf {check[0]}")
    if not options.fix and not tidy(ending(".cc")):
        failed.append("clang-tidy")
    print(f"lint: {', '.join(failed)} failed" if failed else f"lint: {len(files)} files are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
