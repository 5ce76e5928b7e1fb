"""The commands. Each imports `flow` only when it runs, so that help and usage errors come at once."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli import options as o
from tilewright.cli.board import board
from tilewright.cli.completion import designs
from tilewright.cli.console import command
from tilewright.cli.explore import explore
from tilewright.cli.groups import (
    BenchOptions,
    BoardOptions,
    CellOptions,
    ClosingOptions,
    ExampleOptions,
    HardwareOptions,
    JobOptions,
    RoutingOptions,
    waves_file,
    with_groups,
)
from tilewright.cli.importing import import_weights
from tilewright.cli.system import soc
from tilewright.errors import InputError
from tilewright.errors.limits import MAX_CYCLES

app = typer.Typer(
    no_args_is_help=True,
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
    design: Annotated[
        str | None, typer.Argument(metavar="[DESIGN]", help="The design to describe.", autocompletion=designs)
    ] = None,
    parameters: o.Parameters = None,
    config: o.Config = None,
    socket: o.Socket = "axi",
    target: o.Target = o.TARGET,
    clock: o.Clock = None,
    calibration: o.Calibration = None,
    settings: o.ExampleSettings = None,
    inputs: o.ExampleInputs = None,
    ir: Annotated[
        bool, typer.Option("--ir", help="Print its loops as written, and after each transform.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Show the shipped designs, or one design's parameters, registers and data."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        given, choices = (
            o.assigned("-p", parameters),
            {"socket": socket, "target": target or o.TARGET, "clock": clock},
        )
        if design is None and ir:
            raise InputError("--ir needs a design, as in `tilewright list FILE.py --ir`.")
        if design is None and (settings or inputs):
            raise InputError(
                "--in and --set need a function, as in `tilewright list FILE.py:NAME --in x=x.npy`."
            )
        example = ExampleOptions(settings, inputs).choices(design or "")["example"]
        if design is None:
            summaries = flow.list_designs()
            console.show({"designs": summaries}, tables.designs(summaries))
        elif ir:
            steps = flow.forms(
                design, given, calibration=calibration, config=config, example=example, **choices
            )
            console.show(
                {"forms": [{"step": name, "text": text} for name, text in steps]},
                "\n".join(f"# {name}\n{text}" for name, text in steps).rstrip(),
            )
        else:
            found = flow.describe(
                design, given, calibration=calibration, config=config, example=example, **choices
            )
            console.show(found.to_json(), tables.description(found))


@app.command()
@with_groups
def generate(
    hardware: HardwareOptions, example: ExampleOptions, folder: o.Folder, as_json: o.Json = False
) -> None:
    """Write the Verilog, its drivers, its packaging and a bench. Needs no outside program."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        built = hardware.build(example)
        files = flow.generate(built, folder)
        console.show({"top": built.top, "files": list(map(str, files))}, tables.with_files("", files))


@app.command()
@with_groups
def model(
    hardware: HardwareOptions,
    job: JobOptions,
    accuracy: o.Accuracy = False,
    max_cycles: o.MaxCycles = MAX_CYCLES,
    as_json: o.Json = False,
) -> None:
    """Run the bit-exact software model."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        built = hardware.build(job)
        inputs, settings = job.read(built, hardware.config)
        result = flow.model(built, inputs, settings, seed=job.seed, max_cycles=max_cycles)
        data, shown = result.to_json(), tables.modelled(result)
        if accuracy:
            choices = {
                **hardware.choices(),
                "example": job.choices(hardware.design, hardware.calibration)["example"],
            }
            found = flow.accuracy(**choices, inputs=inputs, settings=settings, seed=job.seed)
            data, shown = data | {"accuracy": found.to_json()}, tables.with_accuracy(shown, found)
        console.show(data, tables.with_files(shown, job.write(built, result.outputs)))


@app.command()
@with_groups
def sim(
    hardware: HardwareOptions,
    job: JobOptions,
    *,
    simulator: o.Simulator = "verilator",
    bus: BenchOptions,
    waves: o.Waves = False,
    on_board: BoardOptions,
    port: o.Port = None,
    as_json: o.Json = False,
) -> None:
    """Simulate the generated Verilog under cocotb, and compare it with the design's reference, or else its model."""
    from tilewright import flow
    from tilewright.cli import tables
    from tilewright.flow import text

    with command(as_json) as console:
        system = on_board.build(hardware, job)
        built = system.accelerator if system else hardware.build(job)
        vcd = waves_file(Path(), built) if waves else None
        result = flow.sim(
            system or built,
            *job.read(built, hardware.config),
            port=port,
            progress=console.progress,
            simulator=simulator,
            seed=job.seed,
            waves=vcd,
            **vars(bus),
        )
        files = [*job.write(built, result.outputs), *filter(None, [vcd])]
        console.show(
            result.to_json(), tables.with_files(text.simulation(result), files), passed=result.passed
        )


