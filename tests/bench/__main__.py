"""`./dev bench [NAME [ARGUMENTS...]]...`: the named benchmarks, or all of them."""

from __future__ import annotations

import importlib
import sys

# Each is a module of this folder, whose main(arguments) returns 0 if it met its target.
BENCHMARKS = {
    "speed": "the goals for speed, against TorchCTS 0.4.1 and the floors",
    "mutation": "the share of sim's seeded faults that a run catches",
    "peer": "the faults that TorchCTS 0.4.1 catches, which we must catch too",
    "repro": "the share of sim's faults whose script fails just while the fault is on",
    "causes": "the groups that a report makes of 20 faults at once",
    "models": "recording and replaying Hugging Face's distilgpt2 and resnet-50",
    "clean": "false alarms of the complete template, on cpu and on sim",
    "install": "the packages, on PyPI's PyTorch and with empty caches",
    "lab": "a coordinator under 500 workers and 50 watchers, and with a full store",
    "chaos": "runs whose coordinator, workers and client are killed and frozen at random",
    "page": "the size of a large run's HTML report, and the time until it can be used",
    "fuzz": "our parsers, under libFuzzer",
    "reach": "the operators that each check reaches; rewrites evidence/reach.json",
}


def main(words: list[str]) -> int:
    if words and words[0] not in BENCHMARKS:
        print("usage: ./dev bench [NAME [ARGUMENTS...]]...", file=sys.stderr)
        for name, purpose in BENCHMARKS.items():
            print(f"  {name:10} {purpose}", file=sys.stderr)
        return 0 if words[0] in ("-h", "--help") else 2
    chosen: list[tuple[str, list[str]]] = []
    words = words or list(BENCHMARKS)
    for before, word in zip(["", *words], words, strict=False):
        if word in BENCHMARKS and not before.startswith("-"):  # Not as in `--suite models`.
            chosen.append((word, []))
        else:
            chosen[-1][1].append(word)
    missed = []
    for name, arguments in chosen:
        print(f"== {name}: {BENCHMARKS[name]}", flush=True)
        if importlib.import_module(f"tests.bench.{name}").main(arguments) != 0:
            missed.append(name)
    if missed:
        print(f"missed their targets: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
