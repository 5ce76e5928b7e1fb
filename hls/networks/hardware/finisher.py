"""Turns sums into bytes: adds each channel's bias, scales the result, and looks it up if asked to."""

from amaranth.hdl import Cat, Module, Mux, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.formats.documents import Json
from tilewright.hdl.streams import delayer
from tilewright.hdl.wide_ram import WideRam
from tilewright.hdl.words import lanes_of
from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.engine import TABLE, TABLE_WORD, TABLES, WORD, CommandKind, VectorOperation
from tilewright.hls.networks.hardware.array import beat_fields
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port, delayed, give


class Finisher(EnginePart):
    """Takes a beat of sums in every clock. It asks for the second operands that the vector unit will need for them.

    A wide engine has a second output, on which the sums for the wide lane leave with only their biases added.
    """

    def __init__(self, blueprint: Blueprint, sums: Stream, constants: Stream) -> None:
        results = {"data": 8 * blueprint.rates.finishers, "beat": data.StructLayout(beat_fields(blueprint))}
        totals = results | {"data": 32 * blueprint.rates.finishers, "channel": blueprint.engine.address_bits}
        super().__init__("finisher", blueprint, [sums, constants], results, *[totals] * blueprint.engine.wide)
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
        # With an enable of its own, this register is not merged with its neighbours into a shift register of LUTs.
        totals = delayed(m, delayer(m, sums.valid)(sums.payload.sums, "taken"), WideRam.LATENCY, "sums")
        biases = stored(CommandKind.BIASES, 4, record.biases, record.one_bias)
        for port in outputs[1:]:
            biased = Cat(
                (a + b)[:32] for a, b in zip(lanes_of(totals, 32), lanes_of(biases, 32), strict=True)
            )
            wide = sums.valid & (record.operation == VectorOperation.WIDE)
            beside = {
                name: delayed(m, Value.cast(sums.payload[name]), 2 + WideRam.LATENCY, f"wide_{name}")
                for name in ("beat", "channel")
            }
            give(
                m,
                port,
                delayed(m, wide, 2 + WideRam.LATENCY, "wide", reset=True),
                data=delayed(m, biased, 1, "biased"),
                **beside,
            )
        results = self.run(
            m,
            self.kernels.requantise,
            total=totals,
            bias=biases,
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
            delayed(
                m, sums.valid & (record.operation != VectorOperation.WIDE), self.latency, "valid", reset=True
            ),
            data=delayed(m, chosen, 1, "bytes"),
            beat=delayed(m, sums.payload.beat.as_value(), self.latency, "beat"),
        )
