"""A buffer in memory, in hardware: a cache for its loads, and a combiner that its stores go through."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from tilewright.hdl.cache import LineCache
from tilewright.hdl.combiner import WriteCombiner
from tilewright.hdl.memory_port import PortShape
from tilewright.hls.backends.pipelined.residents import Resident
from tilewright.hls.backends.pipelined.storage import BankWriter, BufferStorage, known, one_of
from tilewright.hls.graph import Site
from tilewright.hls.ir.form import Buffer
from tilewright.hls.ir.wires import fit


class CachedStorage(BufferStorage):
    """Its fetchers and writers are those of a RAM with one bank, but they may have to wait."""

    def __init__(
        self, buffer: Buffer, name: str, resident: Resident, site: Site, ports: tuple[PortShape, PortShape]
    ) -> None:
        super().__init__(buffer, name)
        self.resident, self.site, self.shapes = resident, site, ports
        self.ended = Signal(name=f"{name}_ended")
        """Rises when the program has no more use for it."""

    def clear(self, m: Module, when: Value) -> Value:
        """Writes zeros all over it, once `when` rises. Gives the flag that this is under way."""
        place = Signal(self.resident.shape.place_bits + 1, name=f"{self.name}_cleared")
        clears = when & (place != self.site.value(self.resident.count))
        m.d.sync += place.eq(place + (fires := clears & ~self.refuses))
        self.writers.append(BankWriter(clears, fires, place, [Const(0)], self.every_bank))
        return clears

    def build(self, m: Module) -> None:
        site, shape, cache = self.site, self.resident.shape, None
        base, count = site.value(self.resident.base), site.value(self.resident.count)
        if fetchers := [fetcher for port in self.ports.values() for fetcher in port.values()]:
            cache = LineCache(self.shapes[0], shape, base, count, len(fetchers))
            m.submodules[f"{self.name}_cache"] = cache
            m.d.comb += cache.stop.eq(self.ended)
            site.readers.append((0, cache.port))
            site.finished.append(cache.idle)
            for fetcher, read in zip(fetchers, cache.reads, strict=True):
                chosen, fires, addresses = zip(*fetcher.users, strict=True)
                m.d.comb += [
                    read.wants.eq(Cat(chosen).any()),
                    read.fires.eq(Cat(fires).any()),
                    read.place.eq(one_of(list(zip(chosen, addresses, strict=True)))),
                    read.hurries.eq(Cat(fetcher.hurried).any() & (not self.resident.is_scattered)),
                    fetcher.misses.eq(read.waits),
                    fetcher.data.eq(known(m, read.data, shape.bits)),
                ]
        if self.writers:
            self._write(
                m, WriteCombiner(self.shapes[1], base, shape.bits, shape.place_bits, shape.line), cache
            )

    def _write(self, m: Module, combiner: WriteCombiner, cache: LineCache | None) -> None:
        m.submodules[f"{self.name}_combiner"], item = combiner, combiner.i.payload
        count = self.site.value(self.resident.count)
        value = fit(
            one_of([(w.chosen, w.values[0]) for w in self.writers]), self.width, self.buffer.type.signed
        )
        m.d.comb += [
            # A step that faults may have any subscript.
            combiner.i.valid.eq(Cat(w.fires for w in self.writers).any() & (item.place < count)),
            item.place.eq(one_of([(w.chosen, w.address) for w in self.writers])),
            item.data.eq(value),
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
                cache.write.place.eq(item.place),
                cache.write.data.eq(item.data),
                cache.landed.eq(combiner.empty & calm.all() & self.site.written),
            ]
