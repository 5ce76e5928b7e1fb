import gc
import random

import pytest
from amaranth.hdl import Signal
from amaranth.sim import Simulator

from tilewright.errors import CompileError
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.expr import Register, choose

A, B, FLAG = Register("a", 1, 5000), Register("b", 0, 77), Register("flag", 0, 1)
FORMULAS = {
    "tiles": (lambda a, b, flag: (a - 1) % 24 // 3, None),
    "shifts": (lambda a, b, flag: (a + b) // 8 * 4 % 64, None),
    "product": (lambda a, b, flag: (a * b + 5) // 7, None),
    "negative": (lambda a, b, flag: (b - a) * 11, None),
    "choice": (lambda a, b, flag: a * 3 if flag else b, choose(FLAG, A * 3, B)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_values_are_right_as_soon_as_they_have_settled(name):
    formula, expr = FORMULAS[name]
    expr = expr or formula(A, B, FLAG)
    registers = {r.name: Signal(r.type.width) for r in (A, B, FLAG)}
    derived = Derived(registers)
    result, rng = derived(expr), random.Random(0)

    async def bench(ctx):
        for _ in range(25):
            settings = {r.name: rng.choice([r.low, r.high, rng.randint(r.low, r.high)]) for r in (A, B, FLAG)}
            ctx.set(derived.restart, 1)
            await ctx.tick()
            ctx.set(derived.restart, 0)
            for key, value in settings.items():
                ctx.set(registers[key], value)
            await ctx.tick().until(derived.settled)
            assert ctx.get(result) == expr.value(settings) == formula(**settings)

    simulator = Simulator(derived)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_a_value_that_the_counter_could_not_wait_for_is_refused():
    derived, size = Derived({"a": Signal(13)}), A
    for _ in range(20):
        size = size // 3 * 3
    derived(size)
    with pytest.raises(CompileError, match=r"would take 340 cycles .* may take 255"):
        Simulator(derived)
    del derived
    gc.collect()
