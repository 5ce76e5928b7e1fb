"""A whole program in hardware: its inputs come into buffers, its pipelines run in turn, and its outputs leave."""

import functools
from collections.abc import Callable, Mapping, Sequence

from amaranth.hdl import Cat, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream
from amaranth.utils import exact_log2

from tilewright.hdl.streams import fired, pick
from tilewright.hdl.words import lanes_of
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.backends.pipelined.cached import CachedStorage
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.cursor import BeatCursor
from tilewright.hls.backends.pipelined.pipeline import StepPipeline, plain_name
from tilewright.hls.backends.pipelined.sharing import SharedOperator, shared_uses
from tilewright.hls.backends.pipelined.storage import BankWriter, BufferStorage
from tilewright.hls.graph import Site
from tilewright.hls.interface.design import LINE_BITS
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.ir.graph import Node
from tilewright.hls.ir.wires import fit


class Machine:
    """Adds itself to `m`, and runs once from reset. Each input takes a beat in every clock.

    An output starts 2 cycles after the last step has left, or as its rows are put. After a fault the outputs are zeros,
    and `fault_line` is not. One in place does not leave the chip then.
    """

    def __init__(
        self,
        m: Module,
        compiled: Compiled,
        site: Site,
        arguments: Mapping[str, Value],
        cached: Callable[[Buffer, str], CachedStorage | None],
        inputs: Sequence[stream.Interface],
        outputs: Sequence[stream.Interface],
    ) -> None:
        self.m, self.compiled, program, plans = m, compiled, compiled.program, list(compiled.plans)
        fixed = {node: arguments[name] for name, node in program.arguments.items()}
        fixed |= {node: site.value(size) for node, size in compiled.sizes.items()}
        names = {each: f"array{n}_{plain_name(each.name)}" for n, each in enumerate(compiled.buffers)}
        caches = {each: cache for each, name in names.items() if (cache := cached(each, name))}
        storages = {each: caches.get(each) or BufferStorage(each, name) for each, name in names.items()}

        @functools.cache
        def variable(node: Node) -> Value:
            type = plans[0].type(node) if plans else node.type
            return (
                fixed[node]
                if node in fixed
                else Signal(Shape(type.width, type.signed), name=f"var_{plain_name(node.op.kind)}")
            )

        self.fault_line, self.faulted = Signal(LINE_BITS, name="fault_line"), Signal(name="faulted")
        part, busy = variable(compiled.part), list[Value]()
        # After a bus error the data are junk, on which a loop might never end.
        stopped, running = (
            self.faulted | site.failed if caches else self.faulted,
            Signal(len(plans), name="running"),
        )
        operators = [(uses, SharedOperator(uses[0][0].operator(uses[0][1]))) for uses in shared_uses(plans)]
        shared = {use: operator for uses, operator in operators for use in uses}
        self.waits_for_input: list[Value] = []
        for number, (plan, locks) in enumerate(compiled.plans.items()):
            others = Cat(busy, *(running[n] for n in sorted(compiled.flow.revisited) if n > number))
            active = (part == number) & ~others.any() & ~stopped
            pipeline = StepPipeline(m, plan, locks, active, variable, storages, shared)
            busy.append(pipeline.busy)
            self.waits_for_input += pipeline.waits_for_input
            if plan.step.faults:
                with m.If(~self.faulted & (line := pipeline.fault_line()).any()):
                    m.d.sync += [self.fault_line.eq(line), self.faulted.eq(1)]
        m.d.comb += running.eq(Cat(busy))
        for number, (_, operator) in enumerate(operators):
            operator.build(m, f"shared{number}")
        # A load comes last, so that it has the write port while a store waits for it.
        self._bytes_in = [
            self._load(storages[each], port) for each, port in zip(compiled.loaded, inputs, strict=True)
        ]
        ended = Signal(name="ended")
        loaded = Cat(storages[buffer].is_loaded for buffer in compiled.loaded).all()
        through = ((part == len(plans)) | stopped) & ~Cat(busy).any()
        m.d.sync += ended.eq(through & loaded)
        self.works = (~through & ~Cat(self.waits_for_input).any()) | Cat(map(fired, outputs)).any()
        self.lacks = [~storages[buffer].is_loaded for buffer in compiled.loaded]
        for (name, buffer), port in zip(compiled.drained.items(), outputs, strict=True):
            final = variable(compiled.final[buffer]) if buffer in compiled.final else None
            if name in program.in_place and compiled.can_fault:
                site.unwritten[name] = self.faulted
            self._drain(
                storages[buffer], ended & ~self.faulted if name in site.unwritten else ended, final, port
            )
        zeroed = [each for name, each in program.outputs.items() if name not in program.in_place]
        for buffer, cache in caches.items():
            clears = cache.clear(m, ended & self.faulted) if compiled.can_fault and buffer in zeroed else 0
            m.d.comb += cache.ended.eq(Mux(clears, 0, ended))
            site.finished.append(cache.ended)
        site.finished += [ended] * (not outputs or bool(site.unwritten))
        for storage in storages.values():
            storage.build(m)

    def _load(self, storage: BufferStorage, port: stream.Interface) -> tuple[Value, Value]:
        """Gives the bytes that have come, and whether that is all."""
        m, type, plan = self.m, storage.buffer.element_type, self.compiled.beats(storage.buffer, loading=True)
        cursor = BeatCursor(m, f"{storage.name}_in", storage.banking, plan, port.valid)
        m.d.comb += [port.ready.eq(1), storage.loaded.eq(cursor.words.passed)]
        with m.If(port.valid):
            m.d.sync += storage.is_loaded.eq(port.payload.last if plan.lines == 1 else cursor.last)
        items = lanes_of(Value.cast(port.payload.data), plan.type.width)
        items = [fit(item.as_signed() if type.signed else item, type.width, False) for item in items]
        words = [
            Cat(items[n : n + plan.piece]).replicate(plan.parts) for n in range(0, plan.lanes, plan.piece)
        ]
        mask = (
            Cat(cursor.part == n for n in range(storage.buffer.lanes // plan.piece))
            if plan.parts > 1
            else None
        )
        storage.writers.append(
            BankWriter(port.valid, port.valid, cursor.words.address, words, storage.every_bank, mask=mask)
        )
        return cursor.bytes, storage.is_loaded

    def _is_final(self, buffer: Buffer, plan: BeatPlan, beats: BeatCursor, final: Value) -> Value:
        """Whether the next beat of an output may leave early. With no FIFO, a chunk's first beat speaks for all."""
        count, later = beats.words.count, 0
        is_final = (count | plan.words - 1) < final
        if plan.is_direct:
            later = min(plan.chunk_beats * plan.lanes, plan.items) * plan.element_bytes - 1
            if plan.lines == 1:
                words = -(
                    -(plan.chunk_beats + (plan.parts - 1) * bool(plan.chunk_beats % plan.parts)) // plan.parts
                )
                is_final = (count + words * plan.words <= final) | (final >= buffer.size)
        # An output may lie over an input in memory, so it never gets ahead of one.
        is_final &= Cat(done | (beats.bytes + later < come) for come, done in self._bytes_in).all()
        return is_final | beats.along[: exact_log2(plan.chunk_beats)].any() if plan.is_direct else is_final

    def _drain(
        self, storage: BufferStorage, ended: Value, final: Value | None, port: stream.Interface
    ) -> None:
        m, buffer, plan = self.m, storage.buffer, self.compiled.beats(storage.buffer, loading=False)
        over, reads, may = Signal(), Signal(name=f"{storage.name}_leaves"), ended
        beats = BeatCursor(m, f"{storage.name}_out", storage.banking, plan, reads)
        cursor, last = beats.words, beats.last
        if final is not None:
            may |= self._is_final(buffer, plan, beats, final)
        m.d.comb += reads.eq(may & ~over & (port.ready | ~port.valid))
        with m.If(fired(port)):
            m.d.sync += port.valid.eq(0)
        with m.If(reads):
            m.d.sync += [over.eq(last), port.valid.eq(1), port.payload.last.eq(last)]
        if buffer.place is Place.REGISTERS:
            data: Value = Signal(buffer.type.width, reset_less=True)
            with m.If(reads):
                m.d.sync += data.eq(storage.element(cursor.address[:-1]))
        else:
            fetcher = storage.fetcher(0, storage.every_bank, lanes=plan.words)
            fetcher.users.append((ended if final is None else ended | final.any(), reads, cursor.address))
            part, bits = Signal.like(beats.part), plan.piece * plan.type.width
            with m.If(reads):
                m.d.sync += [part.eq(beats.part)] * (plan.parts > 1)
            words = lanes_of(fetcher.data, storage.width)
            data = Cat(pick(lanes_of(word, bits)[: plan.parts], part) for word in words)
        m.d.comb += port.payload.data.eq(Mux(self.faulted, 0, data))
        m.d.comb += port.payload.keep.eq(-1) if plan.lanes > 1 else []
