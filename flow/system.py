"""The `soc` command: firmware on a simulated RISC-V system that holds the design."""

from dataclasses import replace
from pathlib import Path

from tilewright.flow.building import for_job
from tilewright.flow.jobs import Inputs, Settings, doubts, job_parts
from tilewright.flow.sources import blaming_user_code
from tilewright.flow.text import cautions, exactness, pairs, sections
from tilewright.sim import Options, Progress
from tilewright.sim.system import MOST_CYCLES, SystemResult, run_system


@blaming_user_code()
def soc(
    design: object,
    inputs: Inputs = None,
    settings: Settings = None,
    *,
    firmware: str | Path | None = None,
    interrupt: bool = False,
    max_cycles: int | None = None,
    seed: int = 0,
    stall: float = 0.0,
    mem_latency: int = 20,
    waves: Path | None = None,
    progress: Progress | None = None,
) -> SystemResult:
    """Run one job on the CPU and through the C driver, or else the user's `firmware`."""
    accelerator, inputs, settings = for_job(design, inputs, settings, dma=True)
    arrays, words = job_parts(accelerator, inputs, settings)
    result = run_system(
        accelerator,
        arrays,
        words,
        Options(seed=seed, stall=stall, mem_latency=mem_latency, waves=waves),
        firmware=Path(firmware) if firmware else None,
        interrupt=interrupt,
        max_cycles=MOST_CYCLES if max_cycles is None else max_cycles,
        progress=progress,
    )
    return replace(result, warnings=[*result.warnings, *doubts(accelerator.design.origin, arrays)])


def system_text(result: SystemResult) -> str:
    """The console, and then the verdict."""
    cpu, accelerator = result.cpu_cycles, result.accelerator_cycles
    facts = {"Firmware": "PASSED" if result.passed else "FAILED"}
    facts["Outputs"] = exactness(result.exactness)
    if cpu is not None:
        facts["CPU"] = f"{cpu:,} cycles"
    if accelerator is not None:
        inside = f", {result.hardware_cycles:,} of them in the hardware" if result.hardware_cycles else ""
        facts["Accelerator"] = f"{accelerator:,} cycles{inside}"
    if cpu and accelerator:
        facts["Speed-up"] = f"{cpu / accelerator:,.1f}"
    facts["Tools"] = ", ".join(f"{name} {version}" for name, version in result.tools.items())
    return sections(
        result.printed.rstrip(),
        result.console.rstrip(),
        pairs(facts),
        "\n".join(result.faults),
        cautions((), result.warnings),
    )
