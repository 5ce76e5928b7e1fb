"""Runs firmware on the RISC-V system, under Verilator."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.files import read_text
from tilewright.hls.interface.design import Arrays, Design, Job
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.ieee import from_bits, to_bits
from tilewright.hls.values.types import Words
from tilewright.sim.exactness import nearness
from tilewright.sim.firmware import compile_firmware, cpu_verilog
from tilewright.sim.harness import BENCH
from tilewright.sim.litex import litex_soc
from tilewright.sim.options import Options
from tilewright.sim.result import Nearness, compare
from tilewright.sim.scratch import scratch_folder
from tilewright.sim.simulators import build
from tilewright.soc import Accelerator
from tilewright.soc.layouts import MemoryLayout, layouts
from tilewright.soc.litex import LitexSocket
from tilewright.soc.system import (
    TOP,
    PlacedJob,
    check_fits,
    firmware_sources,
    place_job,
    ram_base,
    system_verilog,
)
from tilewright.toolchain.progress import Progress, told

MOST_CYCLES = 200_000_000
_FIGURES = ("cpu_cycles", "accelerator_cycles", "hardware_cycles", "mismatches")


@dataclass(kw_only=True)
class SystemResult:
    """What the firmware did. A figure that it did not report is None."""

    cpu_cycles: int | None = None
    accelerator_cycles: int | None = None
    """By the CPU's counter, round the driver's call."""
    hardware_cycles: int | None = None
    """By the accelerator's own counter."""
    mismatches: int | None = None
    exit_status: int | None = None
    total_cycles: int = 0
    console: str = ""
    faults: list[str] = field(default_factory=list)
    exactness: dict[str, Nearness] = field(default_factory=dict)
    printed: str = ""
    """What the function printed."""
    outputs: Arrays = field(default_factory=dict, repr=False)
    tools: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.exit_status == 0 and not self.faults and not self.mismatches

    def to_json(self) -> dict[str, object]:
        facts = {key: value for key, value in vars(self).items() if key != "outputs"}
        return (
            {"passed": self.passed} | facts | {"exactness": {k: asdict(v) for k, v in self.exactness.items()}}
        )


def run_system(
    accelerator: Accelerator,
    inputs: Mapping[str, Words],
    settings: Settings,
    options: Options,
    *,
    firmware: Path | None = None,
    interrupt: bool = False,
    max_cycles: int = MOST_CYCLES,
    progress: Progress | None = None,
) -> SystemResult:
    """Run the user's `firmware`, or else one job on the CPU and on the accelerator."""
    report = told(progress)
    on_litex = isinstance(check_fits(accelerator), LitexSocket)
    if on_litex and (options.stall or options.mem_latency != Options.mem_latency):
        raise InputError("The LiteX SoC has its own bus and RAM. Leave --stall and --mem-latency out.")
    if max_cycles < 1:
        raise InputError(f"The cycle limit must be at least 1, not {max_cycles}.")
    if firmware:
        if inputs or settings or interrupt:
            raise InputError("Your own firmware makes its own jobs. Leave --in, --set and --interrupt out.")
        read_text(firmware)  # Refuses a missing or binary file before any slow step.
    cpu, result = cpu_verilog(), SystemResult()
    report("Running the model", None)
    placed, design = place_job(accelerator, inputs, settings, options.seed), accelerator.design
    tensors, result.warnings = ([], []) if firmware else (layouts(design), list(placed.job.warnings))
    expected = _expected(design, placed.job, result) if tensors else {}

    def on_line(line: str) -> None:
        kind, _, rest = line.partition(" ")
        if kind == "FIGURE" and int(rest.split()[0]) < len(_FIGURES):
            figure, value = map(int, rest.split())
            setattr(result, _FIGURES[figure], value)
        elif kind == "EXIT":
            result.exit_status = int(rest)
        elif kind == "FAULT":
            result.faults.append(rest)
        elif kind == "CYCLE":
            result.total_cycles = int(rest)
            report(f"Running the firmware: cycle {result.total_cycles:,}", None)

    sources = {"design.v": accelerator.whole_verilog, "cpu.v": cpu, "system.v": system_verilog(accelerator)}
    software = firmware_sources(accelerator, placed, interrupt=interrupt)
    if on_litex:
        report("Building the SoC with LiteX", None)
        sources["soc.v"], headers = litex_soc(accelerator)
        software |= headers
    with scratch_folder(options.waves) as folder:
        report("Compiling the firmware", None)
        program = compile_firmware(folder, software, firmware)
        report("Building for verilator", None)
        built = build("verilator", sources, TOP, waves=options.waves is not None)
        _write_ram(folder, ram_base(accelerator), program, placed, tensors, expected)
        plan = {"latency": options.mem_latency, "stall": int(options.stall * (1 << 32))}
        (folder / "plan.json").write_text(json.dumps(plan | {"most_cycles": max_cycles}))
        built.run(BENCH / "tilewright_system.py", folder, seed=options.seed, on_line=on_line)
        result.console = bytes.fromhex((folder / "console.hex").read_text()).decode(errors="replace")
        if result.exit_status is not None and result.mismatches is not None:
            _judge(result, (folder / "dump.hex").read_text(), placed, tensors, expected)
            result.outputs = design.shown(result.outputs, placed.job)
    if result.exit_status:
        result.faults.insert(0, f"the firmware exited with status {result.exit_status}")
    elif result.exit_status is None and not result.faults:
        result.faults.append(
            f"the firmware still ran after {max_cycles:,} cycles; --max-cycles raises the limit"
        )
    packages = {
        name: version(name)
        for name in ("cocotb", "ziglang", "pythondata-cpu-vexriscv", *["litex"] * on_litex)
    }
    result.tools = {built.tool.name: built.tool.version} | packages
    return result


