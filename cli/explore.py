"""The `explore` command."""

from typing import Annotated

from typer import Option

from tilewright.cli import options as o
from tilewright.cli.console import command
from tilewright.cli.groups import BenchOptions, RoutingOptions, with_groups

_BUDGETS, _RUNNING = "Budgets", "Running"
Budget = Annotated[
    int | None, Option(metavar="N", help="The most that a design may take.", rich_help_panel=_BUDGETS)
]


@with_groups
def explore(
    design: o.Design,
    folder: o.Folder,
    *,
    parameters: Annotated[
        list[str] | None,
        Option("-p", "--parameter", metavar="KEY=A,B,...", help="A parameter, and the values to try."),
    ] = None,
    config: o.Config = None,
    socket: o.Socket = "axi",
    target: o.Target = o.TARGET,
    clock: o.Clock = None,
    calibration: o.Calibration = None,
    settings: o.Settings = None,
    inputs: o.Inputs = None,
    seed: o.Seed = 0,
    simulator: o.Simulator = "verilator",
    bus: BenchOptions,
    max_luts: Budget = None,
    max_ffs: Budget = None,
    max_dsps: Budget = None,
    max_brams: Budget = None,
    prune: Annotated[
        bool, Option(help="Skip the points that predictions rule out.", rich_help_panel=_BUDGETS)
    ] = True,
    routing: RoutingOptions,
    jobs: Annotated[
        int | None,
        Option(
            "-j",
            "--jobs",
            metavar="N",
            help="Points at once; one a core by default.",
            rich_help_panel=_RUNNING,
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Give up on a point after this.", rich_help_panel=_RUNNING),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Measure on this Dask cluster.", rich_help_panel=_RUNNING)
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Sweep parameters, mark the Pareto front, and name the fastest design that fits."""
    from tilewright import flow
    from tilewright.cli import tables
    from tilewright.flow.exploring.output import summary

    budgets = {"luts": max_luts, "ffs": max_ffs, "dsps": max_dsps, "brams": max_brams}
    with command(as_json) as console:
        found = flow.explore(
            design,
            o.assigned("-p", parameters),
            folder,
            o.grouped("--in", inputs),
            o.registers(settings),
            config=config,
            target=target or o.TARGET,
            clock=clock,
            socket=socket,
            calibration=calibration,
            budgets={key: most for key, most in budgets.items() if most is not None},
            prune=prune,
            jobs=jobs,
            timeout=timeout,
            scheduler=scheduler,
            progress=console.progress,
            simulator=simulator,
            seed=seed,
            **vars(bus),
            **vars(routing),
        )
        facts = found.to_json() | {"reused": found.reused, "files": list(map(str, found.files))}
        console.show(facts, tables.with_files(summary(found), found.files), passed=found.passed)
