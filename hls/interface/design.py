"""The one object between the compiler and everything that wraps, simulates or reports a design."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from amaranth.hdl import Shape
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.errors.limits import MAX_CYCLES
from tilewright.formats.documents import Json
from tilewright.hdl.memory_port import PortShape, read_port, write_port
from tilewright.hls.binding import Binding
from tilewright.hls.interface.insight import Activity, Origin, Picture, Plot, Rate
from tilewright.hls.interface.printing import Printout
from tilewright.hls.interface.trained import Importer
from tilewright.hls.values.expr import Check, Register, Settings
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type, Words

if TYPE_CHECKING:
    from pydantic import BaseModel

Arrays = dict[str, Words]
LINE_BITS, READING_BITS = 20, 32


@dataclass(frozen=True)
class Job:
    """One run: checked input arrays of raw words, and a value for every register."""

    inputs: Arrays
    settings: dict[str, int]
    warnings: tuple[str, ...] = ()
    max_cycles: int = MAX_CYCLES
    """How long the model lets a procedure run."""
    data: Mapping[str, str] = field(default_factory=dict)
    """Where the values of each input come from, in words."""
    bare: bool = False
    """Whether the user gave one token with no axis for tokens, and so gets the outputs without theirs."""


@dataclass(frozen=True)
class Clip:
    """How many values the casts on one source line saturated or wrapped."""

    line: str
    overflow: str
    count: int
    total: int


def merge_clips(clips: Iterable[Clip]) -> tuple[Clip, ...]:
    """One entry for each source line and overflow mode."""
    merged: dict[tuple[str, str], Clip] = {}
    for clip in clips:
        earlier = merged.get((clip.line, clip.overflow), replace(clip, count=0, total=0))
        merged[clip.line, clip.overflow] = replace(
            clip, count=earlier.count + clip.count, total=earlier.total + clip.total
        )
    return tuple(merged.values())


@dataclass(frozen=True)
class Outcome:
    """What the software model gives for a job."""

    outputs: Arrays
    clips: tuple[Clip, ...] = ()
    warnings: tuple[str, ...] = ()
    fault: tuple[int, str] | None = None
    """If the job ends where Python would raise: the line's number, and what went wrong."""
    readings: Mapping[str, int] = field(default_factory=dict)
    """What each status register holds after the job, if it started again before it."""
    unfinished: frozenset[str] = frozenset()
    """The outputs in place that a fault leaves partly changed. The model does not say how."""


@dataclass(frozen=True)
class Probe:
    """A condition inside the core, whose cycles the socket counts."""

    name: str
    doc: str
    events: bool = False
    """Whether it holds for one cycle at a time."""

    @property
    def counter(self) -> str:
        """The name of its register."""
        return self.name if self.events else f"{self.name}_cycles"


@dataclass(frozen=True)
class Reading:
    """A status register: a word that the core writes and software reads."""

    name: str
    type: Type
    initial: int
    doc: str


@dataclass(frozen=True)
class Signals:
    """Those of its streams' handshakes that a design needs. The core has them all, and ignores the others."""

    input_ready: bool = True
    output_ready: bool = True
    last: bool = True
    together: bool = False
    """Whether it has no `input_ready` only as long as its several inputs are valid in the same cycles."""
    gated: bool = True
    """Whether some register takes effect only between packets."""
    latency: int | None = None
    """If it is fixed: the clock edges from the one that takes an input to the one that takes its result."""