def _expected(design: Design, job: Job, result: SystemResult) -> Arrays:
    """The reference's outputs, but the model's for those that need only be near them."""
    if not design.reference:
        return design.model(job).outputs
    expected, result.printed = design.referred(job)
    modelled = design.model(job).outputs if design.tolerances else {}
    for name, tolerance in design.tolerances.items():
        result.exactness[name], faults = nearness(name, expected[name], modelled[name], tolerance)
        result.faults += faults
        expected[name] = modelled[name]
    return expected


def _write_ram(
    folder: Path, base: int, program: bytes, placed: PlacedJob, tensors: list[MemoryLayout], expected: Arrays
) -> None:
    runs, dumps = [(base, program)], []
    for layout in (layout for layout in tensors if not layout.tensor.scratch):
        name, type = layout.name, layout.tensor.type
        if layout.is_input:
            runs.append((placed.arrays[name], to_bits(placed.job.inputs[layout.tensor.name], type).tobytes()))
        else:
            runs.append((placed.expected[name], to_bits(expected[layout.tensor.name], type).tobytes()))
            dumps.append(f"{(placed.arrays[name] - base) // 4} {-(-len(runs[-1][1]) // 4)}\n")
    with (folder / "ram.bin").open("wb") as file:
        for address, data in runs:
            words = np.frombuffer(data + bytes(-len(data) % 4), "<u4")
            file.write(
                np.array([(address - base) // 4, len(words)], ">u4").tobytes() + words.astype(">u4").tobytes()
            )
    (folder / "dump.txt").write_text("".join(dumps))


def _judge(
    result: SystemResult, dump: str, placed: PlacedJob, tensors: list[MemoryLayout], expected: Arrays
) -> None:
    """Hold what the accelerator gave to the reference or the model too, in case the CPU's version shares its fault."""
    data, settings = np.frombuffer(bytes.fromhex(dump), ">u4").astype("<u4").tobytes(), placed.job.settings
    for layout in (layout for layout in tensors if not layout.is_input):
        tensor = layout.tensor
        array = np.frombuffer(data, tensor.type_in(settings).dtype, layout.elements.value(settings))
        data = data[array.nbytes + -array.nbytes % 4 :]
        result.outputs[tensor.name] = actual = (
            from_bits(array, tensor.type_in(settings)).reshape(tensor.logical_shape(settings)).copy()
        )
        count, examples = compare(tensor.name, np.asarray(expected[tensor.name]), actual)
        near = result.exactness.setdefault(tensor.name, Nearness(True))
        if count:
            result.exactness[tensor.name] = Nearness(False, None, near.tolerance)
            result.faults.append(
                f"{count} values differ from the reference, or the model where there is none: {examples[0]}"
            )
