"""Turns sums into bytes: adds each channel's bias, scales the result, and looks it up if asked to."""

from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.formats.documents import Json
from tilewright.hdl.wide_ram import WideRam
from tilewright.hdl.words import lanes_of
from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.engine import TABLE, TABLE_WORD, TABLES, WORD, CommandKind, VectorOperation
from tilewright.hls.networks.hardware.array import beat_fields
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port, delayed, give


class Finisher(EnginePart):
    """Takes a beat of sums in every clock. It asks for the second operands that the vector unit will need for them."""

    def __init__(self, blueprint: Blueprint, sums: Stream, constants: Stream) -> None:
        results = {"data": 8 * blueprint.rates.finishers, "beat": data.StructLayout(beat_fields(blueprint))}
        super().__init__("finisher", blueprint, [sums, constants], results)
        self.latency = 2 * WideRam.LATENCY + self.kernels.requantise.latency + 2

    def report(self) -> dict[str, list[Json]]:
        tables = 8 * TABLES * TABLE * self.blueprint.rates.finishers
        return self.entries([self.kernels.requantise], scales=72 * self.engine.scale_channels, tables=tables)

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        (sums, loads), record, count = inputs, self.record, self.blueprint.rates.finishers
        channel, loaded = sums.payload.channel, loads.payload
        second = site.feedback("second_read", self.blueprint.request)
        m.d.sync += second.valid.eq(sums.valid & (record.operation > VectorOperation.SOFTMAX))
        m.d.sync += second.address.eq(sums.payload.second + Mux(record.splat, 0, channel))

        def stored(kind: CommandKind, size: int, first: Value, uniform: Value) -> Value:
            """A constant of `size` bytes for each lane."""
            name = kind.name.lower()
            m.submodules[name] = memory = WideRam(
                8 * size, self.engine.scale_channels, written=WORD // size, read=count
            )
            m.d.comb += [
                memory.writes.eq(loads.valid & (loaded.kind == kind)),
                memory.to.eq(loaded.address[exact_log2(size) :]),
                memory.data.eq(loaded.data),
                memory.address.eq(delayed(m, first + Mux(uniform, 0, channel), 1, f"{name}_at")),
            ]
            return memory.word

        multipliers = stored(CommandKind.MULTIPLIERS, 4, record.scales, record.one_scale)
        results = self.run(
            m,
            self.kernels.requantise,
            total=delayed(m, sums.payload.sums, 1 + WideRam.LATENCY, "sums"),
            bias=stored(CommandKind.BIASES, 4, record.biases, record.one_bias),
            multiplier=Cat(each[:31] for each in lanes_of(multipliers, 32)),
            shift=Cat(
                each[:7]
                for each in lanes_of(stored(CommandKind.SHIFTS, 1, record.scales, record.one_scale), 8)
            ),
        ).y
        entries = []
        for lane, byte in enumerate(lanes_of(results, 8)):
            m.submodules[f"tables{lane}"] = table = WideRam(8, TABLES * TABLE, written=TABLE_WORD, read=1)
            m.d.comb += [
                table.writes.eq(loads.valid & (loaded.kind == CommandKind.TABLES)),
                table.to.eq(loaded.address[exact_log2(WORD // TABLE_WORD) :]),
                table.data.eq(loaded.data),
                table.address.eq(Cat(byte, record.table)),
            ]
            entries.append(table.word)
        chosen = Mux(record.looks_up, Cat(entries), delayed(m, results, WideRam.LATENCY, "results"))
        give(
            m,
            outputs[0],
            delayed(m, sums.valid, self.latency, "valid", reset=True),
            data=delayed(m, chosen, 1, "bytes"),
            beat=delayed(m, sums.payload.beat.as_value(), self.latency, "beat"),
        )
