"""Runs the groups named on the command line, or all of them, and prints Markdown tables."""

import importlib
import sys

GROUPS = (
    "gemm",
    "farrow",
    "dft",
    "color_detect",
    "dataflow",
    "conv",
    "bottleneck",
    "examples",
    "soc",
    "demo",
    "timing",
)


def main(chosen: list[str]) -> int:
    if unknown := [name for name in chosen if name not in GROUPS]:
        print(f"There is no group {unknown[0]}. Choose from: {' '.join(GROUPS)}", file=sys.stderr)
        return 2
    missed = 0
    for name in chosen or GROUPS:
        print(f"\n## {name}\n\n| Figure | Measured | Target |\n|---|---|---|", flush=True)
        for figure in importlib.import_module(f"benchmarks.{name}").figures():
            print(figure.row(), flush=True)
            missed += not figure.met
    return int(missed > 0)


sys.exit(main(sys.argv[1:]))