@dataclass(kw_only=True, eq=False)
class Design(ABC):
    """A compiled design.

    Its data are `Tensor`s, `StreamPort`s, or both. With a memory port, that is with `read` and `write`, it runs one
    job for each start, and each stream port carries one packet or frame a job. Without one it runs from reset.
    """

    name: str
    platform: Platform
    inputs: tuple[Tensor | StreamPort, ...]
    outputs: tuple[Tensor | StreamPort, ...]
    registers: tuple[Register, ...] = ()
    probes: tuple[Probe, ...] = ()
    readings: tuple[Reading, ...] = ()
    signals: Signals = field(default_factory=Signals)
    settling: int = 0
    """The most cycles by which `readings` may follow the last output beat."""
    read: PortShape | None = None
    write: PortShape | None = None
    can_fault: bool = False
    """Whether a job may end where Python would raise. The core then gives `fault_line`, after `done`."""
    follows_memory: bool = False
    """Whether it reads back what it wrote, and obeys what it reads. The core then takes `written` and `failed`."""
    ring: Reading | None = None
    """If a job goes round a ring of buffers in its one tensor: the count of those filled, a write to which stops it."""
    macs: int | None = None
    """Multiply-accumulate units built, where that means something."""
    reference: Callable[[Job], Arrays] | None = None
    """The right outputs, from code that shares nothing with the compiler."""
    prints: bool = False
    """Whether `reference` prints what the user wants to see."""
    tolerances: Mapping[str, float] = field(default_factory=dict)
    """For each output that may differ from `reference`: by how much, relative to its largest magnitude."""
    sample: Arrays | None = None
    """Of a plain function, the example's arrays. They are the inputs of the default job."""
    scalars: Mapping[str, str] = field(default_factory=dict)
    """Of a function, the name of each scalar argument's register."""
    dtypes: Mapping[str, np.dtype] = field(default_factory=dict)
    """By label, the tensors that users see as bool, or as complex numbers whose parts are the last axis."""
    checks: Sequence[Check] = ()
    """Rules between the registers. The core refuses a job that breaks one, and so do the drivers."""
    bindings: Mapping[str, Binding] = field(default_factory=dict)
    """By socket, the registers to show there in place of `registers`."""
    software: str | None = None
    """C statements that run a job on a CPU. Registers are variables, and data are pointers to dense arrays."""
    plots: Callable[[Job, Arrays], Iterable[Plot | Picture]] | None = None
    """What the report shows of a job and the outputs that the Verilog gave for it."""
    budget: Callable[[], list[Json]] = list
    """If it was built to one: rows for its estimated area, for the budget, and for what larger ones would buy."""
    most_area: Mapping[str, int] = field(default_factory=dict)
    """The parts of that budget that were given: `luts`, `dsps` or `brams`."""
    quantisation: Json | None = None
    """If it was made from a float model: with which inputs, and how far its outputs are from that model's."""
    chosen: Mapping[str, int] = field(default_factory=dict)
    """The parameters whose values the compiler chose."""
    forms: Callable[[], Sequence[tuple[str, str]]] | None = None
    """Prints the structured form "as written", and after each transform that changed it: each step's name and text."""

    @property
    def origin(self) -> Design:
        """The design that this one wraps, whose ports the user's data files follow; or else itself."""
        return self

    @property
    def uses_memory(self) -> bool:
        return self.write is not None

    @property
    def commits(self) -> bool:
        """Whether new settings take effect when software commits them."""
        return self.platform.settings == "commit" and bool(self.registers) and not self.uses_memory

    @property
    def kind(self) -> str:
        """What the manifest calls it."""
        return "memory" if self.uses_memory else "stream"

    @property
    def bus_bits(self) -> int:
        """The width of the memory port's words, or 0 if there is none."""
        return self.write.word_bits if self.write else 0

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Inputs first."""
        return tuple(port for port in (*self.inputs, *self.outputs) if isinstance(port, Tensor))

    @property
    def in_place(self) -> set[str]:
        """The outputs that replace the input of the same name. The two share their address register."""
        inputs, outputs = (
            {(port.name, port.label) for port in side if isinstance(port, Tensor)}
            for side in (self.inputs, self.outputs)
        )
        return {name for name, _ in inputs & outputs}

    def shown(self, outputs: Arrays, job: Job) -> Arrays:
        """The outputs as users get them. See `dtypes` and `Job.bare`."""
        arrays = {name: array[0] if job.bare else array for name, array in outputs.items()}
        for port in self.outputs:
            if port.name in arrays and (dtype := self.dtypes.get(getattr(port, "label", ""))):
                array = np.array(arrays[port.name], order="C")
                arrays[port.name] = array.view(dtype)[..., 0] if dtype.kind == "c" else array.astype(dtype)
        return arrays

    def referred(self, job: Job) -> tuple[Arrays, str]:
        """What `reference` gives, and with `prints` what it printed."""
        assert self.reference
        if not self.prints:
            return self.reference(job), ""
        with redirect_stdout(Printout()) as printout:
            return self.reference(job), str(printout)

    @property
    def streams(self) -> tuple[StreamPort, ...]:
        """Inputs first."""
        return tuple(port for port in (*self.inputs, *self.outputs) if isinstance(port, StreamPort))

    @property
    def signature(self) -> wiring.Signature:
        """The ports of `core()`.

        `settings.NAME` carries each register, and `probes` a bit for each probe.

        A memory design has `start`, `done`, `refused`, `read` and `write`. The socket pulses `start` only with
        every register legal, and holds `settings` still from then to the end of the job. The core answers with
        one pulse: `done` once it has taken every word that it asked for and the socket has its last write, or
        `refused`, with nothing read or written, if the registers do not agree with each other.

        With `follows_memory` or a `ring`, `written` is high while every write request that the socket has taken
        can be read back.
        `failed` rises on a bus error, before the word at fault arrives. Such a core may refuse a job after a read.

        Without a memory port, `settings` may change at any time, with a pulse on `changed`; the core takes them up
        between frames. If the design `commits`, they must hold still from that pulse until `applying` is low again. If
        the platform's settings are `ports`, `changed` is ignored.

        `readings.NAME` carries each status register, and a pulse on its bit of `restarts` says that software wrote to
        it. Without a memory port, `idle` then shows that no token is on its way to one.

        Stream ports are `inputs.NAME` and `outputs.NAME`, which the core registers itself. Beside a memory port,
        beats may be offered before `start`, and a refused job must take and give none.
        """
        shapes = {r.name: Out(Shape(r.type.width, r.type.signed)) for r in self.registers}
        members = {"settings": In(wiring.Signature(shapes)), "probes": Out(len(self.probes))}
        if self.read and self.write:
            members |= {"start": In(1), "done": Out(1), "refused": Out(1)}
            members |= {"read": Out(read_port(self.read)), "write": Out(write_port(self.write))}
        if self.follows_memory or self.ring:
            members |= {"written": In(1), "failed": In(1)}
        if self.can_fault:
            members |= {"fault_line": Out(LINE_BITS)}
        if self.streams:
            members |= {"inputs": In(_streams(self.inputs)), "outputs": Out(_streams(self.outputs))}
        if self.readings:
            shapes = {r.name: Out(Shape(r.type.width, r.type.signed)) for r in self.readings}
            members |= {
                "readings": Out(wiring.Signature(shapes)),
                "restarts": In(len(self.readings)),
                "idle": Out(1),
            }
        if not self.uses_memory:
            members |= {"changed": In(1)} | ({"applying": Out(1)} if self.commits else {})
        return wiring.Signature(members)

    @abstractmethod
    def core(self) -> wiring.Component:
        """A fresh copy of the bus-neutral hardware, with the ports of `signature`."""

    @abstractmethod
    def job(self, inputs: Mapping[str, Words], settings: Settings, *, seed: int = 0) -> Job:
        """Check what the user gave and fill in the rest, or raise `InputError`.

        Sizes follow from the arrays, tensors get dense strides and places of their own, and missing inputs
        become seeded full-range data. Float and complex arrays are real values, and are quantised.
        """

    @abstractmethod
    def model(self, job: Job) -> Outcome:
        """Run the bit-exact software model."""

    @abstractmethod
    def predict(self, job: Job, *, mem_latency: int = 20, in_turn: bool = False) -> int:
        """The cycles that `job` takes with no stalls, found without simulating the hardware.

        With `in_turn`, the memory serves one request at a time, a read before a write.
        """

    def work(self, job: Job) -> int | None:
        """The multiply-accumulates that `job` needs, where the design has `macs`."""
        return None

    def loops(self) -> list[Json]:
        """Of a procedure, a row for each loop, in the job that was last predicted."""
        return []

    def layers(self) -> list[Json]:
        """Of a network, a row for each layer, with its predicted share of one inference."""
        return []

    def report(self) -> Json:
        """What the compiler decided, as JSON values: `kernels` with their schedules, `buffers`, `fifos`."""
        return {}

    def rate(self) -> Rate | None:
        """The throughput for each MHz, in the design's own unit."""
        return Rate(self.macs / 1000, "GMAC/s at peak") if self.macs else None

    def estimate(self) -> dict[str, int]:
        """About how many `luts` and `dsps` the kernels take, and the `ram_bits` of buffers and FIFOs."""
        report = self.report()
        kernels, stores = report.get("kernels", []), [*report.get("buffers", []), *report.get("fifos", [])]
        logic = {key: sum(kernel["estimate"][key] for kernel in kernels) for key in ("luts", "dsps")}
        return logic | {"ram_bits": sum(store["bits"] * store.get("depth", 1) for store in stores)}

    def diagram(self) -> Json:
        """The dataflow graph as JSON values: `nodes`, producers first, and `edges` with their FIFOs' depths."""
        return {"nodes": [], "edges": []}

    def locate(self, path: Sequence[str]) -> Origin | None:
        """The source line behind the signal at `path` in the core."""
        return None

    def activity(self) -> Activity | None:
        """The signal from which a bench can measure a timeline."""
        return None


def _streams(ports: tuple[Tensor | StreamPort, ...]) -> wiring.Signature:
    return wiring.Signature(
        {p.name: Out(stream.Signature(p.layout)) for p in ports if isinstance(p, StreamPort)}
    )


@dataclass(frozen=True)
class Generator:
    """A family of designs: typed parameters in, a `Design` out."""

    name: str
    summary: str
    parameters: type[BaseModel] = field(repr=False)
    """A pydantic model that forbids unknown keys. Each field has a default, a description and its limits."""
    build: Callable[..., Design] = field(repr=False)
    importer: Importer | None = field(default=None, repr=False)
    """Makes a job of trained weights."""


@dataclass(frozen=True, kw_only=True)
class PlainFunction(Generator):
    """A function with no types of its own."""

    arguments: tuple[str, ...]
    typed: Callable[[Mapping[str, object]], Generator] = field(repr=False)
    """The generator for example arguments, given by name."""
