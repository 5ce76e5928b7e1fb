"""Sums and products of any widths and signs keep their values once Yosys has packed them into 7-series DSP blocks."""

import random
import re

import pytest
from amaranth.hdl import Cat, Module, Mux, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from kernel_bench import BENCH, icarus
from tiers import tiered

from tilewright.hdl.verilog import Shared, to_verilog
from tilewright.toolchain import require

WORD, SETTLING, CYCLES = 16, 6, 60


class Product(wiring.Component):
    a: In(Shape(12, True))
    b: In(Shape(12, True))
    y: Out(Shape(16, True))

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.y.eq(self.a * self.b)
        return m


class Circuits(wiring.Component):
    """`count` sums round products. With `shared`, some products are instances, which Amaranth cannot simulate."""

    def __init__(self, seed, count, *, shared=True):
        self.seed, self.count, self.shared = seed, count, shared
        super().__init__({"stimulus": In(6 * WORD * count), "response": Out(40 * count)})

    def elaborate(self, platform):
        m, rng = Module(), random.Random(self.seed)
        product = self.shared and Shared("product", Product(), clock=False)

        def held(value, width=None):
            """As it is, or narrower, or with the other sign; and perhaps in a register, or cleared at times."""
            narrower = width or max(len(value) - rng.choice([0, 0, 0, 1, 2, 7]), 2)
            wire = Signal(Shape(narrower, value.shape().signed ^ (rng.random() < 0.25)), reset_less=True)
            domain, cleared = rng.choice(["comb", "sync"]), rng.random() < 0.3
            m.d[domain] += wire.eq(Mux(rng.choice(self.stimulus), 0, value) if cleared else value)
            return wire

        for number in range(self.count):
            words = [self.stimulus.word_select(6 * number + n, WORD) for n in range(6)]
            a, b, c, d, e = (held(word.as_signed(), rng.randint(8, WORD)) for word in words[:5])
            kind = number % 6
            if kind == 0:
                result = held(a + b if rng.random() < 0.5 else a - b) * c
            elif kind == 1:
                result = held(a * b) + c
            elif kind == 2:
                result = held(held(a * b) + e) + held(c * d)
            elif kind == 3:
                result = Signal(Shape(36, True))
                ways, product_now = (
                    [words[2].as_signed(), result][:: rng.choice([1, -1])],
                    words[0].as_signed() * words[1],
                )
                m.d.sync += result.eq(Mux(words[5][0], *ways) + product_now)
            elif kind == 4:
                m.d.sync += (total := Signal(Shape(30, rng.random() < 0.5))).eq(a * b + c)
                result = Cat(total >= 1 << 12, total)
            else:
                wrapped, factors = (
                    Signal(Shape(16, True)),
                    [Cat(x, 0, 0, 0, 0)[:12].as_signed() for x in (a, b)],
                )
                if self.shared:
                    m.submodules += product.instance(a=factors[0], b=factors[1], y=wrapped)
                else:
                    m.d.comb += wrapped.eq(factors[0] * factors[1])
                result = wrapped + c
            m.d.comb += self.response.word_select(number, 40).eq(result)
        return m


def by_amaranth(circuits, rows):
    seen, simulator = [], Simulator(circuits)

    async def bench(context):
        for row in rows:
            context.set(circuits.stimulus, row)
            seen.append(context.get(circuits.response))
            await context.tick()

    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return seen


def packed(verilog, folder):
    """`verilog` with its DSP blocks, and then their model."""
    (folder / "design.v").write_text(verilog)
    steps = [
        "read_verilog design.v",
        "synth_xilinx -family xc7 -flatten -top batch -run :coarse",
        "opt_clean -purge; write_verilog -noattr netlist.v",
        "write_file models.v +/xilinx/cells_sim.v",
    ]
    require("yosys").run("-q", "-p", "; ".join(steps), cwd=folder)
    model = re.search(r"^module DSP48E1\b.*?^endmodule", (folder / "models.v").read_text(), re.S | re.M)[0]
    return (folder / "netlist.v").read_text(), model


@pytest.mark.parametrize("seed", tiered(range(40), quick=1, full=3))
def test_the_blocks_give_what_the_design_does(seed, tmp_path):
    count, rng = 18, random.Random(seed)
    rows = [0] * SETTLING + [rng.getrandbits(6 * WORD * count) for _ in range(CYCLES)]
    cells, model = packed(to_verilog(Circuits(seed, count), "batch", adders_in_dsp=True), tmp_path)
    bench = BENCH.format(inputs=6 * WORD * count, outputs=40 * count, cycles=len(rows))
    lines = icarus(bench + cells + model, "\n".join(f"{row:x}" for row in rows)).split()[: len(rows)]
    expected = by_amaranth(Circuits(seed, count, shared=False), rows)
    wrong = {
        number
        for line, row in zip(lines[SETTLING:], expected[SETTLING:], strict=True)
        for number in range(count)
        if line[::-1][40 * number :][:40] != f"{row:0{40 * count}b}"[::-1][40 * number :][:40]
    }
    assert wrong == set()
    assert cells.count("DSP48E1") >= count
