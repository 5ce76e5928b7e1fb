"""The `soc` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tilewright.cli import options as o
from tilewright.cli.console import command
from tilewright.errors import InputError


def soc(
    design: o.Design,
    parameters: o.Parameters = None,
    config: o.Config = None,
    name: o.Name = None,
    socket: o.Socket = "axi",
    target: o.Target = "xcup",
    clock: o.Clock = None,
    settings: o.Settings = None,
    inputs: o.Inputs = None,
    outputs: o.Outputs = None,
    seed: o.Seed = 0,
    stall: o.Stall = 0.0,
    mem_latency: o.Latency = 20,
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
        chosen = o.assigned("-p", parameters)
        built = flow.build(
            design, chosen, config=config, name=name, socket=socket, target=target, clock=clock, dma=True
        )
        wanted = o.assigned("--out", outputs)
        if firmware and wanted:
            raise InputError("Your own firmware keeps its own results. Leave --out out, and print them.")
        flow.check_outputs(built, wanted)
        vcd = Path(f"{built.top}.vcd") if waves else None
        result = flow.soc(
            built,
            flow.read_inputs(built, o.grouped("--in", inputs), config=config),
            flow.read_settings(config) | o.registers(settings),
            firmware=firmware,
            interrupt=interrupt,
            max_cycles=max_cycles,
            seed=seed,
            stall=stall,
            mem_latency=mem_latency,
            waves=vcd,
            progress=console.progress,
        )
        files = flow.write_outputs(built, result.outputs, wanted) if result.outputs else []
        shown = tables.with_files(system_text(result), [*files, *filter(None, [vcd])])
        console.show(result.to_json(), shown, passed=result.passed)
