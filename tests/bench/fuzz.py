"""Fuzzes our own parsers with libFuzzer, under ASan and UBSan."""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.project import BUILD_DIR, ROOT, Project, forward
from tests.support.results import load_latest
from tools.lint import clang_flags

FOLDER = BUILD_DIR / "fuzz"
PARSERS = ["keyword", "recording", "baseline", "result"]
# These are compiled again, with clang. All else comes from the build's libraries.
INSTRUMENTED = """
    tests/bench/fuzz_parsers.cc proto/shared/text.cc server/plan/keyword.cc
    worker/executor/recording/format.cc cli/compare/known_failures.cc cli/compare/signature.cc
    cli/compare/run_outcomes.cc server/page/run_page.cc server/report/result_reader.cc
    server/report/case_record.cc server/report/scorecard.cc server/report/causes.cc
    server/report/readiness.cc server/report/report.cc server/report/markdown.cc
""".split()  # noqa: SIM905
# The last two keep the layouts and symbol names of the libraries, which GCC built with no ASan.
FLAGS = ["-O1", "-g1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
FLAGS += ["-DNDEBUG_SANITIZER", "-fclang-abi-compat=17"]
CLANG = ["clang", "--driver-mode=g++"]  # The environment has no clang++.
CORES = len(os.sched_getaffinity(0))


def build() -> Path:
    entries = json.loads((BUILD_DIR / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}

    def compile_one(source: str) -> Path:
        built = FOLDER / f"{source.replace('/', '_')}.o"
        flags = [*clang_flags(commands[ROOT / source]), *FLAGS]
        subprocess.check_call(["ccache", *CLANG, *flags, "-c", ROOT / source, "-o", built])
        return built

    FOLDER.mkdir(exist_ok=True)
    with ThreadPoolExecutor(CORES) as pool:
        objects = list(pool.map(compile_one, INSTRUMENTED))
    listing = ["ninja", "-C", BUILD_DIR, "-t", "commands", "-s", "bin/torchcts"]
    words = subprocess.check_output(listing, text=True).split()
    libraries = [word for word in words if re.search(r"\.(a|so[.\d]*)$|^-l|-rpath", word)]
    link = [*CLANG, *clang_flags("g++"), *FLAGS, *objects, *libraries, "-o", FOLDER / "parsers"]
    subprocess.check_call(link, cwd=BUILD_DIR)
    return FOLDER / "parsers"


def first_inputs(folder: Path) -> dict[str, list[str]]:
    """What the product itself writes, since mutation finds few valid files from nothing."""
    project = Project(folder)
    project.use_sim("wrong_value:sin,missing:cos,segfault:tan")
    cases = [forward(name) for name in ("abs", "sin", "cos", "tan")]
    project.run(*cases, forward("abs", "int64")).expect(1)
    project.torchcts("baseline", "update", "-o", "known.txt").expect(0)
    noted = "# Why.\nopinfo/exp/forward/float32 crash,hang flaky # Note.\r\n"
    header, *entries, end = (
        (ROOT / "contracts/recordings/decoder_training.recording").read_text().splitlines(True)
    )
    return {
        "keyword": ["add", "not (a or b) and c", "test_op[clean-add-torch.float32] or not not x"],
        "recording": [header + entry + end for entry in entries],
        "baseline": [(folder / "known.txt").read_text() + noted],
        "result": [
            project.artifact("*_history/*.json").read_text(),
            json.dumps(load_latest(project.results_dir)),
            project.artifact("*_latest.json").read_text(),
        ],
    }


def fuzz(program: Path, parser: str, inputs: list[str], seconds: int) -> bool:
    corpus = FOLDER / parser / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(inputs):
        (corpus / str(number)).write_text(text)
    done = subprocess.run(
        [program, corpus, f"-max_total_time={seconds}", "-timeout=20"],
        cwd=corpus.parent,
        # protobuf's library does not mark its containers as its headers do.
        env={**os.environ, "TORCHCTS_FUZZ": parser, "ASAN_OPTIONS": "detect_container_overflow=0"},
        capture_output=True,
        errors="replace",
    )
    if totals := re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr):
        print(f"{parser}: {totals[1]} inputs in {seconds} s reached {totals[2]} edges", flush=True)
    if done.returncode != 0:
        log = [line[:300] for line in done.stderr.splitlines() if not line.startswith("#")]
        print(f"{parser} failed; its input is in {corpus.parent}", *log[-60:], sep="\n", flush=True)
    return done.returncode == 0


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev bench fuzz", description=__doc__)
    parser.add_argument("--only", action="append", choices=PARSERS, help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    options = parser.parse_args(arguments)
    program = build()
    with tempfile.TemporaryDirectory() as folder:
        inputs = first_inputs(Path(folder))
    with ThreadPoolExecutor(CORES) as pool:
        jobs = [
            pool.submit(fuzz, program, name, inputs[name], options.seconds)
            for name in options.only or PARSERS
        ]
    return 0 if all(job.result() for job in jobs) else 1
