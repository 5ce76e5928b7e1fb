"""A kernel as a node: one token from each input stream in, one on each output out."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring

from tilewright.errors import CompileError, InputError
from tilewright.formats.documents import Json
from tilewright.hdl.blocks import last_lane
from tilewright.hdl.flusher import Flusher
from tilewright.hdl.pipeline import PipelineControl
from tilewright.hdl.ram import DISTRIBUTED_DEPTH
from tilewright.hdl.streams import Fork, Join, Stage, fired, link, new_stream, rejoin_frames
from tilewright.hdl.token_filter import TokenFilter
from tilewright.hls.graph import (
    Counts,
    Framing,
    Node,
    Places,
    Ports,
    Run,
    Site,
    Steps,
    Stream,
    marks,
    nest_of,
    whole_beats,
)
from tilewright.hls.graph.counts import balanced
from tilewright.hls.graph.framing import is_variable
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.lanes import AlongAxis
from tilewright.hls.graph.pieces import Pieces
from tilewright.hls.graph.process import in_firings
from tilewright.hls.graph.rate_settings import count_in
from tilewright.hls.graph.regroup import check_whole, in_groups, in_step
from tilewright.hls.graph.wiring import RAGGED_PACKETS
from tilewright.hls.interface.insight import Origin
from tilewright.hls.ir import ops
from tilewright.hls.kernel import Kernel, Pipeline, Static, Token, compile_kernel, naming, precision
from tilewright.hls.kernel.feedback import EMITTED, HELD
from tilewright.hls.kernel.lag import DUE, ENDS, evaluate_blocks
from tilewright.hls.kernel.marks import FIRST, LAST, LIVE, MARKS
from tilewright.hls.kernel.ragged import Ragged, with_registers_as_inputs
from tilewright.hls.kernel.trace import port
from tilewright.hls.values.expr import Expr, Settings, as_expr, choose
from tilewright.hls.values.symbolic import tracing
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.words import unique_name

STALLED_BITS, STALLED_BITS_WITH_COPIES = 300, 4096
"""The most flip-flops that one stall signal is asked to reach. Larger pipelines run free, on credits."""


class KernelNode(Node):
    """A beat every `pipeline.ii` cycles. Its latency is the pipeline's, and 2 more if it runs free on credits."""

    pipeline: Pipeline
    free_running = False
    registered = False
    """Whether a register follows its FIFO, which adds 1 more."""
    windowed = shifts = False
    """How its history crosses a partial beat: in a window, or by shifting the tokens into whole beats and back."""

    def __init__(self, kernel: Kernel, arguments: Mapping[str, object]) -> None:
        self.streams = {name: value for name, value in arguments.items() if isinstance(value, Stream)}
        super().__init__(kernel.name, list(self.streams.values()))
        self.registers = {
            name: TypedRegister.of(value)
            for name, value in arguments.items()
            if isinstance(value, TypedRegister | Expr)
        }
        (first, leading), *others = self.streams.items()
        for name, other in others:
            if other.order != leading.order:
                raise CompileError(
                    f"Kernel {kernel.name} takes one token of each input at a time, but {first} comes as "
                    f"{leading.order} and {name} as {other.order}. Bring both to the same rate and order."
                )
        statics = {name: Static(register.type, *register.bounds) for name, register in self.registers.items()}
        self.along = {name: value for name, value in arguments.items() if isinstance(value, AlongAxis)}
        types = {name: each.type for group in (self.streams, self.along) for name, each in group.items()}
        self._signals: dict[tuple[Type, tuple[Expr, ...]], Token] = {}
        self._taken = set(arguments)
        with tracing(self._read_register):
            traced = kernel.trace({**arguments, **statics, **types})
        self.traced = replace(traced, statics={name: each.type for name, each in self.registers.items()})
        self.ii = kernel.ii
        self.size: Expr = as_expr(traced.block)
        """Of a block. Where that is a run-time value, `tlast` ends a block early."""
        if (halvings := kernel.packets.halvings) is not None:
            for number in range(halvings.high):
                self.size = choose(halvings > number, traced.block >> number + 1, self.size)
        self.lag = (self.size + (traced.lag - traced.block)).at_least(0)
        if isinstance(leading.order, Framing):
            whole = [
                in_groups(each, traced.block if halvings is None else 1, kernel.name) for each in self.inputs
            ]
            self.inputs = tuple(in_step(whole, kernel.name))
            leading = self.inputs[0]
        self.order, self.packets = leading.order, kernel.packets
        self.beats = self.order if isinstance(self.order, Framing) else Framing()
        self.marks = [name for name in MARKS if name in traced.inputs]
        self.sets_own_rate, self.firings = bool({EMITTED, HELD} & set(traced.flags)), traced.most
        self.keeps_history = traced.stateful and not traced.lag and not self.packets.afresh
        self.by_packet = self.packets.afresh or (bool(self.marks) and not traced.lag)
        self.needs_last = self.by_packet
        self.in_step = not (self.sets_own_rate or traced.lag)
        self.ratio, self.capacity, self.can_follow = (
            (1, 1) if traced.lag else None,
            traced.lag,
            not traced.lag,
        )
        self._check_order()
        self.ragged: Ragged | None = None
        """What its history must run on across, though it is only partly live."""
        if self.keeps_history and isinstance(self.order, Pieces):
            self.ragged = None if self.order.afresh else Ragged.BLOCKS
        elif self.keeps_history and self.beats.ragged:
            self.ragged = Ragged.BEATS
        origins = {source.order.origin for source in self.inputs if isinstance(source.order, Framing)}
        self.unrelated = len(origins) > 1
        self.finds_ragged = self.unrelated and self.beats.lanes > 1 and not self.beats.video
        self.finds_ragged |= halvings is not None
        if self.sets_own_rate or any(is_variable(s.order) for s in self.inputs):
            self.order = replace(
                self.beats, variable=True, channels=1 if self.sets_own_rate else self.beats.channels
            )
            self.order = replace(self.order, origin=self) if self.sets_own_rate else self.order
        self.results = [name for name in self.traced.outputs if name not in self.traced.flags]
        for name in self.results:
            self.output(self.traced.outputs[name], self.order)

    def _check_order(self) -> None:
        traced, name = self.traced, self.name
        if (traced.stateful or self.marks) and not isinstance(self.order, Framing):
            raise CompileError(
                f"Kernel {name} uses `delay`, `state` or a packet's marks inside a loop nest, where tokens have no "
                "fixed order. Pass the neighbours in as lanes of a buffer."
            )
        if self.sets_own_rate and (
            self.order != Framing() or (HELD in traced.flags and self.beats.channels > 1)
        ):
            raise CompileError(
                f"Kernel {name} sets its own rate with emit(), so it needs packets of one lane "
                f"(and to hold, one channel), not {self.order}."
            )
        if traced.lag and (self.order != Framing() or self.beats.channels > 1):
            raise CompileError(
                f"Kernel {name} has a lag, so it needs packets of one lane and one channel, not {self.order} in "
                f"{self.beats.channels} channels. Make each beat one token with gather()."
            )
        if self.packets.afresh and HELD in traced.flags:
            raise CompileError(
                f"Kernel {name} holds its inputs, so it cannot start afresh by itself. Leave afresh out, and write "
                "update(kept, select(is_last() & ~held, initial, value))."
            )

    def _read_register(self, register: TypedRegister | Expr) -> Token:
        """A register that the kernel uses and was not passed becomes one more input."""
        typed = TypedRegister.of(register)
        if (key := (typed.type, typed.words)) not in self._signals:
            name = unique_name("register", self._taken)
            self.registers[name] = typed
            self._signals[key] = port(ops.StaticInput, name, Static(typed.type, *typed.bounds), self.line)
        return copy.copy(self._signals[key]) if typed.type.dims else self._signals[key]

    def expressions(self) -> Iterable[Expr]:
        sizes = self._sizes() if self.rate_expressions() else []
        return [*(word for register in self.registers.values() for word in register.words), *sizes]

    def rate_expressions(self) -> Sequence[Expr]:
        return [self.size] * (self.packets.halvings is not None)

    def _sizes(self) -> list[Expr]:
        return [self.size - 2, self.lag]

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        node = super().in_graph(graph, name, inputs)
        if precision.is_widened():
            return node
        options = {"lanes": self.beats.lanes, "channels": self.beats.channels, "ii": self.ii or graph.ii}
        moved = name in graph.platform.in_logic and graph.multipliers != "dsp"
        node.ragged, follows = self.ragged if graph.has_last else None, graph.follows(self)
        node.pipeline = pipeline = compile_kernel(
            with_registers_as_inputs(self.traced, every=follows) if node.ragged or follows else self.traced,
            graph.platform,
            multipliers="logic" if moved else graph.multipliers,
            margin=graph.platform.margin(name),
            ragged=node.ragged,
            **options,
        )
        # A stream's result FIFO may double as its port's register, so only in a loop nest does stalling save it.
        copied = pipeline.target.copies_drivers and graph.platform.clock_mhz <= pipeline.target.clock_mhz
        most = STALLED_BITS_WITH_COPIES if copied and not isinstance(self.order, Framing) else STALLED_BITS
        node.free_running = pipeline.register_bits > most or not pipeline.can_pause
        # Synthesis may put a FIFO of this depth in block RAM, which is slow to answer.
        deep = PipelineControl.credits(pipeline.latency) - 1 > DISTRIBUTED_DEPTH // 2
        node.registered = node.free_running and deep and graph.platform.margin(name) > 0
        node.interval = pipeline.ii
        node.latency = (
            pipeline.latency + 2 * node.free_running + (EMITTED in self.traced.flags and graph.has_last)
        )
        node.latency += node.registered
        node.windowed = pipeline.windowed
        node.shifts = pipeline.tentative and self.ragged is Ragged.BEATS
        node.latency += whole_beats.LATENCY * node.shifts
        # A beat that shares operators may have to wait for its turn to start.
        node.latency += (pipeline.ii - 1) * bool(pipeline.placement.units)
        node.keeps_up = not (pipeline.ii > 1 or HELD in self.traced.flags or node.ragged is Ragged.BEATS)
        node.keeps_up &= not (self.traced.lag and graph.has_last)
        return node

    def never_held(self) -> None:
        if not (precision.is_widened() or self.shifts):
            self.latency -= 2 * self.free_running + self.registered
            self.free_running = self.registered = False

    @property
    def ends_in_fifo(self) -> bool:
        return self.free_running and not self.sets_own_rate and len(self.outputs) == 1 and not self.shifts

    def report(self) -> dict[str, list[Json]]:
        return {"kernels": [self.pipeline.report() | {"name": self.name}]}

    def locate(self, path: Sequence[str]) -> Origin | None:
        inside = path[0] == "datapath" and path[1:] and naming.locate(self.pipeline, path[1:])
        return inside or super().locate(path)

    def block(self, settings: Settings) -> int:
        return count_in(self.size, settings)

    def _lag(self, settings: Settings) -> int:
        return self.traced.lag - self.traced.block + self.block(settings)

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        check_whole(self, counts, self.block(settings))
        return counts

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        if self.shifts:
            return whole_beats.steps(self.beats, counts, self.latency, self.interval)
        if self.windowed and (dead := -counts[-1] % self.beats.lanes):
            lines, beats = math.prod(counts[:-1]), self.beats.beats(counts[-1:])
            fires = in_firings(lines, beats + dead // self.interval, 0, beats)
            return Steps(int(fires[-1]) + 1, self.latency, fires, fires, self.interval)
        if not (lag := self._lag(settings)):
            return super().steps(counts, settings)
        tokens = np.arange(self.framing.beats(counts))
        return Steps(len(tokens) + lag, self.latency, tokens, tokens + lag, self.interval)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        if not precision.is_widened() and (lines := self.pipeline.placement.recurrence):
            run.warnings[
                f"{self.name} takes a token only every {self.pipeline.ii} cycles, because of the feedback through "
                f"{', '.join(map(str, lines))}. A slower clock, or more channels, would hide it."
            ] = None
        inputs = [run.tokens(source, places) for source in self.inputs]
        if places:
            return self._evaluate(
                run, inputs + [a.values(places[a.axis], run.settings) for a in self.along.values()]
            )
        counts = balanced(self, [array.shape[: 2 + self.beats.video] for array in inputs])
        inputs += [marks.modelled(name, self.counts_out(counts, run.settings)) for name in self.marks]
        runs = math.prod(counts[:-1]) if self.traced.stateful and self.packets.afresh else 1
        parts = zip(*(array.reshape(runs, -1, *array.shape[len(counts) :]) for array in inputs), strict=True)
        results = [
            np.stack(each) for each in zip(*(self._evaluate(run, part) for part in parts), strict=True)
        ]
        if not results[0].size:
            raise InputError(f"{self.name} gives no token at all for this input. Give it a longer one.")
        counts = (1, -1) if self.sets_own_rate else counts
        return [array.reshape(*counts, *s.type.shape) for array, s in zip(results, self.outputs, strict=True)]

    def _evaluate(self, run: Run, inputs: Sequence[Words]) -> list[Words]:
        """For arrays with one row a token: the streams', and then those of `along` or of `marks`."""
        statics = {name: register.value(run.settings) for name, register in self.registers.items()}
        named = dict(zip((*self.streams, *self.along, *self.marks), inputs, strict=True))
        if self.traced.lag:
            outputs, clips = evaluate_blocks(
                replace(self.traced, block=self.block(run.settings), lag=self._lag(run.settings)),
                named,
                statics,
            )
        else:
            outputs, clips = self.traced.evaluate(named, statics, channels=self.beats.channels)
        run.clipped(self, clips)
        given = outputs[EMITTED] != 0 if EMITTED in self.traced.flags else slice(None)
        return [outputs[name][given] for name in self.results]

    def build(self, m: Module, site: Site) -> Ports:
        m.submodules.datapath = datapath = self.pipeline.datapath()
        m.submodules.join = join = Join([source.layout for source in self.inputs])
        inputs, first = join.inputs, join.inputs[0].payload
        if self.beats.video and self.unrelated and not self.graph.needs_whole_frames:
            inputs = [new_stream(source.layout, f"i{n}") for n, source in enumerate(self.inputs)]
            rejoin_frames(m, inputs, join.inputs)
        if self.finds_ragged and self.unrelated and self.beats.lanes > 1:
            unlike = Cat(way.payload.keep != first.keep for way in join.inputs[1:]).any()
            site.probes[RAGGED_PACKETS].append(fired(join.o) & unlike)
        fields = {name: way.payload.data for name, way in zip(self.streams, join.inputs, strict=True)}
        fields |= {name: Signal(self.beats.lanes, name=name) for name in self.marks}
        for name, register in self.registers.items():
            if name in self.pipeline.traced.inputs:
                fields[name] = site.setting(self, name, register).replicate(self.beats.lanes)
            else:
                m.d.comb += getattr(datapath.statics, name).eq(site.value.bits(register))
        for name, along in self.along.items():
            nest = nest_of(self.inputs[0].order, self.name)
            fields[name] = along.bits(m, nest, first.last, datapath.taken, site.value)
        tokens, beat, entering = join.o, first, fields
        if self.shifts:
            tokens, entering = whole_beats.enter(m, join.o, first, fields)
            beat = tokens.payload
        m.d.comb += [getattr(datapath.i, name).eq(value) for name, value in entering.items()]
        if self.pipeline.windowed:
            m.d.comb += datapath.last_lane.eq(last_lane(first.keep))
        elif self.pipeline.tentative:
            size = self.order.block if isinstance(self.order, Pieces) else self.beats.lanes
            m.d.comb += datapath.tentative.eq(beat.stop != size)
        elif self.packets.afresh and self.traced.stateful:
            m.d.comb += datapath.clear.eq(first.last)

        marked = {name: shape for name, shape in beat.shape().members.items() if name != "data"}
        carried = [name for name in self.inputs[0].layout.members if name != "data"]
        results = {name: getattr(datapath.o, name) for name in self.traced.outputs}
        layout = data.StructLayout({name: len(value) for name, value in results.items()})
        m.submodules.control = control = PipelineControl(
            layout,
            data.StructLayout(marked),
            self.pipeline.latency,
            free_running=self.free_running,
            sliced=not self.pipeline.target.copies_drivers,
        )
        wanted, last = self._offer(m, site, tokens, first, datapath)
        self._mark(m, fields, join.o, first, last)
        m.d.comb += [
            control.i.valid.eq(wanted & datapath.ready),
            datapath.enable.eq(control.enable),
            datapath.i_valid.eq(control.start),
            control.finished.eq(datapath.o_valid),
            *(control.i.payload[name].eq(beat[name]) for name in marked),
            *(control.results[name].eq(value) for name, value in results.items()),
        ]

        given = control.o
        if self.registered:
            m.submodules.register = register = Stage(given.payload.shape())
            wiring.connect(m, given, register.i)
            given = register.o
        given = self._when_due(m, given) if self.traced.lag else given
        given = whole_beats.leave(m, given, self.beats.lanes) if self.shifts else given
        branches = [given := self._at_own_rate(m, given) if self.sets_own_rate else given]
        if len(self.outputs) > 1:
            m.submodules.fork = fork = Fork(given.payload.shape(), len(self.outputs))
            link(m, given, fork.i)
            branches = fork.o
        outputs = [new_stream(output.layout, f"o{output.number}") for output in self.outputs]
        for name, branch, output in zip(self.results, branches, outputs, strict=True):
            token = branch.payload
            link(m, branch, output, data=token.results[name], **{mark: token.marks[mark] for mark in carried})
        return inputs, outputs

    def _offer(
        self, m: Module, site: Site, tokens: stream.Interface, beat: data.View, datapath: wiring.Component
    ) -> tuple[Value, Value | None]:
        """Whether the datapath has something to fire on, and with a lag, whether that ends a packet.

        Drives `tokens.ready`.
        """
        wanted, taken, last = tokens.valid, datapath.taken, None
        if self.traced.lag:
            now = list(map(site.value, self._sizes())) if self.rate_expressions() else []
            m.submodules.flusher = flusher = Flusher(self.traced.block, self.traced.lag, now)
            if now:
                fills = Signal(name="fills")
                with m.If(taken & wanted):
                    m.d.sync += fills.eq(~flusher.taken)
                site.probes[RAGGED_PACKETS].append(flusher.taken & fills)
            m.d.comb += [flusher.offered.eq(wanted), flusher.last.eq(beat.last), flusher.fire.eq(taken)]
            site.busy.append(flusher.owed)
            wanted, taken, last = flusher.wanted, flusher.taken, flusher.ends
        m.d.comb += tokens.ready.eq(taken)
        return wanted, last

    def _mark(
        self,
        m: Module,
        fields: Mapping[str, Value],
        tokens: stream.Interface,
        beat: data.View,
        last: Value | None,
    ) -> None:
        """Drives the marks that the kernel reads."""
        if LAST in self.marks:
            m.d.comb += fields[LAST].eq(marks.lasts(beat) if last is None else last)
        if FIRST in self.marks:
            m.d.comb += fields[FIRST].eq(marks.starts(m, self.beats, beat, fired(tokens)) & tokens.valid)
        if LIVE in self.marks:
            m.d.comb += fields[LIVE].eq(tokens.valid.replicate(self.beats.lanes))

    def _when_due(self, m: Module, firings: stream.Interface) -> stream.Interface:
        """The firings that give a token's results."""
        results, tokens = firings.payload.results, new_stream(firings.payload.shape(), "due")
        link(m, firings, tokens, marks=results[ENDS])
        m.d.comb += [
            tokens.valid.eq(firings.valid & results[DUE]),
            firings.ready.eq(tokens.ready | ~results[DUE]),
        ]
        return tokens

    def _at_own_rate(self, m: Module, firings: stream.Interface) -> stream.Interface:
        """The tokens that the firings give."""
        token, tokens = firings.payload, new_stream(firings.payload.shape(), "tokens")
        last = token.marks.last & ~token.results[HELD] if HELD in self.traced.flags else token.marks.last
        if EMITTED not in self.traced.flags:
            link(m, firings, tokens, marks=last)
            return tokens
        if not self.graph.has_last:
            link(m, firings, tokens)
            m.d.comb += tokens.valid.eq(firings.valid & token.results[EMITTED])
            m.d.comb += firings.ready.eq(tokens.ready | ~tokens.valid)
            return tokens
        m.submodules.wanted = wanted = TokenFilter(len(token.results.as_value()))
        link(m, firings, wanted.i, data=token.results, last=last, wanted=token.results[EMITTED])
        link(m, wanted.o, tokens, results=wanted.o.payload.data, marks=wanted.o.payload.last)
        return tokens
