"""Runs the groups named on the command line, or all of them, and prints tables. `--write` updates the manual."""

import importlib
import re
import sys

from benchmarks.figure import ROOT

GROUPS = (
    "gemm",
    "farrow",
    "farrow_routed",
    "dft",
    "fft",
    "fft_routed",
    "dsp",
    "color_detect",
    "dataflow",
    "conv",
    "bottleneck",
    "examples",
    "floats",
    "procedures",
    "transforms",
    "budget",
    "budget_peers",
    "budget_area",
    "budget_routed",
    "language",
    "networks",
    "large_networks",
    "onnx_models",
    "trained_network",
    "unrolled",
    "soc",
    "litex",
    "boards",
    "asic",
    "limits",
    "turns",
    "demo",
    "xc7",
    "timing",
    "held_out",
)


def main(arguments: list[str]) -> int:
    chosen = [name for name in arguments if name != "--write"]
    if unknown := [name for name in chosen if name not in GROUPS]:
        print(f"There is no group {unknown[0]}. Choose from: {' '.join(GROUPS)}", file=sys.stderr)
        return 2
    missed = 0
    for name in chosen or GROUPS:
        rows = ["| Figure | Measured | Target |", "|---|---|---|"]
        print(f"\n## {name}\n", *rows, sep="\n", flush=True)
        for figure in importlib.import_module(f"benchmarks.{name}").figures():
            rows.append(figure.row())
            print(rows[-1], flush=True)
            missed += not figure.met
        if "--write" in arguments:
            _write(name, rows)
    return int(missed > 0)


def _write(group: str, rows: list[str]) -> None:
    """Replace the table that follows the group's marker, on whichever page of the manual has it."""
    marker = f"<!-- make bench ARGS={group} -->\n"
    for page in (ROOT / "docs").glob("*.md"):
        before, found, after = page.read_text().partition(marker)
        if found:
            page.write_text(before + marker + "\n".join(rows) + "\n" + re.sub(r"\A(\|.*\n)*", "", after))


sys.exit(main(sys.argv[1:]))
