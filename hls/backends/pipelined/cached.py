"""A buffer in memory, in hardware: a cache for its loads, and a combiner that its stores go through."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.utils import exact_log2

from tilewright.hdl.cache import LineCache
from tilewright.hdl.combiner import WriteCombiner
from tilewright.hdl.memory_port import PortShape
from tilewright.hls.backends.pipelined.residents import Resident
from tilewright.hls.backends.pipelined.storage import BankWriter, BufferStorage, known, one_of
from tilewright.hls.graph import Site
from tilewright.hls.ir.form import Buffer
from tilewright.hls.ir.wires import fit


class CachedStorage(BufferStorage):
    """Its fetchers and writers are those of a RAM with one bank, but they may have to wait.

    It joins `sharers`, the first of which builds the cache for all.
    """

    def __init__(
        self,
        buffer: Buffer,
        name: str,
        resident: Resident,
        site: Site,
        ports: tuple[PortShape, PortShape],
        sharers: list["CachedStorage"],
    ) -> None:
        super().__init__(buffer, name)
        self.resident, self.site, self.shapes, self.sharers = resident, site, ports, sharers
        self.base, self.count = site.value(resident.base), site.value(resident.count)
        self.ended = Signal(name=f"{name}_ended")
        """Rises when the program has no more use for it."""
        sharers.append(self)

    def clear(self, m: Module, when: Value) -> Value:
        """Writes zeros all over it, once `when` rises. Gives the flag that this is under way."""
        word = Signal(self.resident.shape.place_bits + 1, name=f"{self.name}_cleared")
        place = word.shift_left(exact_log2(self.buffer.lanes))
        clears = when & (place < self.count)
        m.d.sync += word.eq(word + (fires := clears & ~self.refuses))
        self.writers.append(BankWriter(clears, fires, place, [Const(0)], self.every_bank))
        return clears

    def build(self, m: Module) -> None:
        cache = self._cache(m) if self is self.sharers[0] else None
        if self.writers:
            self._write(m, cache)

    def _cache(self, m: Module) -> LineCache | None:
        site, shape, sharers = self.site, self.resident.shape, self.sharers
        fetchers = [[f for port in each.ports.values() for f in port.values()] for each in sharers]
        if not (reads := max(map(len, fetchers))):
            return None
        mask_bits = (shape.lanes if self.resident.is_masked else 1) * bool(self.writers)
        cache = LineCache(
            self.shapes[0], shape, [(each.base, each.count) for each in sharers], reads, mask_bits
        )
        m.submodules[f"{self.name}_cache"] = cache
        m.d.comb += cache.stop.eq(self.ended)
        site.readers.append((0, cache.port))
        site.finished.append(cache.idle)
        for number, read in enumerate(cache.reads):
            own = {array: each[number] for array, each in enumerate(fetchers) if number < len(each)}
            users = [(*user, array) for array, fetcher in own.items() for user in fetcher.users]
            chosen, fires, addresses, arrays = zip(*users, strict=True)
            hurried = [
                (Cat(f.hurried).any(), Const(sharers[array].resident.ahead)) for array, f in own.items()
            ]
            data = known(m, read.data, shape.bits if shape.granule < shape.lanes else len(read.data))
            m.d.comb += [
                read.wants.eq(Cat(chosen).any()),
                read.fires.eq(Cat(fires).any()),
                read.place.eq(one_of(list(zip(chosen, addresses, strict=True)))),
                read.array.eq(one_of(list(zip(chosen, map(Const, arrays), strict=True)))),
                read.ahead.eq(one_of([(Const(1), Const(1)), *hurried])),
            ]
            for fetcher in own.values():
                m.d.comb += [fetcher.misses.eq(read.waits), fetcher.data.eq(data)]
        return cache

    def _write(self, m: Module, cache: LineCache | None) -> None:
        shape, writers = self.resident.shape, self.writers
        # Words that are always whole are the combiner's elements.
        lanes = shape.lanes if self.resident.is_masked else 1
        skipped = exact_log2(shape.lanes // lanes)
        m.submodules[f"{self.name}_combiner"] = combiner = WriteCombiner(
            self.shapes[1],
            self.base,
            shape.bits << skipped,
            shape.place_bits - skipped,
            shape.line >> skipped,
            lanes,
            leading=self.resident.ends_short,
        )
        item, place, mask = (
            combiner.i.payload,
            Signal(shape.place_bits),
            Signal(lanes, name=f"{self.name}_mask"),
        )
        # A step that faults may have any subscript.
        left, low = self.count - place, exact_log2(lanes)
        inside = Mux(
            place < self.count,
            Cat(left[low:].any() | (left[:low] > n) for n in range(lanes)) if low else 1,
            0,
        )
        value = one_of([(w.chosen, w.values[0]) for w in writers])
        m.d.comb += [
            place.eq(one_of([(w.chosen, w.address) for w in writers])),
            mask.eq(one_of([(w.chosen, w.enables(lanes)) for w in writers]) & inside),
            combiner.i.valid.eq(Cat(w.fires for w in writers).any() & mask.any()),
            item.place.eq(place[skipped:]),
            item.data.eq(fit(value, self.width, self.buffer.type.signed)),
            item.mask.eq(mask),
            combiner.flush.eq(self.ended | (cache.needs_writes if cache else 0)),
            self.refuses.eq(~combiner.i.ready | (cache.write.waits if cache else 0)),
        ]
        self.site.writers.append(combiner.port)
        self.site.finished.append(combiner.empty)
        if cache:
            # The socket takes two cycles to show that it has a write under way.
            calm = Signal(2, name=f"{self.name}_calm")
            m.d.sync += calm.eq(Mux(combiner.empty & self.site.asked, Cat(1, calm), 0))
            m.d.comb += [
                cache.write.wants.eq(Cat(w.chosen for w in self.writers).any()),
                cache.write.fires.eq(combiner.i.valid),
                cache.write.place.eq(place),
                cache.write.mask.eq(mask),
                cache.write.data.eq(item.data),
                cache.landed.eq(combiner.empty & calm.all() & self.site.written),
            ]
