"""A procedure that runs once for each array of a stream."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream

from tilewright.errors import InputError
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.streams import Skid, Stage, fired, link, new_stream
from tilewright.hls.backends.pipelined.copies import Copies
from tilewright.hls.backends.pipelined.model import StepRun
from tilewright.hls.backends.pipelined.runner import storage_names
from tilewright.hls.backends.pipelined.stage import ProcedureStage
from tilewright.hls.backends.pipelined.storage import BufferStorage
from tilewright.hls.graph import Counts, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.process import first_of, in_firings
from tilewright.hls.graph.regroup import check_whole
from tilewright.hls.ir.form import Buffer, Fault, Faulted, Program
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.ieee import from_bits, value_dtype
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type, Words

RESTART = 1
"""Cycles between two runs, beyond those in which their pipelines are busy."""
WAY_THROUGH = 5
"""Cycles for an element's way in and out."""
TRIAL_STEPS = 200_000


def token_type(buffer: Buffer) -> Type:
    """Of a whole output."""
    shape = replace(buffer, shape=buffer.port_shape).sizes
    return replace(
        buffer.element_type, dims=shape[: -1 if buffer.is_complex else None], complex=buffer.is_complex
    )


class ArrayStage(ProcedureStage):
    """Each run takes `consume` tokens of each of `streams`, and gives `produce` on each output.

    An element a clock comes in, and one goes out, while the program works on another array.
    """

    needs_last = False
    typical = TRIAL_STEPS
    """The cycles of a run on zeros, for which FIFOs are sized."""

    def __init__(
        self,
        name: str,
        program: Program,
        streams: Mapping[str, Stream],
        registers: Mapping[str, TypedRegister],
        consume: int,
        produce: int | None,
    ) -> None:
        """With `produce`, the outputs leave along their first axis, of that length. Otherwise each is one token."""
        super().__init__(name, list(streams.values()), program, registers)
        self.arguments, self.consume, self.produce = list(streams), consume, produce or 1
        self.ratio, self.capacity = (consume, self.produce), 3 * (consume + self.produce)
        self.multiple = self.framing.multiple // consume * self.produce
        order = replace(self.framing, origin=self)
        for type in map(token_type, program.outputs.values()):
            self.output(replace(type, dims=type.dims[bool(produce) :]), order)

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        node = super().in_graph(graph, name, inputs)
        given = {each.name: np.zeros(each.sizes, value_dtype(each.type)) for each in self.program.inputs}
        scalars = dict.fromkeys(self.program.arguments, 1)
        with suppress(InputError):
            node.typical = node.cycles_of(StepRun(node.compiled, given, scalars, TRIAL_STEPS))
        node.latency = node._steps(1, node.typical).latency
        return node

    def block(self, settings: Settings) -> int:
        return self.consume

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        check_whole(self, counts, self.consume)
        return (*counts[:-1], counts[-1] // self.consume * self.produce)

    def cycles(self, counts: Counts) -> int:
        return math.prod(counts) // self.consume * self._steps(1, self.typical).count

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        return self._steps(math.prod(counts) // self.consume, self.typical)

    def _steps(self, firings: int, cycles: float) -> Steps:
        taken = max([1, *(each.size for each in self.program.inputs)])
        given = max(each.size for each in self.program.outputs.values())
        period, fill = max(round(cycles) + RESTART, taken, given), taken // self.consume
        takes = in_firings(firings, period, 0, taken)[fill - 1 :: fill]
        gives = in_firings(firings, period, taken - 1, given)[
            given // self.produce - 1 :: given // self.produce
        ]
        return Steps(int(gives[-1]) + 1, max(round(cycles) - taken, 0) + WAY_THROUGH, takes, gives)

    def played(self, run: Run, counts: Counts) -> Steps:
        cycles = [self.cycles_of(steps) for steps in self._runs(run)]
        return self._steps(len(cycles), float(np.mean(cycles)))

    def _runs(self, run: Run) -> Iterator[StepRun]:
        buffers, columns = {each.name: each for each in self.program.inputs}, {}
        for name, source in zip(self.arguments, self.inputs, strict=True):
            tokens = from_bits(run.tokens(source, {}), source.type)
            self.counts_out(tokens.shape[: 2 + self.framing.video], run.settings)
            columns[name] = tokens.reshape(-1, self.consume * source.type.words)
        for rows in zip(*columns.values(), strict=True):
            given = dict(zip(columns, rows, strict=True))
            scalars = {name: row.tolist()[0] for name, row in given.items() if name not in buffers}
            yield StepRun(self.compiled, given, self.settings(run) | scalars, run.job.max_cycles)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        results, faults, outputs = [], list[Fault](), self.program.outputs
        for steps in self._runs(run):
            try:
                for _ in steps.steps:
                    pass
                results.append(steps.outputs())
            except Faulted as ended:
                faults.append(ended.fault)
                results.append(
                    {name: np.zeros(b.sizes, value_dtype(b.element_type)) for name, b in outputs.items()}
                )
        self.note(run, faults)
        counts = run.tokens(self.inputs[0], places).shape[: 2 + self.framing.video]
        return [
            np.stack([each[name] for each in results]).reshape(
                *self.counts_out(counts, {}), *output.type.shape
            )
            for name, output in zip(outputs, self.outputs, strict=True)
        ]

    def build(self, m: Module, site: Site) -> Ports:
        compiled, program = self.compiled, self.program
        inputs = [new_stream(source.layout, f"i{n}") for n, source in enumerate(self.inputs)]
        outputs = [new_stream(output.layout, f"o{output.number}") for output in self.outputs]
        storages = {each: BufferStorage(each, name) for each, name in storage_names(compiled).items()}
        ended, halted, buffers = (
            Signal(name="ended"),
            Signal(name="halted"),
            {b.name: b for b in program.inputs},
        )
        scalars, waits = dict[str, Value](), list[Value]()
        for name, source, port in zip(self.arguments, self.inputs, inputs, strict=True):
            if name not in buffers:
                m.submodules[f"scalar{len(scalars)}"] = held = Stage(source.layout)
                link(m, port, held.i)
                m.d.comb += held.o.ready.eq(ended)
                scalars[name] = held.o.payload.data.as_signed() if source.type.signed else held.o.payload.data
                waits.append(held.o.valid)
        runner = self.run_from(m, site, halted, storages, scalars)

        # A run's marks wait here until it ends. This has room for more runs than the copies have.
        m.submodules.marks = marks = Fifo(1 + len(first_of(inputs[0].payload)), 5)
        loaded, drained = compiled.loaded, list(compiled.drained.values())
        copies = {
            each: Copies(
                m,
                storages[each],
                compiled.beats(each, loading=True) if each in loaded else None,
                compiled.beats(each, loading=False) if each in drained else None,
                ended,
                runner.faulted,
                marks.o.payload,
            )
            for each in dict.fromkeys([*loaded, *drained])
        }
        for number, (name, port) in enumerate(zip(self.arguments, inputs, strict=True)):
            ends = (
                self._take(m, number, port, buffers[name], copies[buffers[name]].i) if name in buffers else 1
            )
            m.d.comb += [marks.i.valid.eq(fired(port) & ends)] * (not number)
        for number, (buffer, port) in enumerate(zip(drained, outputs, strict=True)):
            self._give(m, number, copies[buffer], port)
        whole = Cat(storages[each].is_loaded for each in loaded).all()
        m.d.sync += ended.eq(runner.through & whole & marks.o.valid & ~halted)
        m.d.comb += [
            halted.eq(ended | ~Cat(waits, *(each.may_run for each in copies.values())).all()),
            marks.i.payload.eq(Cat(inputs[0].payload.last, first_of(inputs[0].payload))),
            marks.o.ready.eq(ended),
        ]
        site.busy += [*waits, *(each.busy for each in copies.values())]
        self._works = ~halted
        return inputs, outputs

    def _take(
        self, m: Module, number: int, port: stream.Interface, buffer: Buffer, into: stream.Interface
    ) -> Value:
        """Gives the flag of an array's last element."""
        type, place = self.inputs[number].type, Signal(range(buffer.size), name=f"taken{number}")
        m.submodules[f"elements{number}"] = elements = Unpack(type.width, type.words)
        link(m, port, elements.i, data=port.payload.data)
        word, ends = elements.o.payload, place == buffer.size - 1
        link(m, elements.o, into, data=word.as_signed() if type.signed else word, last=ends)
        with m.If(fired(into)):
            m.d.sync += place.eq(Mux(ends, 0, place + 1))
        return ends

    def _give(self, m: Module, number: int, copies: Copies, port: stream.Interface) -> None:
        type, element = self.outputs[number].type, copies.o.payload
        m.submodules[f"given{number}"] = given = Skid(len(element.data) + len(copies.side))
        m.submodules[f"tokens{number}"] = tokens = Pack(type.width, type.words, side=len(copies.side))
        link(m, copies.o, given.i, data=Cat(element.data, copies.side[0] & element.last, copies.side[1:]))
        link(
            m,
            given.o,
            tokens.i,
            data=given.o.payload[: type.width],
            last=0,
            side=given.o.payload[type.width :],
        )
        link(m, tokens.o, port, last=tokens.o.payload.side[0], first=tokens.o.payload.side[1:])
