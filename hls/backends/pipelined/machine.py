"""A whole program in hardware: its inputs come into buffers, its pipelines run in turn, and its outputs leave."""

import functools
from collections.abc import Callable, Mapping, Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.utils import exact_log2

from tilewright.hdl.streams import fired, pick
from tilewright.hdl.words import lanes_of
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.backends.pipelined.cached import CachedStorage
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.cursor import BeatCursor
from tilewright.hls.backends.pipelined.runner import Runner, storage_names
from tilewright.hls.backends.pipelined.storage import BankWriter, BufferStorage
from tilewright.hls.graph import Site
from tilewright.hls.ir.form import Buffer, Place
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
        program, names = compiled.program, storage_names(compiled)
        caches = {each: cache for each, name in names.items() if (cache := cached(each, name))}
        storages = {each: caches.get(each) or BufferStorage(each, name) for each, name in names.items()}
        # After a bus error the data are junk, on which a loop might never end.
        runner = Runner(m, compiled, site, arguments, storages, site.failed if caches else None)
        self.fault_line, self.faulted, self.waits_for_input = (
            runner.fault_line,
            runner.faulted,
            runner.waits_for_input,
        )
        # A load comes last, so that it has the write port while a store waits for it.
        self._bytes_in = [
            (load(m, storages[each], compiled.beats(each, loading=True), port), storages[each].is_loaded)
            for each, port in zip(compiled.loaded, inputs, strict=True)
        ]
        ended = Signal(name="ended")
        loaded = Cat(storages[buffer].is_loaded for buffer in compiled.loaded).all()
        m.d.sync += ended.eq(runner.through & loaded)
        self.works = (~runner.through & ~Cat(self.waits_for_input).any()) | Cat(map(fired, outputs)).any()
        self.lacks = [~storages[buffer].is_loaded for buffer in compiled.loaded]
        for (name, buffer), port in zip(compiled.drained.items(), outputs, strict=True):
            plan, early = compiled.beats(buffer, loading=False), None
            if buffer in compiled.final:
                final = runner.variable(compiled.final[buffer])
                early = final.any(), functools.partial(self._is_final, buffer, plan, final)
            if name in program.in_place and compiled.can_fault:
                site.unwritten[name] = self.faulted
            may = ended & ~self.faulted if name in site.unwritten else ended
            drain(m, storages[buffer], plan, may, self.faulted, port, early)
        zeroed = [each for name, each in program.outputs.items() if name not in program.in_place]
        for buffer, cache in caches.items():
            clears = cache.clear(m, ended & self.faulted) if compiled.can_fault and buffer in zeroed else 0
            m.d.comb += cache.ended.eq(Mux(clears, 0, ended))
            site.finished.append(cache.ended)
        site.finished += [ended] * (not outputs or bool(site.unwritten))
        for storage in storages.values():
            storage.build(m)

    def _is_final(self, buffer: Buffer, plan: BeatPlan, final: Value, beats: BeatCursor) -> Value:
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


def load(m: Module, storage: BufferStorage, plan: BeatPlan, port: stream.Interface) -> Value:
    """Fills an input, once from reset. Gives the bytes that have come."""
    type = storage.buffer.element_type
    cursor = BeatCursor(m, f"{storage.name}_in", storage.banking, plan, port.valid)
    m.d.comb += [port.ready.eq(1), storage.loaded.eq(cursor.words.passed)]
    with m.If(port.valid):
        m.d.sync += storage.is_loaded.eq(port.payload.last if plan.lines == 1 else cursor.last)
    items = lanes_of(Value.cast(port.payload.data), plan.type.width)
    items = [fit(item.as_signed() if type.signed else item, type.width, False) for item in items]
    words = [Cat(items[n : n + plan.piece]).replicate(plan.parts) for n in range(0, plan.lanes, plan.piece)]
    mask = (
        Cat(cursor.part == n for n in range(storage.buffer.lanes // plan.piece)) if plan.parts > 1 else None
    )
    storage.writers.append(
        BankWriter(port.valid, port.valid, cursor.words.address, words, storage.every_bank, mask=mask)
    )
    return cursor.bytes


def drain(
    m: Module,
    storage: BufferStorage,
    plan: BeatPlan,
    ended: Value,
    zeros: Value,
    port: stream.Interface,
    early: tuple[Value, Callable[[BeatCursor], Value]] | None = None,
) -> None:
    """Gives an output, once from reset. `early` says whether rows may leave before it has `ended`, and which."""
    buffer = storage.buffer
    over, reads, may = Signal(), Signal(name=f"{storage.name}_leaves"), ended
    beats = BeatCursor(m, f"{storage.name}_out", storage.banking, plan, reads)
    cursor, last = beats.words, beats.last
    if early:
        may |= early[1](beats)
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
        fetcher.users.append((ended | early[0] if early else ended, reads, cursor.address))
        part, bits = Signal.like(beats.part), plan.piece * plan.type.width
        with m.If(reads):
            m.d.sync += [part.eq(beats.part)] * (plan.parts > 1)
        words = lanes_of(fetcher.data, storage.width)
        data = Cat(pick(lanes_of(word, bits)[: plan.parts], part) for word in words)
    m.d.comb += port.payload.data.eq(Mux(zeros, 0, data))
    m.d.comb += port.payload.keep.eq(-1) if plan.lanes > 1 else []
