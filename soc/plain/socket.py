"""A stream design on plain ports: data and a valid bit, and whatever else the design cannot do without."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from pydantic import BaseModel, ConfigDict, Field

from tilewright.errors import InputError
from tilewright.hdl.streams import delayed
from tilewright.hls.interface.design import Design, Job
from tilewright.hls.values.expr import Register
from tilewright.hls.values.stream_port import StreamPort
from tilewright.soc.register_map import RegisterMap
from tilewright.soc.socket import Socket
from tilewright.soc.streams import stream_ports

if TYPE_CHECKING:
    from tilewright.soc.accelerator import Accelerator

ILLEGAL = "illegal"


class PlainOptions(BaseModel):
    """Build-time parameters of the plain socket."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    latency: int | None = Field(default=None, ge=1, le=4096, description="Pad the latency to so many cycles")
    ready: bool = Field(
        default=False, description="Give every stream a ready, so that the outputs can be held"
    )
    last: bool = Field(default=False, description="Give every stream a last, which ends a packet")


class PlainSocket(Socket):
    """Adds no register, but to pad the latency."""

    name, Options, folder = "plain", PlainOptions, Path(__file__).parent
    resets_high, has_bus, has_defaults = True, False, False
    bench = "tilewright_streams:StreamBench"
    bench_lacks = ("Illegal", "Aborted", "bus_error", "write_ahead")

    @classmethod
    def platform(cls, options: Any) -> Mapping[str, Any]:
        return {"settings": "ports", "ready": options.ready, "last": options.last}

    @classmethod
    def fit(cls, design: Design, name: str | None, options: BaseModel) -> Socket:
        assert isinstance(options, PlainOptions)
        if design.uses_memory:
            has = "has a memory port" if design.origin.uses_memory else "needs DMA here, to reach memory"
            raise InputError(f"{design.name} {has}, and the plain socket has only streams. Use --socket axi.")
        return cls(design, name or design.name, options)

    def __init__(self, design: Design, top: str, options: PlainOptions) -> None:
        self.design, self.top, self.options, self.signals = design, top, options, design.signals
        self.registers = RegisterMap.of(design)
        self.streams = [replace(axis, has_last=self.signals.last) for axis in stream_ports(design, "bytes")]
        self.parameters = options.model_dump()
        self.latency, self._padding = self._latency(), (options.latency or 0) - (self.signals.latency or 0)
        self._members = {"clk": In(1), "rst": In(1)}
        for axis in self.streams:
            for name, member in self.ports_of(axis.port, axis.is_input).items():
                self._add(axis.port.name + name, member)
        for register in design.registers:
            self._add(register.name, In(Shape(register.type.width, register.type.signed)))
        if any(map(_is_limited, design.registers)):
            self._add(ILLEGAL, Out(1))
        for reading in design.readings:
            self._add(reading.name, Out(Shape(reading.type.width, reading.type.signed)))
            self._add(f"{reading.name}_clear", In(1))
        for probe in design.probes:
            self._add(probe.name, Out(1))
        self.signature = wiring.Signature(self._members)
        self.usage = self._usage()

    def _latency(self) -> int | None:
        design, own, wanted = self.design, self.signals.latency, self.options.latency
        if wanted and own is None:
            why = (
                "with ready=true its outputs can be held"
                if self.options.ready
                else "it changes the rate, or stalls"
            )
            raise InputError(f"The latency of {design.name} is not fixed, since {why}. Leave latency out.")
        if wanted and own and wanted < own:
            raise InputError(
                f"{design.name} has a latency of {own} at {design.platform.clock_mhz:g} MHz, so it cannot be padded to "
                f"{wanted}. Give latency={own} or more, or lower --clock."
            )
        return wanted or own

    def _add(self, name: str, member: wiring.Member) -> None:
        if self._members.setdefault(name, member) is not member or name == "LATENCY":
            raise InputError(
                f"The plain socket would have two ports called {name}. Rename yours, as to my_{name}."
            )

    def _usage(self) -> str:
        signals = self.signals
        sentences = [
            "It runs from reset. A beat moves on a clock edge with its valid high, and its ready if it has one."
        ]
        if self.latency:
            sentences.append(
                f"Its latency is {self.latency} cycles, from the edge that takes an input to the one that takes its "
                "result. The module's parameter `LATENCY` says so, and cannot be changed."
            )
        if signals.together:
            sentences.append("The inputs are taken together: each is ready while all the others are valid.")
        if self.design.registers:
            sentences.append(
                "Hold the registers' ports still within a packet or frame."
                if signals.gated
                else "The registers' ports may change in any cycle."
                + " Each sample meets the values of the cycle in which it was taken." * bool(self.latency)
            )
        return " ".join(sentences)

    def ports_of(self, port: StreamPort, is_input: bool) -> dict[str, wiring.Member]:
        """By what follows the stream's name."""
        along, signals = In if is_input else Out, self.signals
        one_number = port.lanes == port.type.words == 1
        members = {
            "": along(Shape(port.type.bits * port.lanes, one_number and port.type.signed)),
            "_valid": along(1),
        }
        if (signals.input_ready or signals.together) if is_input else signals.output_ready:
            members["_ready"] = along.flip()(1)
        for name, shape in port.layout.members.items() if signals.last else ():
            members |= {f"_{name}": along(shape)} if name != "data" else {}
        return members

    def wire(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        for axis in self.streams:
            name = axis.port.name
            outer = {end: getattr(top, name + end) for end in self.ports_of(axis.port, axis.is_input)}
            if axis.is_input:
                joined = (port for port in self.design.inputs if port.name != name and self.signals.together)
                others = Cat(getattr(top, f"{port.name}_valid") for port in joined).all()
                _wire_input(m, outer, getattr(core.inputs, name), others)
            else:
                _wire_output(m, outer, getattr(core.outputs, name), max(self._padding, 0), name)
        checks = []
        for register in self.design.registers:
            value = getattr(top, register.name)
            if _is_limited(register):
                checks.append(legal := _is_legal(register, value))
                value = Mux(legal, value, min(max(register.default, register.low), register.high))
            m.d.comb += getattr(core.settings, register.name).eq(value)
        if checks:
            m.d.sync += (illegal := Signal(name="is_illegal")).eq(~Cat(checks).all())
            m.d.comb += getattr(top, ILLEGAL).eq(illegal)
        for number, reading in enumerate(self.design.readings):
            m.d.comb += getattr(top, reading.name).eq(getattr(core.readings, reading.name))
            m.d.comb += core.restarts[number].eq(getattr(top, f"{reading.name}_clear"))
        for probe, condition in zip(self.design.probes, core.probes, strict=True):
            m.d.sync += (seen := Signal(name=f"{probe.name}_seen")).eq(condition)
            m.d.comb += getattr(top, probe.name).eq(seen)

    def deliverables(self, accelerator: Accelerator, job: Job) -> dict[str, str]:
        return {}

    def annotate(self, verilog: str) -> str:
        """Verilog-2005 has no error at elaboration, but for a module that does not exist."""
        if not self.latency:
            return verilog
        lines = (
            f"parameter LATENCY = {self.latency};",
            f"generate if (LATENCY != {self.latency}) begin : latency_is_fixed",
            f"  {self.top}_must_be_generated_again_with_that_latency error ();",
            "end endgenerate",
        )
        head = rf"^module {self.top}\([^;]*;"
        return re.sub(
            head, lambda found: "\n  ".join([found[0], *lines]), verilog, count=1, flags=re.MULTILINE
        )

    def why_unused(self, key: str) -> str:
        if key == "commit":
            return "On the plain socket, registers that change in one cycle take effect together. Leave commit out."
        return super().why_unused(key)


def _is_limited(register: Register) -> bool:
    """Whether its port can hold an illegal value."""
    return (register.low, register.high, register.multiple) != (register.type.low, register.type.high, 1)


def _is_legal(register: Register, value: Value) -> Value:
    spare = register.multiple.bit_length() - 1
    return (value >= register.low) & (value <= register.high) & (value[:spare] == 0)


def _wire_input(m: Module, outer: Mapping[str, Value], inner: stream.Interface, others: Value) -> None:
    """`others` says that the inputs which are taken with this one are valid."""
    absent = {"last": Const(0), "keep": Const(-1)}
    for name, _ in inner.payload.shape():
        given = (
            outer["" if name == "data" else f"_{name}"]
            if name == "data" or "_last" in outer
            else absent[name]
        )
        m.d.comb += inner.payload[name].eq(given)
    m.d.comb += inner.valid.eq(outer["_valid"] & others)
    m.d.comb += [outer["_ready"].eq(inner.ready & others)] if "_ready" in outer else []


def _wire_output(
    m: Module, outer: Mapping[str, Value], inner: stream.Interface, padding: int, name: str
) -> None:
    m.d.comb += inner.ready.eq(outer.get("_ready", 1))
    late = delayed(m, inner, padding, f"{name}_pad")
    m.d.comb += [outer["_valid"].eq(late.valid), outer[""].eq(late.payload.data)]
    m.d.comb += [
        outer[f"_{key}"].eq(late.payload[key]) for key, _ in inner.payload.shape() if f"_{key}" in outer
    ]
