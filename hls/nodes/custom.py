"""`custom`: hand-written Amaranth as a node, with declared rates and a model."""

import math
import reprlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from amaranth.hdl import ClockSignal, Elaboratable, Fragment, Instance, Module, Mux, Signal, Value
from amaranth.hdl._xfrm import DomainCollector
from amaranth.lib import data, stream, wiring

from tilewright.errors import CompileError
from tilewright.hdl.fifo import Fifo, fifo_latency
from tilewright.hdl.streams import fired
from tilewright.hdl.verilog import Foreign
from tilewright.hls.graph import Counts, Ports, RateChange, Site, Steps, Stream
from tilewright.hls.graph.process import check_count, first_in_group, in_firings, whole_groups
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.verilog_module import Files, read_files
from tilewright.hls.values.words import as_words

MOST_CYCLES = 1 << 22


class Custom(RateChange):
    """Has the latency and the rate that the user declared."""

    needs_last = False

    def __init__(
        self,
        source: Stream,
        hardware: Callable[[], wiring.Component],
        model: Callable[[Words], Words],
        type: Type,
        *,
        consume: int,
        produce: int,
        latency: int,
        interval: int | None,
        files: Files,
    ) -> None:
        name = getattr(hardware, "__name__", "custom").strip("<>").lower()
        super().__init__(
            name,
            source,
            consume=check_count("custom", consume),
            produce=check_count("custom", produce),
            whole=max(consume, getattr(source.order, "lanes", 1)),
        )
        self.files = read_files(files, self.line)
        if not callable(hardware) or not callable(model):
            raise CompileError(
                "A custom node needs a class or a function that makes its component, and a function as its model, "
                f"as in custom(x, Block, lambda words: words); not {hardware!r} and {model!r}."
            )
        lanes = self.framing.lanes
        self.firing = consume, produce
        if lanes % consume == 0:
            self.consume, self.produce = consume, produce = lanes, produce * lanes // consume
        if consume % lanes or (produce % lanes and produce > lanes):
            raise CompileError(
                f"Custom node {name} takes beats of {lanes} tokens, so `consume` must be a factor or a "
                f"multiple of {lanes}, and "
                f"`produce` too unless it fits one beat; not {consume} and {produce}."
            )
        self.taken, self.given = consume, produce = consume // lanes, max(produce // lanes, 1)
        """Beats of a firing."""
        self.hardware, self.function, self.latency = hardware, model, latency
        self.period = consume + latency + produce - 1 if interval is None else interval
        if not 1 <= latency <= MOST_CYCLES or not max(consume, produce) <= self.period <= 2 * MOST_CYCLES:
            raise CompileError(
                f"Custom node {name} needs a latency from 1 to {MOST_CYCLES:,} and an interval from "
                f"{max(consume, produce)} to {2 * MOST_CYCLES:,}, not {latency:,} and {self.period:,}."
            )
        self.resized(type, lanes=min(lanes, self.produce))

    def cycles(self, counts: Counts) -> int:
        return math.prod(counts) // self.consume * self.period

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        firings = math.prod(counts) // self.consume
        takes = in_firings(firings, self.period, 0, self.taken)
        gives = in_firings(firings, self.period, self.taken - 1, self.given)
        return Steps(int(gives[-1]) + 1, self.latency, takes, gives)

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        firings, type = tokens.reshape(-1, self.firing[0], *self.type.shape), self.outputs[0].type
        wide = (
            from_bits(firings, self.type)
            if self.type.is_float
            else firings.astype(np.int64 if self.type.width < 64 else object)
        )
        given = self.function(wide)
        wanted = f"The model of {self.name} must give shape {(len(firings), self.firing[1], *type.shape)}"
        try:
            result = as_words(f"The model of {self.name}", np.asarray(given), type)
        except (TypeError, ValueError) as error:
            raise CompileError(f"{wanted}, as an array of numbers, not {reprlib.repr(given)}.") from error
        if result.size != len(firings) * self.firing[1] * type.words:
            raise CompileError(f"{wanted}, not {result.shape}.")
        return result

    def build(self, m: Module, site: Site) -> Ports:
        source, o = self.new_ports()
        taken_all = Signal()
        i = whole_groups(m, source, taken_all)
        block = self.hardware()
        for name, port in (("i", i), ("o", o)):
            payload = getattr(getattr(block, name, None), "payload", None)
            if payload is None or len(Value.cast(payload)) != len(port.payload.data):
                raise CompileError(
                    f"Custom node {self.name} needs a stream `{name}` of {len(port.payload.data)} bits."
                )
        m.submodules.block = _elaborated(self.name, block, self.files)

        def place(port: stream.Interface, count: int, name: str) -> Signal:
            counter = Signal(range(count), name=name)
            with m.If(fired(port)):
                m.d.sync += counter.eq(Mux(counter == count - 1, 0, counter + 1))
            return counter

        # The block sees bare tokens. Each firing's marks wait beside it, in a queue no slower than it is.
        m.d.comb += taken_all.eq(place(i, self.taken, "taken") == self.taken - 1)
        given = place(o, self.given, "given")
        in_flight = (self.latency + self.given - 1) // self.period + 2
        depth = in_flight if fifo_latency(in_flight) <= self.latency else 2
        first = first_in_group(m, i, taken_all)
        m.submodules.marks = marks = Fifo(data.StructLayout({"last": 1, "first": len(first)}), depth)
        mark = marks.o.payload
        m.d.comb += [
            block.i.valid.eq(i.valid & marks.i.ready),
            Value.cast(block.i.payload).eq(i.payload.data),
            i.ready.eq(block.i.ready & marks.i.ready),
            marks.i.valid.eq(fired(i) & taken_all),
            marks.i.payload.last.eq(i.payload.last),
            marks.i.payload.first.eq(first),
            o.valid.eq(block.o.valid & marks.o.valid),
            o.payload.data.eq(block.o.payload),
            o.payload.last.eq(mark.last & (given == self.given - 1)),
            block.o.ready.eq(o.ready & marks.o.valid),
            marks.o.ready.eq(fired(o) & (given == self.given - 1)),
        ]
        if self.framing.video:
            m.d.comb += o.payload.first.eq(mark.first & (given == 0))
        m.d.comb += [o.payload.keep.eq(-1)] if "keep" in self.outputs[0].layout.members else []
        site.busy.append(marks.o.valid)
        return [source], [o]