@app.command()
@with_groups
def synth(
    hardware: HardwareOptions,
    example: ExampleOptions,
    routing: RoutingOptions,
    closing: ClosingOptions,
    cells: CellOptions,
    require_clock: o.RequireClock = False,
    as_json: o.Json = False,
) -> None:
    """Show the area by block and, with --pnr or --liberty, the clock rate."""
    from tilewright import flow
    from tilewright.cli import tables
    from tilewright.flow import text
    from tilewright.formats.generated import check_replaceable, write_generated

    with command(as_json) as console:
        routing = replace(routing, pnr=routing.pnr or (require_clock and not cells.liberty))
        built = cells.build(hardware, example)
        name = f"{built.stem}.closure.json"
        if closing.close:
            check_replaceable(Path(), {name: ""})
        result = flow.synth(built, progress=console.progress, **vars(routing), **vars(closing), **vars(cells))
        saved = write_generated(Path(), {name: result.closure.text}) if result.closure else []
        shown = tables.with_files(text.area(result), saved)
        failed = result.over_budget or (require_clock and result.missed_clock)
        console.show(result.to_json(), shown, passed=not failed)


@app.command()
@with_groups
def run(
    hardware: HardwareOptions,
    *,
    folder: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="DIR", help="Where to write; build/NAME by default."),
    ] = None,
    job: JobOptions,
    simulator: o.Simulator = "verilator",
    bus: BenchOptions,
    waves: o.Waves = False,
    routing: RoutingOptions,
    closing: ClosingOptions,
    cells: CellOptions,
    require_clock: o.RequireClock = False,
    as_json: o.Json = False,
) -> None:
    """Generate, simulate and synthesize, and write a report."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        built = cells.build(hardware, job)
        folder = folder or Path("build", built.top)
        vcd = waves_file(folder, built) if waves else None
        inputs, settings = job.read(built, hardware.config)
        report = flow.run(
            built,
            folder,
            inputs,
            settings,
            progress=console.progress,
            simulator=simulator,
            seed=job.seed,
            waves=vcd,
            **vars(bus),
            **vars(closing),
            **vars(cells),
            **vars(replace(routing, pnr=routing.pnr or (require_clock and not cells.liberty))),
        )
        files = [*report.files, *job.write(built, report.sim.outputs), *filter(None, [vcd])]
        passed = report.passed and not (require_clock and report.synth.missed_clock)
        console.show(
            report.to_json(), tables.with_files(report.to_text(schedules=False), files), passed=passed
        )


app.command()(explore)
app.command()(soc)
app.command()(board)
app.command("import")(import_weights)


@app.command()
def tools(
    install: Annotated[bool, typer.Option("--install", help="Install those that are missing.")] = False,
    clean: Annotated[bool, typer.Option("--clean", help="Empty the cache of all but the programs.")] = False,
    as_json: o.Json = False,
) -> None:
    """Show, and install, the outside programs, and show or clean the cache."""
    from tilewright import flow
    from tilewright.cli import tables

    with command(as_json) as console:
        cache, found = flow.cache_status(clean=clean), flow.tools(install=install)
        data: dict[str, object] = {tool.name: asdict(tool) for tool in found}
        console.show(data | ({"cache": asdict(cache)} if clean else {}), tables.tools(found, cache))
