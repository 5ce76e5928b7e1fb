"""Runs jobs on the generated Verilog, under cocotb."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tilewright.errors import InputError
from tilewright.sim.harness import TEST, TOP, bench_modules, harness_sources
from tilewright.sim.modules import check_modules
from tilewright.sim.options import AnyJob, Options
from tilewright.sim.result import Result
from tilewright.sim.scratch import scratch_folder
from tilewright.sim.simulators import build
from tilewright.sim.stream_files import StreamFile
from tilewright.sim.timeline import read_timeline
from tilewright.sim.trial import Trial
from tilewright.soc import Accelerator
from tilewright.soc.foreign import joined
from tilewright.toolchain.progress import Progress, told


def simulate(
    accelerator: Accelerator,
    job: AnyJob,
    options: Options | None = None,
    *,
    verilog: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Run one job. `verilog` stands in for the accelerator's own, and must have the same ports."""
    return simulate_jobs(accelerator, [job], options, verilog=verilog, progress=progress)[0]


def simulate_jobs(
    accelerator: Accelerator,
    jobs: Sequence[AnyJob],
    options: Options | None = None,
    *,
    verilog: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Run `jobs` one after another with no reset between. Those after a job that hangs fail unrun."""
    options = options or Options()
    asked = [type(job).__name__ for job in jobs] + [key for key, value in vars(options).items() if value]
    if lacking := [name for name in asked if name in accelerator.wrapper.bench_lacks]:
        raise InputError(
            f"The bench of a {accelerator.design.kind} design on the {accelerator.socket.upper()} socket "
            f"has no {lacking[0]}. Leave it out."
        )
    told(progress)("Running the model", None)
    trials = [Trial(accelerator, job, options) for job in jobs]
    return run_trials(accelerator, trials, options, verilog, progress)


def run_trials(
    accelerator: Accelerator,
    trials: list[Trial],
    options: Options,
    verilog: str | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Run them on the Verilog of `accelerator`. They may be those of other designs that have the same."""
    report = told(progress)
    activity = accelerator.design.activity() if options.timeline else None
    if accelerator.foreign:
        report("Checking your Verilog modules", None)
        trials[0].result.faults[:0] = check_modules(accelerator, options)
    sources = {
        "design.v": (accelerator.verilog if verilog is None else verilog) + joined(accelerator.foreign_files)
    }
    sources |= harness_sources(accelerator, activity)
    report(f"Building for {options.simulator}", None)
    built = build(options.simulator, sources, TOP, waves=options.waves is not None, harness=True)

    report("Simulating", 0.0)
    predicted = sum(trial.result.predicted_cycles for trial in trials) / (1 - options.output_stall)
    faults: list[list[str]] = [[] for _ in trials]
    current, intervals = 0, []

    def on_line(line: str) -> None:
        nonlocal current
        kind, _, rest = line.partition(" ")
        if kind == "JOB":
            current = int(rest)
        elif kind == "FAULT" and rest not in faults[current]:
            faults[current].append(rest)
        elif kind == "TIMELINE" and current == 0:
            intervals.append(rest)
        elif kind == "PROGRESS":
            report("Simulating", min(int(rest) / max(predicted, 1), 0.99))

    with scratch_folder(options.waves) as folder:
        write_plan(folder, accelerator, trials, options)
        for name, text in bench_modules(accelerator).items():
            (folder / name).write_text(text)
        built.run(folder / TEST, folder, seed=options.seed, on_line=on_line)
        report("Comparing", None)
        _judge(folder, trials, faults)
    if activity:
        trials[0].result.timeline = read_timeline(intervals, activity)
    for trial in trials:
        trial.result.tools = {built.tool.name: built.tool.version, "cocotb": version("cocotb")}
    return [trial.result for trial in trials]


def write_plan(folder: Path, accelerator: Accelerator, trials: list[Trial], options: Options) -> None:
    """Leave in `folder` what the cocotb test and the harness read."""
    random = np.random.default_rng(options.seed)
    names = ["memory.bin", *(StreamFile(axis).file for axis in accelerator.streams if axis.is_input)]
    limits: dict[str, int] = {}
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in names}
        jobs = [trial.prepare(files, limits, random) for trial in trials]
    if options.write_ahead:
        for job, following in pairwise(jobs):
            if job.reset_after is None:
                job.writes_during, following.writes = following.writes, []
    knobs = {
        "seed": options.seed % (1 << 32),
        "stall": int(options.stall * (1 << 32)),
        "sink_stall": int(options.output_stall * (1 << 32)),
        "latency": options.mem_latency,
        "lazy": int(options.lazy_ready),
    }
    if error := options.bus_error:
        knobs |= {f"bad_{error.channel}": error.index, "bad_response": 2 if error.response == "SLVERR" else 3}
    registers = accelerator.registers
    plan = {
        "bench": accelerator.wrapper.bench,
        "offsets": {slot.name: slot.offset for slot in registers.fixed},
        "counters": {
            s.name: s.offset
            for s in registers.slots
            if s in (*registers.counters, *registers.readings) or s.name == "error_line"
        },
        "restarts": [] if accelerator.design.uses_memory else [slot.offset for slot in registers.readings],
        "settling": accelerator.design.settling,
        "defaults": registers.writes({}) if any(job.reset_after for job in jobs) else [],
        "knobs": knobs,
        "jobs": list(map(vars, jobs)),
    }
    (folder / "plan.json").write_text(json.dumps(plan))


def _judge(folder: Path, trials: list[Trial], faults: list[list[str]]) -> None:
    seen = json.loads((folder / "seen.json").read_text())
    with ExitStack() as stack:
        files = {path.name: stack.enter_context(path.open("rb")) for path in folder.glob("*.hex")}
        for trial, saw, found in zip(trials, seen, faults, strict=False):
            trial.judge(files, SimpleNamespace(**saw), found)
    for trial in trials[len(seen) :]:
        trial.result.faults.append("not run, because an earlier job did not end")
