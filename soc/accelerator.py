"""A design in its socket, and the files that describe it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import NotRequired, TypedDict

from amaranth.hdl import Shape
from amaranth.lib import wiring
from pydantic import BaseModel

from tilewright.hdl.verilog import to_verilog
from tilewright.hls.interface.design import Design, Job
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words
from tilewright.soc.axi import AxiOptions
from tilewright.soc.esp import EspOptions
from tilewright.soc.lint import with_waivers
from tilewright.soc.names import check_name
from tilewright.soc.register_map import RegisterMap
from tilewright.soc.registry import SOCKETS
from tilewright.soc.socket import Socket, Top
from tilewright.soc.streams import AxiStreamPort

MANIFEST_FORMAT = 1
Entries = dict[str, dict[str, object]]


class Manifest(TypedDict):
    format: int
    generator: str
    design: str
    top: str
    socket: str
    kind: str
    target: str
    clock_mhz: float
    parameters: dict[str, object]
    ports: Entries
    registers: Entries
    inputs: Entries
    outputs: Entries
    derived: NotRequired[dict[str, str]]
    quantisation: NotRequired[dict[str, object]]


@dataclass(frozen=True)
class ModulePort:
    """One port of the top module."""

    name: str
    direction: str
    width: int


@dataclass(frozen=True, eq=False)
class Accelerator:
    """`design` in the socket that `options` belong to. Raises `InputError` if they do not suit each other."""

    design: Design
    name: str | None = None
    """The top module's name, if it is not the design's."""
    options: BaseModel = field(default_factory=AxiOptions)
    parameters: Mapping[str, object] = field(default_factory=dict)
    """The generator's parameters as JSON values, for the record."""
    seed: int = field(default=1, kw_only=True)
    """For place and route."""
    rebuild: "Callable[[Mapping[str, float], Sequence[str]], Accelerator] | None" = field(
        default=None, kw_only=True, repr=False
    )
    """Compiles the same design with other `Platform.margins_ns` and `Platform.in_logic`."""

    def __post_init__(self) -> None:
        check_name(self.stem, "module")
        for port in (*self.design.inputs, *self.design.outputs):
            check_name(getattr(port, "label", port.name), "port")
        for slot in (*self.registers.settings, *self.registers.counters, *self.registers.readings):
            check_name(slot.name, "register")

    @cached_property
    def wrapper(self) -> Socket:
        """The socket, fitted to the design."""
        # A socket that extends another comes after it.
        *_, kind = (kind for kind in SOCKETS.values() if isinstance(self.options, kind.Options))
        return kind.fit(self.design, self.name, self.options)

    @property
    def stem(self) -> str:
        """`NAME`: what files and the drivers' identifiers start with."""
        return self.design.name if self.name is None else self.name

    @property
    def socket(self) -> str:
        return self.wrapper.name

    @property
    def in_turn(self) -> bool:
        return self.wrapper.in_turn

    @property
    def top(self) -> str:
        return self.wrapper.top

    @property
    def signature(self) -> wiring.Signature:
        return self.wrapper.signature

    @property
    def registers(self) -> RegisterMap:
        return self.wrapper.registers

    @property
    def streams(self) -> Sequence[AxiStreamPort]:
        return self.wrapper.streams

    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        """`Design.job`, with the registers that the socket fixes."""
        return self.wrapper.job(inputs, settings, seed)

    def predict(self, job: Job, *, mem_latency: int = 20) -> int:
        """`Design.predict`, for this socket's memory."""
        return self.design.predict(job, mem_latency=mem_latency, in_turn=self.in_turn)

    @cached_property
    def ports(self) -> list[ModulePort]:
        directions = {wiring.In: "input", wiring.Out: "output"}
        return [
            ModulePort("_".join(path), directions[member.flow], Shape.cast(member.shape).width)
            for path, member in self.signature.members.flatten()
            if member.is_port
        ]

    @cached_property
    def verilog(self) -> str:
        """The text of `NAME.v`."""
        target = TARGETS[self.design.platform.target]
        # Stream ports lead to the long pipelines in which a shared reset pin costs most.
        plain = target.shares_reset and bool(self.streams)
        text = to_verilog(
            Top(self.wrapper),
            self.top,
            memory_modules=target.standard_cells,
            plain_flops=plain,
            adders_in_dsp=target.adders_in_dsp,
        )
        return self._header() + with_waivers(self.wrapper.annotate(text))

    @cached_property
    def manifest(self) -> Manifest:
        """The contents of `NAME.json`."""
        design, platform = self.design, self.design.platform
        padded = {(axis.is_input, axis.port.name): axis.describe() for axis in self.streams}
        manifest: Manifest = {
            "format": MANIFEST_FORMAT,
            "generator": f"tilewright {version('tilewright')}",
            "design": design.name,
            "top": self.top,
            "socket": self.socket,
            "kind": design.kind,
            "target": platform.target,
            "clock_mhz": platform.clock_mhz,
            "parameters": dict(self.parameters) | dict(self.wrapper.parameters),
            "ports": {p.name: {"direction": p.direction, "width": p.width} for p in self.ports},
            "registers": {slot.name: slot.describe() for slot in self.registers.slots},
            "inputs": {p.name: p.describe() | padded.get((True, p.name), {}) for p in design.inputs},
            "outputs": {p.name: p.describe() | padded.get((False, p.name), {}) for p in design.outputs},
        }
        if design.quantisation:
            manifest["quantisation"] = dict(design.quantisation)
        for ports, entries in ((design.inputs, manifest["inputs"]), (design.outputs, manifest["outputs"])):
            for port in (port for port in ports if isinstance(port, Tensor)):
                dtype = design.dtypes.get(port.label)
                marks = {
                    "in_place": port.name in design.in_place,
                    "scratch": port.scratch,
                    "dtype": dtype and dtype.name,
                }
                entries[port.name] |= {key: value for key, value in marks.items() if value}
        for name, tolerance in design.tolerances.items():
            manifest["outputs"][name]["tolerance"] = tolerance
        if self.wrapper.derived is not None:
            manifest["derived"] = {name: str(expr) for name, expr in self.wrapper.derived.items()}
        return manifest

    def files(self) -> dict[str, str]:
        """The Verilog and the manifest, by file name."""
        return {
            f"{self.stem}.v": self.verilog,
            f"{self.stem}.json": json.dumps(self.manifest, indent=2) + "\n",
        }

    def _header(self) -> str:
        manifest = self.manifest
        lines = [
            f"Module {self.top}, generated by {manifest['generator']} for {manifest['target']} "
            f"at {manifest['clock_mhz']:g} MHz.",
            "Reset is synchronous and active low; one cycle is enough.",
        ]
        # JSON keeps a value on one line of ASCII. Tools obey comments that begin with certain words, so
        # every line that holds the user's text begins with a dash.
        sections = {
            "Parameters": [f"{key} = {json.dumps(value)}" for key, value in manifest["parameters"].items()],
            "Ports": [f"{p.direction:<6} {p.width:>4}  {p.name}" for p in self.ports],
            "Registers": [
                f"0x{s.offset:03X} {s.access:<3} {s.width:>2}  {s.name}" for s in self.registers.slots
            ],
        }
        for title, entries in sections.items():
            if entries:
                lines += ["", title, *(f"- {entry}" for entry in entries)]
        return "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"


@dataclass(frozen=True, eq=False)
class EspAccelerator(Accelerator):
    """`design` in the ESP socket, with the options `esp`."""

    esp: EspOptions = field(default_factory=EspOptions)

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", self.esp)
        super().__post_init__()
