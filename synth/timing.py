"""The routed clock rate, and the slowest paths in terms of the user's source."""

import gzip
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tilewright.errors import ToolError
from tilewright.hls.interface.design import Design
from tilewright.hls.targets import FABRICS
from tilewright.soc import Accelerator
from tilewright.synth.delays import Delays, Hop
from tilewright.synth.devices import Device
from tilewright.synth.netlist_names import NetlistNames
from tilewright.synth.nextpnr import place_and_route
from tilewright.toolchain.progress import Progress

SHOWN_PATHS = 5


@dataclass(frozen=True)
class PathStep:
    """A named signal on a path. `line`, `source` and `operation` are empty for the socket's own logic."""

    arrival_ns: float
    signal: str
    line: str = ""
    source: str = ""
    operation: str = ""


@dataclass(frozen=True)
class TimedPath:
    delay_ns: float
    wire_ns: float
    """The part of the delay that is routing."""
    steps: list[PathStep]
    """From the register that starts it to the one that ends it."""


@dataclass(frozen=True)
class Routing:
    """What nextpnr reached."""

    device: str
    seed: int
    clock_mhz: float
    fmax_mhz: float
    met: bool
    paths: list[TimedPath]
    """The critical path, and then the slowest into other registers."""
    resources: dict[str, dict[str, int]]
    """What is `used` and `available`, harness included."""
    tools: dict[str, str]


def route(accelerator: Accelerator, device: Device, *, progress: Progress | None = None) -> Routing:
    """Place and route `accelerator` at the clock that it was built for. Raises `DoesNotFit`."""
    clock = accelerator.design.platform.clock_mhz
    folder, tools = place_and_route(
        accelerator.whole_verilog,
        accelerator.top,
        accelerator.ports,
        device,
        clock,
        progress,
        accelerator.seed,
    )
    report = json.loads((folder / "report.json").read_bytes())
    if not report["fmax"]:
        raise ToolError(f"nextpnr found no path between registers in {accelerator.top}.")
    fmax = min(figure["achieved"] for figure in report["fmax"].values())
    resources = FABRICS[device.target].resources
    return Routing(
        device=str(device),
        seed=accelerator.seed,
        clock_mhz=clock,
        fmax_mhz=math.floor(fmax * 100) / 100,
        met=fmax >= clock,
        paths=list(islice(slowest_paths(folder, accelerator.design, device.target), SHOWN_PATHS)),
        resources={resources[kind]: use for kind, use in report["utilization"].items() if kind in resources},
        tools=tools,
    )


def read_delays(folder: Path) -> Delays:
    """From a folder that `place_and_route` gave."""
    with gzip.open(folder / "delays.sdf.gz", "rt", encoding="utf-8") as sdf:
        return Delays(sdf)


def slowest_paths(folder: Path, design: Design, target: str) -> Iterator[TimedPath]:
    """One path for each register, the slowest first."""
    modules = json.loads(gzip.decompress((folder / "netlist.json.gz").read_bytes()))["modules"]
    names = NetlistNames(next(module for module in modules.values() if "top" in module["attributes"]), target)
    delays, seen = read_delays(folder), set()
    for period, end in delays.ends():
        if (register := names.register(end[0])) not in seen:
            seen.add(register)
            hops = delays.path(end)
            wire = sum(hop.wire for hop in hops)
            yield TimedPath(round(period, 2), round(wire, 2), _steps(hops, names, design))


def located(design: Design, arrival_ns: float, signal: str) -> PathStep:
    """The step at `signal`, a dotted path from the top, with the source line behind it."""
    top, *path = signal.split(".")
    found = design.locate(path) if top == "core" else None
    return PathStep(arrival_ns, signal, **(vars(found) if found else {}))


def _steps(hops: Sequence[Hop], names: NetlistNames, design: Design) -> list[PathStep]:
    steps: list[PathStep] = []
    arrival = 0.0
    for index, hop in enumerate(hops):
        arrival += hop.wire + hop.logic
        at_end = index in (0, len(hops) - 1)
        for signal in [names.register(hop.cell)] if at_end else names.wires(hop.cell)[:1]:
            if len(steps) > 1 and steps[-1].signal == signal:
                steps.pop()
            steps.append(located(design, round(arrival, 2), signal))
    return steps
