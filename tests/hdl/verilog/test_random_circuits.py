# amaranth: UnusedElaboratable=no
"""Random circuits in all of Amaranth's language. Their Verilog in Icarus must do what Amaranth's own simulator does."""

import operator
import random

import pytest
from amaranth.hdl import Array, Cat, Const, EnableInserter, Module, Mux, ResetInserter, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator
from kernel_bench import BENCH, icarus
from tiers import tiered

from tilewright.hdl.verilog import to_verilog
from tilewright.toolchain import require

BINARY = "add sub mul floordiv mod and_ or_ xor eq ne lt le gt ge add sub mul"
UNARY = ("__invert__", "__neg__", "__abs__", "any", "all", "xor", "bool", "as_unsigned")
INPUT_BITS, CYCLES = 48, 60


class Circuit(wiring.Component):
    """Signals that each read only those before them, and registers that read any, spread over a tree of modules."""

    def __init__(self, seed):
        self.rng, self.top = random.Random(seed), Module()
        stimulus = Signal(INPUT_BITS)
        self.modules, self.pool = [self.top], []
        for _ in range(4):
            wrap = self.rng.choice(
                [lambda m: m, EnableInserter(stimulus[0]), ResetInserter(stimulus[1:4].all())]
            )
            self.rng.choice(self.modules).submodules += wrap(child := Module())
            self.modules.append(child)
        for start in range(0, INPUT_BITS, 8):
            self.pool.append(signal := self.signal())
            self.top.d.comb += signal.eq(stimulus[start:])
        registers = [[self.signal() for _ in range(2)] for _ in range(3)]
        self.pool += [signal for pair in registers for signal in pair] + [self.signal()]
        for _ in range(8):
            self.statements(self.rng.choice(self.modules), "comb", pair := [self.signal(), self.signal()], 3)
            self.pool += pair
        self.pool += [self.shared(), *self.memory()]
        for pair in registers:
            self.statements(self.rng.choice(self.modules), "sync", pair, 3)
        super().__init__({"stimulus": In(INPUT_BITS), "response": Out(len(Cat(self.pool)))})
        self.top.d.comb += [stimulus.eq(self.stimulus), self.response.eq(Cat(self.pool))]
        self.top.d.sync += Signal().eq(0)

    def elaborate(self, platform):
        return self.top

    def signal(self):
        width = self.rng.choice([0, 1, 1, 2, 3, 5, 8, 13, 34])
        shape = Shape(width, signed=width > 0 and self.rng.random() < 0.5)
        name = self.rng.choice(["a", "a_2", "reg", "o__valid", "_0_", "größe", "unit0", ""])
        return Signal(shape, init=Const(self.rng.getrandbits(34), shape).value, name=name)

    def small(self, depth=1):
        return self.value(depth)[: self.rng.randint(0, 3)]

    def patterns(self, width):
        rng = self.rng
        digits = rng.choice(["01", "01", "01-"])
        return ["".join(rng.choices(digits, k=width)) for _ in range(rng.choice([0, 1, 1, 1, 1, 2]))]

    def value(self, depth):
        rng = self.rng
        if not depth:
            return Const(rng.randint(-9, 9)) if rng.random() < 0.15 else rng.choice(self.pool)
        a, b = self.value(depth - 1), self.value(rng.randrange(depth))
        start = rng.randint(0, len(a))
        makers = [
            *[lambda: getattr(operator, rng.choice(BINARY.split()))(a, b)] * 8,
            *[lambda: getattr(a, rng.choice(UNARY))()] * 2,
            lambda: a.as_signed() if len(a) else a,
            lambda: a[start : rng.randint(start, len(a))],
            lambda: Cat(a, b),
            lambda: Cat(a, a[-1:].replicate(3)),
            lambda: a << self.small(0),
            lambda: a >> self.small(0),
            # Past the end of a bare `~a`, Amaranth's simulator reads ones where its netlist has zeros.
            lambda: (a | 0).bit_select(self.small(0), rng.randint(0, 5)),
            lambda: (a | 0).word_select(self.small(0), rng.randint(1, 5)),
            lambda: Mux(self.value(0), a, b),
            lambda: Array([a, b, *(self.value(0) for _ in range(rng.randrange(7)))])[
                self.small(0)
            ].as_value(),
            lambda: a[:3].matches(*self.patterns(len(a[:3]))),
        ]
        made = rng.choice(makers)()
        return made if len(made) <= 80 else made[:40]

    def target(self, signals):
        rng = self.rng
        a, b = rng.sample(signals, 2)
        start = rng.randint(0, len(a))
        part = a[start : rng.randint(start, len(a))]
        index = rng.choice(self.pool)[:2]
        makers = [
            *[lambda: a] * 4,
            lambda: part,
            lambda: Cat(part, b),
            lambda: Cat(part, b)[1:],
            lambda: a.bit_select(index, 2),
            lambda: a.word_select(index, 3),
            lambda: Array([a, b, part])[index],
        ]
        return rng.choice(makers)()

    def statements(self, m, domain, signals, depth):
        rng = self.rng
        for _ in range(rng.randint(1, 2)):
            kind = rng.choice(["assign", "assign", "if", "switch"]) if depth else "assign"
            if kind == "assign":
                m.d[domain] += self.target(signals).eq(self.value(rng.randint(0, 3)))
            elif kind == "if":
                for block in (lambda: m.If(self.small()), lambda: m.Elif(self.small()), m.Else)[
                    : rng.randint(1, 3)
                ]:
                    with block():
                        self.statements(m, domain, signals, depth - 1)
            else:
                with m.Switch(test := self.small()):
                    counted = rng.random() < 0.5
                    for number in range(min(rng.randint(1, 8), 1 << len(test))):
                        with m.Case(*([number] if counted else self.patterns(len(test)))):
                            self.statements(m, domain, signals, 0)
                    if rng.random() < 0.5:
                        with m.Default():
                            self.statements(m, domain, signals, depth - 1)

    def shared(self):
        """A signal with parts from several modules and domains, and one that nothing drives."""
        signal = Signal(12, init=self.rng.getrandbits(12))
        for start in (0, 3, 9):
            m, domain = self.rng.choice(self.modules), self.rng.choice(["comb", "sync"])
            m.d[domain] += signal[start : start + 3].eq(self.value(2))
        return signal

    def memory(self):
        """What a ROM gives, and what a RAM does once the first cycles have filled it."""
        rng, m = self.rng, self.top
        m.submodules.rom = rom = Memory(shape=Shape(6, True), depth=8, init=rng.sample(range(-32, 32), 8))
        m.submodules.ram = ram = Memory(shape=8, depth=4, init=[])
        table, write = rom.read_port(domain="comb"), ram.write_port(granularity=4)
        read = ram.read_port(transparent_for=[write] * rng.randint(0, 1))
        age = Signal(3)
        m.d.sync += age.eq(age + (age < 7))
        m.d.comb += [port.eq(self.value(1)) for port in (table.addr, write.data, read.addr)]
        m.d.comb += [
            write.addr.eq(Mux(age < 4, age, self.value(1))),
            write.en.eq(Mux(age < 4, 3, self.value(1))),
        ]
        m.d.comb += read.en.eq((age < 7) | self.small().any())
        return table.data, Mux(age == 7, read.data, 0)


