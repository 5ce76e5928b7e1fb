import pytest
from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.sim import Simulator

from tilewright.hdl.pattern import TripCount
from tilewright.hdl.turns import TurnOrder, TurnWalker

PLAIN = "A0 A1 A2 A3 A4; B0 B1 B2 B3 B4; C0 C1 C2 C3 C4; D0 D1 D2 D3 D4;"
IN_TURNS = "A0 A1, B0 B1, C0 C1; A2 A3, B2 B3, C2 C3; A4, B4, C4; D0 D1 D2 D3 D4;"
"""A comma ends a turn, and a semicolon a round."""


@pytest.mark.parametrize(("wanted", "first"), [(1, IN_TURNS), (0, PLAIN)])
def test_only_the_first_sums_after_reset_take_turns(wanted, first):
    m, letter, digit = Module(), Signal(2), Signal(3)
    order = TurnOrder(most=4, run=2, last_sum=Const(2), wanted=Const(wanted, 1))
    m.submodules.walker = walker = TurnWalker([TripCount.to(3), TripCount.to(4)], order, inner=1)
    m.d.sync += letter.eq(letter + walker.sum_step)
    with m.If(walker.term_step):
        m.d.sync += digit.eq(Mux(walker.own[1], 0, digit + 1))
    shown = walker.of_sum(m, letter, "letter"), walker.of_term(m, digit, "digit")

    async def bench(ctx):
        await ctx.tick()
        for number, token in enumerate(f"{first} {PLAIN}".split()):
            ctx.set(walker.step, 0)
            for _ in range(number % 3):
                await ctx.tick()
            mark = {0: "", 1: ",", 3: ";"}[ctx.get(Cat(walker.marks))]
            assert f"{'ABCD'[ctx.get(shown[0])]}{ctx.get(shown[1])}{mark}" == token
            assert [ctx.get(flag) for flag in walker.flags] == [token[0] == "D", token[1] == "4"]
            ctx.set(walker.step, 1)
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
