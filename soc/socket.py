"""What a socket is, and the top module that every one of them fills in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from amaranth.hdl import ClockDomain, Module, ResetSignal
from amaranth.lib import wiring
from pydantic import BaseModel

from tilewright.hls.interface.design import Design, Job
from tilewright.hls.values.expr import Expr, Settings
from tilewright.hls.values.types import Words
from tilewright.soc.register_map import RegisterMap
from tilewright.soc.streams import AxiStreamPort

if TYPE_CHECKING:
    from tilewright.soc.accelerator import Accelerator

EVENTS = ("valid", "ready", "irq", "done")
"""How the names end of the outputs that the other side acts on."""


class Socket(Protocol):
    """One design on one kind of bus. Inherit from this to get the defaults."""

    name: ClassVar[str]
    Options: ClassVar[type[BaseModel]]
    """Its build-time parameters."""
    folder: ClassVar[Path]
    """Holds its `templates/`, and in `bench/` the Verilog models and cocotb modules of its bench."""
    in_turn: ClassVar[bool] = False
    """Whether its memory serves one request at a time."""
    has_streams: ClassVar[bool] = True
    """If not, a stream design is put between DMA engines first."""
    has_defaults: ClassVar[bool] = True
    """Whether reset gives the registers their defaults."""
    has_bus: ClassVar[bool] = True
    """If not, each register is a port, and only the bench uses their offsets."""
    resets_high: ClassVar[bool] = False
    usage: str
    """A sentence for the data sheet on how to run the design."""
    harness: ClassVar[str] = "harness.v"
    """The template that extends the bench's `top.v`."""
    bench: ClassVar[str]
    """As `module:Class`, the `Bench` that runs a job in that harness."""
    bench_lacks: ClassVar[Sequence[str]] = ()
    """The options and kinds of job of `tilewright.sim` that it cannot serve."""

    design: Design
    top: str
    signature: wiring.Signature
    """The top module's ports. The clock comes first, and then the reset."""
    registers: RegisterMap
    parameters: Mapping[str, object]
    """The options that mean something for this design, as JSON values."""
    streams: Sequence[AxiStreamPort] = ()
    derived: Mapping[str, Expr] | None = None
    """The design's registers that software does not set, if the socket can work any out."""
    latency: int | None = None
    """If it is fixed, and the socket states it."""

    @classmethod
    def platform(cls, options: Any) -> Mapping[str, Any]:
        """The fields of `Platform` that a design must be compiled with. `options` has at least those of `Options`."""
        return {"in_turn": cls.in_turn}

    @classmethod
    def fit(cls, design: Design, name: str | None, options: BaseModel) -> Socket:
        """The socket for `design`, named `name` if the user chose one. Raises `InputError` if it cannot serve it."""

    def wire(self, m: Module, top: wiring.Component, core: wiring.Component) -> None:
        """Add to `m` all that lies between the ports of `top` and those of `core`."""

    def deliverables(self, accelerator: Accelerator, job: Job) -> Mapping[str, str | bytes]:
        """Its own files, such as drivers, by their paths. `job` is the one that test programs hold."""

    def annotate(self, verilog: str) -> str:
        """`verilog` with the attributes that the socket's tools read."""
        return verilog

    def job(self, inputs: Mapping[str, Words], settings: Settings, seed: int) -> Job:
        """`Design.job`, with the registers that the socket fixes."""
        return self.design.job(inputs, settings, seed=seed)

    def why_unused(self, key: str) -> str:
        """What to tell a user who gave `key`, which is not among `parameters`."""
        return f"{key} means nothing on the {self.name} socket. Leave it out, or change --socket."


class Top(wiring.Component):
    """The top module, with the ports of `socket.signature`. It adds no latency, and limits no rate.

    Each of `EVENTS` is gated by reset. A register alone would show its old value in the first cycle of reset, and a
    neighbour that is not being reset would then lose a beat, or take one. Without `own_clock` it has no clock or reset
    port, and runs in its parent's `sync` domain.
    """

    def __init__(self, socket: Socket, *, own_clock: bool = True) -> None:
        self._socket, self._own_clock = socket, own_clock
        super().__init__(dict(list(socket.signature.members.items())[0 if own_clock else 2 :]))

    def elaborate(self, platform: None) -> Module:
        m, ports, reset = Module(), list(self.signature.flatten(self)), ResetSignal(allow_reset_less=True)
        if self._own_clock:
            (_, _, clock), (_, _, pin), *ports = ports
            m.domains.sync = domain = ClockDomain()
            m.d.comb += [domain.clk.eq(clock), domain.rst.eq(pin if self._socket.resets_high else ~pin)]
        m.submodules.core = core = self._socket.design.core()
        self._socket.wire(m, self, core)
        with m.If(reset):
            for path, member, port in ports:
                if member.flow == wiring.Out and path[-1].endswith(EVENTS):
                    m.d.comb += port.eq(0)
        return m
