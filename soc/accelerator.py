"""A design in its socket, and the files that describe it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import NotRequired, TypedDict

from amaranth.hdl import Shape, Value
from amaranth.lib import wiring
from pydantic import BaseModel

from tilewright.errors import InputError
from tilewright.hdl.verilog import Foreign, to_verilog
from tilewright.hls.interface.design import Design, Job
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Words
from tilewright.hls.values.verilog_module import defined_in
from tilewright.soc import foreign
from tilewright.soc.axi import AxiOptions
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
    latency: NotRequired[int]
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
        padding = (self.wrapper.latency or 0) - (self.design.signals.latency or 0)
        return self.design.predict(job, mem_latency=mem_latency, in_turn=self.in_turn) + padding

    @cached_property
    def ports(self) -> list[ModulePort]:
        directions = {wiring.In: "input", wiring.Out: "output"}
        return [
            ModulePort("_".join(path), directions[member.flow], Shape.cast(member.shape).width)
            for path, member in self.signature.members.flatten()
            if member.is_port
        ]

    @cached_property
    def _written(self) -> tuple[str, list[Foreign]]:
        target, found = TARGETS[self.design.platform.target], dict[object, Foreign]()
        # Stream ports lead to the long pipelines in which a shared reset pin costs most.
        plain = target.shares_reset and bool(self.streams)
        text = to_verilog(
            Top(self.wrapper),
            self.top,
            memory_modules=target.standard_cells,
            plain_flops=plain,
            adders_in_dsp=target.adders_in_dsp,
            on_foreign=lambda module: found.update({module.declared or module: module}),
        )
        files = foreign.files_of(found.values())
        for name in defined_in(files):
            if re.search(rf"^module {re.escape(name)}\(", text, re.MULTILINE):
                raise InputError(
                    f"Your Verilog has a module {name}, and so would the design. Give it another name, such as "
                    f"--name {self.stem}_top."
                )
        return text, list(found.values())

    @cached_property
    def verilog(self) -> str:
        """The text of `NAME.v`."""
        return self._header() + with_waivers(self.wrapper.annotate(self._written[0]))

    @property
    def foreign(self) -> list[Foreign]:
        """The modules that it instantiates and the user wrote."""
        return self._written[1]

    @property
    def foreign_files(self) -> dict[str, bytes]:
        return foreign.files_of(self.foreign)

    @property
    def sources(self) -> list[str]:
        """The files that a tool must read, by their paths in the output folder."""
        return [
            f"{self.stem}.v",
            *(f"{foreign.FOLDER}/{name}" for name in foreign.compiled(self.foreign_files)),
        ]

    @cached_property
    def whole_verilog(self) -> str:
        """The text of all `sources`."""
        return self.verilog + foreign.joined(self.foreign_files)

    def component(self) -> wiring.Component:
        """A fresh copy for an Amaranth design. It runs in the `sync` domain, and has the other ports of `NAME.v`."""
        return Top(self.wrapper, own_clock=False)

    def amaranth_verilog(self) -> str:
        """The same module as in `NAME.v`, as Amaranth's own back end writes it."""
        from amaranth.back import verilog

        top = Top(self.wrapper)
        ports = {
            "_".join(map(str, path)): (Value.cast(port), None) for path, _, port in top.signature.flatten(top)
        }
        return verilog.convert(top, name=self.top, ports=ports, emit_src=False)

    @cached_property
    def manifest(self) -> Manifest:
        """The contents of `NAME.json`."""
        design, platform = self.design, self.design.platform
        padded = {(axis.is_input, axis.port.name): axis.describe() for axis in self.streams}
        registers = {slot.name: slot.describe() for slot in self.registers.slots}
        if not self.wrapper.has_bus:
            padded = {key: {"interface": key[1]} for key in padded}
            registers = {
                s.name: registers[s.name] | {"offset": None}
                for s in (*self.registers.settings, *self.registers.readings)
            }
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
            "registers": registers,
            "inputs": {p.name: p.describe() | padded.get((True, p.name), {}) for p in design.inputs},
            "outputs": {p.name: p.describe() | padded.get((False, p.name), {}) for p in design.outputs},
        }
        if self.wrapper.latency:
            manifest["latency"] = self.wrapper.latency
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

    def files(self) -> dict[str, str | bytes]:
        """The Verilog, with any of the user's, and the manifest, by their paths."""
        manifest = {**self.manifest, **({"sources": self.sources} if self.foreign_files else {})}
        return {
            f"{self.stem}.v": self.verilog,
            f"{self.stem}.json": json.dumps(manifest, indent=2) + "\n",
            **{f"{foreign.FOLDER}/{name}": content for name, content in self.foreign_files.items()},
        }

    def _header(self) -> str:
        manifest = self.manifest
        lines = [
            f"Module {self.top}, generated by {manifest['generator']} for {manifest['target']} "
            f"at {manifest['clock_mhz']:g} MHz.",
            f"Reset is synchronous and active {'high' if self.wrapper.resets_high else 'low'}; one cycle is enough.",
        ]
        # JSON keeps a value on one line of ASCII. Tools obey comments that begin with certain words, so
        # every line that holds the user's text begins with a dash.
        sections = {
            "Parameters": [f"{key} = {json.dumps(value)}" for key, value in manifest["parameters"].items()],
            "Needs": self.sources[1:],
            "Ports": [f"{p.direction:<6} {p.width:>4}  {p.name}" for p in self.ports],
            "Registers": [
                f"0x{s.offset:03X} {s.access:<3} {s.width:>2}  {s.name}"
                for s in self.registers.slots
                if self.wrapper.has_bus
            ],
        }
        for title, entries in sections.items():
            if entries:
                lines += ["", title, *(f"- {entry}" for entry in entries)]
        return "".join(f"// {line}".rstrip() + "\n" for line in lines) + "\n"