def _elaborated(name: str, block: Elaboratable, files: Mapping[str, bytes]) -> Fragment:
    """The user's hardware, all of which must run on the design's one clock."""
    try:
        fragment = Fragment.get(block, None)
    except TypeError as error:
        if "Elaboratable" not in str(error):
            raise
        raise CompileError(f"In custom node {name}, `elaborate` must return its Module: {error}.") from error
    (domains := DomainCollector()).on_fragment(fragment)
    parts = list(_parts(fragment))
    for part in parts:
        if isinstance(part, Instance) and not isinstance(part.type, Foreign):
            part.type = Foreign(part.type, files)
    own = [domain for part in parts for domain in part.domains.values()]
    driven = [signal for part in parts for signal in _driven(part)]
    clocked = {each.domain for each in driven if isinstance(each, ClockSignal)}
    clocked |= {domain.name for domain in own if any(domain.clk is each for each in driven)}
    strays = (domains.used_domains - {"sync"} | {domain.name for domain in own}) - clocked
    if strays := strays | domains.defined_domains & {"sync"}:
        raise CompileError(
            f"Custom node {name} has a clock domain of its own, `{min(strays)}`, and a design has one clock. "
            "Use the `sync` domain that the design gives it, with an enable for logic that runs less often."
        )
    return fragment


def _parts(fragment: Fragment) -> Iterator[Fragment]:
    yield fragment
    for child, *_ in fragment.subfragments:
        yield from _parts(child)


def _driven(fragment: Fragment) -> Iterator[Value]:
    if isinstance(fragment, Instance):
        yield from (value for value, direction in fragment.ports.values() if direction == "o")
    for statements in fragment.statements.values():
        yield from statements._lhs_signals()


def custom(
    source: Stream,
    hardware: Callable[[], wiring.Component],
    model: Callable[[Words], Words],
    *,
    type: Type | None = None,
    consume: int = 1,
    produce: int = 1,
    latency: int = 1,
    interval: int | None = None,
    files: Files = (),
) -> Stream:
    """Put the component that `hardware()` makes, with streams `i` and `o` of bare tokens, in the graph.

    Each firing takes `consume` tokens and gives `produce` of `type` (by default the input's), the first of them
    `latency` cycles after the last input. A firing can start every `interval` cycles; by default, only when the
    one before has ended. `model` maps raw words of shape (firings, consume, ...) to (firings, produce, ...).
    With lanes, a payload is a whole beat, the first token lowest, which may hold several firings.
    `files` hold the Verilog modules of any `Instance` in the component.
    """
    rates = {"consume": consume, "produce": produce, "latency": latency}
    return Custom(
        source, hardware, model, type or source.type, interval=interval, files=files, **rates
    ).outputs[0]
