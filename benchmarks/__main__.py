"""`python -m benchmarks [PART...]` prints a Markdown table. docs/benchmark.md has the method."""

import argparse
import importlib
import subprocess
import sys

from gradharness.run.notes import environment

PARTS = (
    "sweep",
    "throughput",
    "latency",
    "safe_ops",
    "drop_ins",
    "large_matrices",
    "transformer",
    "detection",
    "regressions",
    "tracing",
    "scaling",
    "trust",
    "calibration",
    "untried",
    "liger",
    "watching",
    "from_cold",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        for row in importlib.import_module(f"benchmarks.{arguments.here}").measure():
            print(row, flush=True)
        return
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"unknown part {part!r}: choose from {', '.join(PARTS)}")
    facts = environment({})
    print(f"{facts['cpu']}, {facts['platform']}, Python {facts['python']}\n")
    print("| Measure | Result | Target | Met |\n|---|---|---|---|", flush=True)
    for part in arguments.parts or PARTS:
        # A process for each part, so that none inherits another's settings or memory.
        subprocess.run([sys.executable, "-m", "benchmarks", "--here", part], check=True)


main()
