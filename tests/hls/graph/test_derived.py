import gc
import random

import pytest
from amaranth.hdl import Signal
from amaranth.sim import Simulator
from tiers import tiered

from tilewright.errors import CompileError
from tilewright.hls.graph.derived import Derived, shape_of
from tilewright.hls.values.expr import Register, as_expr, choose

A, B, FLAG = Register("a", 1, 5000), Register("b", 0, 77), Register("flag", 0, 1)
FORMULAS = {
    "tiles": (lambda a, b, flag: (a - 1) % 24 // 3, None),
    "shifts": (lambda a, b, flag: (a + b) // 8 * 4 % 64, None),
    "product": (lambda a, b, flag: (a * b + 5) // 7, None),
    "negative": (lambda a, b, flag: (b - a) * 11, None),
    "choice": (lambda a, b, flag: a * 3 if flag else b, choose(FLAG, A * 3, B)),
}


SIGNED, DIVISOR, NEGATIVE = Register("s", -70, 90), Register("d", 1, 12), Register("n", -9, -1)
REGISTERS = A, B, FLAG, SIGNED, DIVISOR, NEGATIVE


def check(expr, formula, rounds):
    registers = {r.name: Signal(shape_of(r.type)) for r in REGISTERS}
    derived = Derived(registers)
    result, rng = derived(expr), random.Random(0)

    async def bench(ctx):
        for _ in range(rounds):
            settings = {r.name: rng.choice([r.low, r.high, rng.randint(r.low, r.high)]) for r in REGISTERS}
            ctx.set(derived.restart, 1)
            await ctx.tick()
            ctx.set(derived.restart, 0)
            for key, value in settings.items():
                ctx.set(registers[key], value)
            await ctx.tick().until(derived.settled)
            assert ctx.get(result) == expr.value(settings) == formula(settings), (str(expr), settings)
            assert expr.low <= formula(settings) <= expr.high

    simulator = Simulator(derived)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize("name", FORMULAS)
def test_values_are_right_as_soon_as_they_have_settled(name):
    formula, expr = FORMULAS[name]
    check(formula(A, B, FLAG) if expr is None else expr, lambda s: formula(s["a"], s["b"], s["flag"]), 25)


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["b", "s", "s", "d", "n", "b", str(rng.randint(-9, 9))])
    left, right = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    divisor = rng.choice(["d", "n", "(d + 3)", "3", "-3", "8", "-8", "1", "256"])
    forms = [f"{left} {symbol} {right}" for symbol in "+ - * * & | ^ < <= > >= == !=".split()]
    forms += [f"{left} {symbol} {divisor}" for symbol in ("//", "%")] * 3
    forms += [f"{left} {symbol} {rng.choice(['2', 'flag', 'd'])}" for symbol in ("<<", ">>")]
    return f"({rng.choice([*forms, f'-{left}', f'abs({left})', f'~({left} - b)', f'({left}) ** 2'])})"


@pytest.mark.parametrize("batch", tiered(range(12), quick=1, full=1))
def test_random_expressions_equal_pythons(batch):
    rng = random.Random(batch)
    for _ in range(60):
        text = random_expression(rng, 3)
        expr = as_expr(eval(text, {r.name: r for r in REGISTERS}))
        check(expr, lambda settings, text=text: eval(text, dict(settings)), 6)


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
