"""Runs the job in job.json on the Verilog in the folder above, with random stalls, and checks every output bit.

The expected bits come from Tilewright's software model of the design, and not from an independent reference.

    python run.py [icarus|verilator]

It needs cocotb 2 and the simulator on PATH, or else Tilewright, whose copy of the simulator it then takes.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from cocotb_tools.runner import get_runner

HERE = Path(__file__).resolve().parent
_PROGRAMS = {"icarus": "iverilog", "verilator": "verilator"}


def stored(entry: str | dict[str, str]) -> bytes:
    """Data that job.json holds in hexadecimal, or whose file it names."""
    return bytes.fromhex(entry) if isinstance(entry, str) else (HERE / entry["file"]).read_bytes()


def problems(simulator: str, folder: Path) -> list[str]:
    job = json.loads((HERE / "job.json").read_text())
    print("".join(f"Warning: {warning}\n" for warning in job["warnings"]), end="")
    if job["fault"]:
        return [
            "The stored job ends with a fault, so it has no outputs to check. Use `tilewright sim` with --in."
        ]
    if not any(job["expected"].values()) and not job["readings"]:
        return ["job.json expects no output, so a run would check nothing."]
    (folder / "plan.json").write_text(json.dumps(job["plan"]))
    for name, entry in job["inputs"].items():
        (folder / name).write_bytes(stored(entry))
    runner, log = get_runner(simulator), folder / "log"
    runner.build(
        sources=[shutil.copy(HERE / name, folder / f"{n}.v") for n, name in enumerate(job["sources"])],
        includes=[HERE.parent / "rtl"],
        hdl_toplevel=job["top"],
        build_dir=folder,
        build_args=["--timing", "-Wno-fatal", "-Wno-lint", "-Wno-style"] if simulator == "verilator" else [],
        timescale=("1ns", "1ps"),
    )
    runner.test("tilewright_bench", job["top"], hdl_toplevel_lang="verilog", log_file=log)
    found = [line[6:] for line in log.read_text().splitlines() if line.startswith("FAULT ")]
    if not (folder / "seen.json").exists():
        return [f"the simulation did not finish:\n{log.read_text()}"]
    (seen,) = json.loads((folder / "seen.json").read_text())
    if not seen["complete"] or seen.get("status"):
        return [*found, f"the job did not end well: {seen}"]
    print(f"The job took {seen['cycles']} cycles, stalls included.")
    print("Its outputs are compared with those of Tilewright's software model, stored in job.json.")
    for name, expected in job["readings"].items():
        if (read := seen["counters"][name]) != expected:
            found.append(f"the status register {name} reads {read}, not {expected}")
    for name in sorted({*job["expected"], *(path.name for path in folder.glob("*.hex"))}):
        if (actual := (folder / name).read_text()) != (
            expected := stored(job["expected"].get(name, "")).hex()
        ):
            place = next((n for n, digit in enumerate(actual) if expected[n : n + 1] != digit), len(actual))
            found.append(f"{name} differs from the software model, first at hex digit {place}")
    return found


def main() -> int:
    simulator = sys.argv[1] if len(sys.argv) > 1 else "icarus"
    if simulator not in _PROGRAMS:
        print(f"The simulator must be icarus or verilator, not {simulator!r}.", file=sys.stderr)
        return 2
    try:
        from tilewright.toolchain import require

        os.environ.update(require(simulator).env)
    except ImportError:
        if not shutil.which(_PROGRAMS[simulator]):
            print(f"{_PROGRAMS[simulator]} is not on PATH. Install it first.", file=sys.stderr)
            return 3
    with tempfile.TemporaryDirectory() as folder:
        found = problems(simulator, Path(folder))
    print("\n".join([*found, "FAILED" if found else "PASSED"]))
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
