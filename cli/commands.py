"""The commands. Each imports `flow` only when it runs, so that help and usage errors come at once."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli import options as o
from tilewright.cli.console import command
from tilewright.cli.explore import explore
from tilewright.cli.importing import import_weights
from tilewright.cli.system import soc

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tilewright {version('tilewright')}")
        raise typer.Exit


@app.callback()
def _tilewright(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Generate, simulate and synthesize accelerators that are written in Python."""


@app.command("list")
def list_designs(
    design: Annotated[str | None, typer.Argument(metavar="[DESIGN]", help="The design to describe.")] = None,
    parameters: o.Parameters = None,
    config: o.Config = None,
    target: o.Target = "xcup",
    clock: o.Clock = None,
    as_json: o.Json = False,
) -> None:
    """Show the shipped designs, or one design's parameters, registers and data."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        if design is None:
            summaries = flow.list_designs()
            console.show({"designs": summaries}, tables.designs(summaries))
        else:
            found = flow.describe(
                design, o.assigned("-p", parameters), config=config, target=target, clock=clock
            )
            console.show(found.to_json(), tables.description(found))


@app.command()
def generate(
    design: o.Design,
    folder: o.Folder,
    parameters: o.Parameters = None,
    config: o.Config = None,
    name: o.Name = None,
    socket: o.Socket = "axi",
    target: o.Target = "xcup",
    clock: o.Clock = None,
    as_json: o.Json = False,
) -> None:
    """Write the Verilog, its drivers, its packaging and a bench. Needs no outside program."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        chosen = o.assigned("-p", parameters)
        built = flow.build(
            design, chosen, config=config, name=name, socket=socket, target=target, clock=clock
        )
        files = flow.generate(built, folder)
        console.show({"top": built.top, "files": list(map(str, files))}, tables.with_files("", files))


@app.command()
def model(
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
    as_json: o.Json = False,
) -> None:
    """Run the bit-exact software model."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        chosen = o.assigned("-p", parameters)
        built = flow.build(
            design, chosen, config=config, name=name, socket=socket, target=target, clock=clock
        )
        wanted = o.assigned("--out", outputs)
        flow.check_outputs(built, wanted)
        arrays = flow.read_inputs(built, o.grouped("--in", inputs), config=config)
        result = flow.model(built, arrays, flow.read_settings(config) | o.registers(settings), seed=seed)
        files = flow.write_outputs(built, result.outputs, wanted)
        console.show(result.to_json(), tables.with_files(tables.modelled(result), files))


@app.command()
def sim(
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
    simulator: o.Simulator = "verilator",
    stall: o.Stall = 0.0,
    mem_latency: o.Latency = 20,
    waves: o.Waves = False,
    as_json: o.Json = False,
) -> None:
    """Simulate the generated Verilog under cocotb, and compare it with NumPy."""
    from tilewright import flow
    from tilewright.cli import tables
    from tilewright.flow import text

    with command(as_json) as console:
        chosen = o.assigned("-p", parameters)
        built = flow.build(
            design, chosen, config=config, name=name, socket=socket, target=target, clock=clock
        )
        wanted = o.assigned("--out", outputs)
        flow.check_outputs(built, wanted)
        arrays = flow.read_inputs(built, o.grouped("--in", inputs), config=config)
        vcd = Path(f"{built.top}.vcd") if waves else None
        result = flow.sim(
            built,
            arrays,
            flow.read_settings(config) | o.registers(settings),
            progress=console.progress,
            simulator=simulator,
            seed=seed,
            stall=stall,
            mem_latency=mem_latency,
            waves=vcd,
        )
        files = flow.write_outputs(built, result.outputs, wanted) if result.outputs else []
        shown = tables.with_files(text.simulation(result), [*files, *filter(None, [vcd])])
        console.show(result.to_json(), shown, passed=result.passed)


@app.command()
def synth(
    design: o.Design,
    parameters: o.Parameters = None,
    config: o.Config = None,
    name: o.Name = None,
    socket: o.Socket = "axi",
    target: o.Target = "xcup",
    clock: o.Clock = None,
    pnr: o.Pnr = False,
    device: o.Device = None,
    speed: o.Speed = None,
    require_clock: o.RequireClock = False,
    as_json: o.Json = False,
) -> None:
    """Show the area by block and, with --pnr, the routed clock rate."""
    from tilewright import flow
    from tilewright.flow import text

    with command(as_json) as console:
        chosen = o.assigned("-p", parameters)
        built = flow.build(
            design, chosen, config=config, name=name, socket=socket, target=target, clock=clock
        )
        result = flow.synth(
            built, pnr=pnr or require_clock, device=device, speed=speed, progress=console.progress
        )
        console.show(result.to_json(), text.area(result), passed=not (require_clock and result.missed_clock))


@app.command()
def run(
    design: o.Design,
    folder: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Where to write; build/NAME by default."),
    ] = None,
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
    simulator: o.Simulator = "verilator",
    stall: o.Stall = 0.0,
    mem_latency: o.Latency = 20,
    waves: o.Waves = False,
    pnr: o.Pnr = False,
    device: o.Device = None,
    speed: o.Speed = None,
    require_clock: o.RequireClock = False,
    as_json: o.Json = False,
) -> None:
    """Generate, simulate and synthesize, and write a report."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        chosen = o.assigned("-p", parameters)
        built = flow.build(
            design, chosen, config=config, name=name, socket=socket, target=target, clock=clock
        )
        wanted = o.assigned("--out", outputs)
        flow.check_outputs(built, wanted)
        arrays = flow.read_inputs(built, o.grouped("--in", inputs), config=config)
        folder = folder or Path("build", built.top)
        vcd = folder / f"{built.top}.vcd" if waves else None
        report = flow.run(
            built,
            folder,
            arrays,
            flow.read_settings(config) | o.registers(settings),
            progress=console.progress,
            simulator=simulator,
            seed=seed,
            stall=stall,
            mem_latency=mem_latency,
            waves=vcd,
            pnr=pnr or require_clock,
            device=device,
            speed=speed,
        )
        files = flow.write_outputs(built, report.sim.outputs, wanted) if report.sim.outputs else []
        shown = tables.with_files(
            report.to_text(schedules=False), [*report.files, *files, *filter(None, [vcd])]
        )
        passed = report.passed and not (require_clock and report.synth.missed_clock)
        console.show(report.to_json(), shown, passed=passed)


app.command()(explore)
app.command()(soc)


app.command("import")(import_weights)


@app.command()
def tools(
    install: Annotated[bool, typer.Option("--install", help="Install those that are missing.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show, and install, the outside programs."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        found = flow.tools(install=install)
        console.show({tool.name: asdict(tool) for tool in found}, tables.tools(found))
