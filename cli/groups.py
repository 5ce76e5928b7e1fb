"""Options that belong together, which a command takes as one argument."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.cli import options as o
from tilewright.errors import InputError
from tilewright.errors.limits import MAX_CYCLES
from tilewright.formats.documents import Json

if TYPE_CHECKING:
    from numpy import ndarray
    from numpy.typing import ArrayLike

    from tilewright.flow import Accelerator, BoardSystem


@dataclass(frozen=True)
class ExampleOptions:
    """The data from which a plain function takes its types and shapes, for a command that runs no job."""

    settings: o.ExampleSettings = None
    inputs: o.ExampleInputs = None

    def parts(self) -> tuple[Json, Json]:
        files = {name: list(map(Path, names)) for name, names in o.grouped("--in", self.inputs).items()}
        return files, o.registers(self.settings)

    def choices(self, design: str, calibration: Path | None = None) -> Json:
        """The `design`, its `calibration` and the `example` for `flow.build`."""
        from tilewright.flow.examples import merged

        return {"design": design, "calibration": calibration, "example": merged(*self.parts())}


@dataclass(frozen=True)
class HardwareOptions:
    design: o.Design
    parameters: o.Parameters = None
    config: o.Config = None
    name: o.Name = None
    socket: o.Socket = "axi"
    target: o.Target = o.TARGET
    clock: o.Clock = None
    closure: o.Closure = None
    calibration: o.Calibration = None

    def build(self, data: ExampleOptions, *, dma: bool = False) -> "Accelerator":
        from tilewright import flow

        return flow.build(**{**self.choices(), **data.choices(self.design, self.calibration)}, dma=dma)

    def choices(self) -> Json:
        """The arguments of `flow.build`."""
        return vars(self) | {
            "parameters": o.assigned("-p", self.parameters),
            "target": self.target or o.TARGET,
        }


@dataclass(frozen=True)
class BoardOptions:
    board: o.Board = None
    device: o.BoardDevice = None
    baud: o.Baud = None
    memory: o.Memory = None

    def build(self, hardware: HardwareOptions, data: ExampleOptions) -> "BoardSystem | None":
        """None if no board is asked for."""
        from tilewright import flow

        given = {key: value for key, value in vars(self).items() if value is not None}
        if self.board is None:
            if given:
                raise InputError(f"--{min(given)} is for a board. Add one, as in --board ulx3s.")
            return None
        choices = dict(hardware.choices())
        if choices.pop("socket") != "axi" or choices.pop("closure"):
            raise InputError("A board has its own bus and its own routing. Leave --socket and --closure out.")
        del choices["target"]
        system = flow.build_board(
            **{**choices, **data.choices(hardware.design, hardware.calibration)}, **given
        )
        if hardware.target not in (None, system.board.target):
            raise InputError(
                f"The {system.board.title}'s target is {system.board.target}. Leave --target out."
            )
        return system


@dataclass(frozen=True)
class JobOptions(ExampleOptions):
    settings: o.Settings = None
    inputs: o.Inputs = None
    outputs: o.Outputs = None
    seed: o.Seed = 0

    def choices(self, design: str, calibration: Path | None = None) -> Json:
        """Only a plain function takes the job as its example."""
        from tilewright.flow.examples import split
        from tilewright.flow.sources import find_generator

        generator = find_generator(design, calibration)
        return {"design": generator, "calibration": None, "example": split(generator, *self.parts())[0]}

    def read(
        self, built: "Accelerator", config: Path | None
    ) -> "tuple[Mapping[str, ArrayLike], Mapping[str, ArrayLike]]":
        """The inputs and the settings. The outputs are checked too, so that no run is wasted on a bad one."""
        from tilewright import flow

        settings, design = flow.read_settings(config) | o.registers(self.settings), built.design
        if design.sample is None:
            arrays = flow.read_inputs(built, o.grouped("--in", self.inputs), config=config)
        else:
            # A plain function's arguments are its example, and so its default job.
            arrays, settings = {}, {k: v for k, v in settings.items() if k.endswith("_address")}
        flow.check_outputs(built, o.assigned("--out", self.outputs))
        return arrays, settings

    def write(self, built: "Accelerator", results: "dict[str, ndarray]") -> list[Path]:
        from tilewright import flow

        return flow.write_outputs(built, results, o.assigned("--out", self.outputs)) if results else []


@dataclass(frozen=True)
class BusOptions:
    stall: o.Stall = 0.0
    mem_latency: o.Latency = 20


@dataclass(frozen=True)
class BenchOptions(BusOptions):
    max_cycles: o.MaxCycles = MAX_CYCLES


@dataclass(frozen=True)
class RoutingOptions:
    pnr: o.Pnr = False
    device: o.Device = None
    speed: o.Speed = None


@dataclass(frozen=True)
class ClosingOptions:
    close: o.Close = False
    tries: o.Tries = None


@dataclass(frozen=True)
class CellOptions:
    liberty: o.Liberty = None
    macros: o.Macros = None
    dont_use: o.DontUse = None

    def build(self, hardware: HardwareOptions, data: ExampleOptions) -> "Accelerator":
        return replace(hardware, target=hardware.target or ("asic" if self.liberty else None)).build(data)


def waves_file(folder: Path, built: "Accelerator") -> Path:
    """Where `--waves` writes. It replaces the waveform of an earlier run, and never one from the user's own bench."""
    from tilewright.formats.generated import check_replaceable

    check_replaceable(folder, {(name := f"{built.top}.vcd"): ""})
    return folder / name


def _is_group(annotation: object) -> bool:
    return is_dataclass(annotation)


def with_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass among a command's arguments."""
    own = inspect.signature(function).parameters.values()
    groups: dict[str, type] = {each.name: each.annotation for each in own if _is_group(each.annotation)}
    flat = [
        part.replace(kind=part.KEYWORD_ONLY)
        for each in own
        for part in (
            inspect.signature(each.annotation).parameters.values() if each.name in groups else [each]
        )
    ]

    @wraps(function)
    def call(**values: object) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        function(**values)

    vars(call)["__signature__"] = inspect.Signature(flat)
    call.__annotations__ = {part.name: part.annotation for part in flat}
    return call
