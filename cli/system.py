"""The `soc` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tilewright.cli import options as o
from tilewright.cli.console import command
from tilewright.cli.groups import BusOptions, HardwareOptions, JobOptions, waves_file, with_groups
from tilewright.errors import InputError


@with_groups
def soc(
    hardware: HardwareOptions,
    job: JobOptions,
    bus: BusOptions,
    waves: o.Waves = False,
    firmware: Annotated[
        Path | None, Option(metavar="FILE.c", help="Your own program, to run instead.")
    ] = None,
    interrupt: Annotated[
        bool, Option("--interrupt", help="Wait for the interrupt, and do not poll.")
    ] = False,
    max_cycles: Annotated[
        int | None, Option(metavar="N", help="Give up after this many cycles; 200 million by default.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Run firmware on a simulated RISC-V system that holds the design."""
    from tilewright import flow
    from tilewright.cli import tables
    from tilewright.flow.system import system_text

    with command(as_json) as console:
        if firmware and job.outputs:
            raise InputError("Your own firmware keeps its own results. Leave --out out, and print them.")
        built = hardware.build(job, dma=True)
        vcd = waves_file(Path(), built) if waves else None
        result = flow.soc(
            built,
            *job.read(built, hardware.config),
            firmware=firmware,
            interrupt=interrupt,
            max_cycles=max_cycles,
            seed=job.seed,
            waves=vcd,
            progress=console.progress,
            **vars(bus),
        )
        files = [*job.write(built, result.outputs), *filter(None, [vcd])]
        console.show(result.to_json(), tables.with_files(system_text(result), files), passed=result.passed)
