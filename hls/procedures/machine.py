"""A whole procedure in hardware: its inputs come into arrays, its pipelines run in turn, and its outputs leave."""

import functools
import re
from collections.abc import Mapping, Sequence

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream

from tilewright.hdl.streams import fired
from tilewright.hls.interface.design import LINE_BITS
from tilewright.hls.procedures.compiled import Compiled
from tilewright.hls.procedures.pipeline import StepPipeline
from tilewright.hls.procedures.sharing import SharedOperator, shared_uses
from tilewright.hls.procedures.storage import Storage, Write
from tilewright.hls.procedures.terms import Term


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)


class Machine:
    """Adds itself to `m`, and runs once from reset. Each input takes an element in every clock.

    The outputs start 2 cycles after the last step has left. After a fault they are zeros, and `fault_line` is not.
    """

    def __init__(
        self,
        m: Module,
        compiled: Compiled,
        arguments: Mapping[str, Value],
        inputs: Sequence[stream.Interface],
        outputs: Sequence[stream.Interface],
    ) -> None:
        self.m, program, plans = m, compiled.program, list(compiled.plans)
        fixed = {term: arguments[name] for name, term in program.arguments.items()}
        storages = {
            array: Storage(array, f"array{n}_{_plain(array.name)}") for n, array in enumerate(compiled.arrays)
        }

        @functools.cache
        def variable(term: Term) -> Value:
            type = plans[0].type(term)
            return (
                fixed[term]
                if term in fixed
                else Signal(Shape(type.width, type.signed), name=f"var_{_plain(term.detail)}")
            )

        self.fault_line, self.faulted = Signal(LINE_BITS, name="fault_line"), Signal(name="faulted")
        part, busy = variable(compiled.part), list[Value]()
        operators = [(uses, SharedOperator(uses[0][0].pipeline(uses[0][1]))) for uses in shared_uses(plans)]
        shared = {use: operator for uses, operator in operators for use in uses}
        self.waits_for_input: list[Value] = []
        for number, (plan, locks) in enumerate(compiled.plans.items()):
            active = (part == number) & ~Cat(busy).any() & ~self.faulted
            pipeline = StepPipeline(m, plan, locks, active, variable, storages, shared)
            busy.append(pipeline.busy)
            self.waits_for_input += pipeline.waits_for_input
            if plan.step.faults:
                with m.If(~self.faulted & (line := pipeline.fault_line()).any()):
                    m.d.sync += [self.fault_line.eq(line), self.faulted.eq(1)]
        for number, (_, operator) in enumerate(operators):
            operator.build(m, f"shared{number}")
        # A load comes last, so that it has the write port while a store waits for it.
        for array, port in zip(program.inputs, inputs, strict=True):
            self._load(storages[array], port)
        ended = Signal(name="ended")
        loaded = Cat(storages[array].is_loaded for array in program.inputs).all()
        through = ((part == len(plans)) | self.faulted) & ~Cat(busy).any()
        m.d.sync += ended.eq(through & loaded)
        self.works = (~through & ~Cat(self.waits_for_input).any()) | Cat(map(fired, outputs)).any()
        self.lacks = [~storages[array].is_loaded for array in program.inputs]
        for array, port in zip(program.outputs.values(), outputs, strict=True):
            self._drain(storages[array], compiled.output_lanes(array), ended, port)
        for storage in storages.values():
            storage.build(m)

    def _load(self, storage: Storage, port: stream.Interface) -> None:
        self.m.d.comb += port.ready.eq(1)
        with self.m.If(port.valid):
            self.m.d.sync += [storage.loaded.eq(storage.loaded + 1), storage.is_loaded.eq(port.payload.last)]
        word = Value.cast(port.payload.data)
        word = word.as_signed() if storage.array.type.signed else word
        storage.writes.append(Write(port.valid, port.valid, storage.loaded, word))

    def _drain(self, storage: Storage, lanes: int, ended: Value, port: stream.Interface) -> None:
        m, array, name = self.m, storage.array, storage.name
        beat, over, reads = (
            Signal(range(max(array.size // lanes, 2)), name=f"{name}_beat"),
            Signal(),
            Signal(),
        )
        last, group = beat == array.size // lanes - 1, Signal(range(max(array.lanes // lanes, 2)))
        m.d.comb += reads.eq(ended & ~over & (port.ready | ~port.valid))
        with m.If(fired(port)):
            m.d.sync += port.valid.eq(0)
        with m.If(reads):
            m.d.sync += [beat.eq(beat + 1), over.eq(last), port.valid.eq(1), port.payload.last.eq(last)]
            m.d.sync += group.eq(beat if array.lanes > lanes else 0)
        if array.in_registers:
            data: Value = Signal(array.type.width, reset_less=True)
            with m.If(reads):
                m.d.sync += data.eq(storage.element(beat))
        else:
            (read := storage.port(0)).users.append((ended, reads, beat * lanes))
            data = (
                read.word.word_select(group, lanes * array.type.width) if array.lanes > lanes else read.word
            )
        self.m.d.comb += port.payload.data.eq(Mux(self.faulted, 0, data))
        self.m.d.comb += port.payload.keep.eq(-1) if lanes > 1 else []