def by_amaranth(circuit, rows):
    responses, simulator = [], Simulator(circuit)

    async def bench(context):
        for row in rows:
            context.set(circuit.stimulus, row)
            responses.append(f"{context.get(circuit.response):0{len(circuit.response)}b}")
            await context.tick()

    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return responses


def check(seed, folder=None):
    rng = random.Random(seed)
    rows = [rng.getrandbits(INPUT_BITS) for _ in range(CYCLES)]
    verilog = to_verilog(circuit := Circuit(seed), "batch", plain_flops=seed % 3 == 0)
    bench = BENCH.format(inputs=INPUT_BITS, outputs=len(circuit.response), cycles=CYCLES)
    printed = icarus(verilog + bench, "\n".join(f"{row:x}" for row in rows))
    assert printed.split()[:CYCLES] == by_amaranth(Circuit(seed), rows), f"seed {seed}"
    if folder:
        (folder / "batch.v").write_text(verilog)
        require("verilator").run("--lint-only", "-Wno-lint", "-Wwarn-WIDTHTRUNC", "batch.v", cwd=folder)


@pytest.mark.parametrize("first", tiered(range(0, 600, 20), quick=1, full=4))
def test_icarus_agrees_with_amaranth_and_nothing_is_truncated_unseen(first, tmp_path):
    for seed in range(first, first + 20):
        check(seed, tmp_path if seed == first else None)
