import pytest
from amaranth.hdl import Cat, Module, Signal
from amaranth.sim import Simulator

from tilewright.hdl.pattern import AddressGenerator, LutAddressGenerator, TripCount, Walker


@pytest.mark.parametrize("kind", [AddressGenerator, LutAddressGenerator])
def test_a_tiled_walk_with_ragged_edges_twice_over(kind):
    """7 rows in tiles of 3, each tile twice, and 5 columns."""
    steps = [
        (tile, again, row, column)
        for tile in (0, 3, 6)
        for again in (0, 1)
        for row in range(tile, min(tile + 3, 7))
        for column in range(5)
    ]
    m, base = Module(), Signal(16, init=1000)
    counts = [
        TripCount.to(2),
        TripCount.to(1),
        TripCount([(0, lambda flags: flags[0]), (2, lambda flags: 1)]),
        TripCount.to(4),
    ]
    m.submodules.walker = walker = Walker(counts)
    m.submodules.address = generator = kind(16, base, [300, 0, 100, 4], walker.flags)
    m.d.comb += generator.step.eq(walker.step)

    async def bench(ctx):
        await ctx.tick()
        for number, (tile, again, row, column) in enumerate(steps * 2):
            assert ctx.get(generator.address) == 1000 + 100 * row + 4 * column
            flags = [tile == 6, again == 1, row in (2, 5, 6), column == 4]
            assert ctx.get(Cat(walker.flags)) == sum(flag << level for level, flag in enumerate(flags))
            ctx.set(walker.step, 0)
            for _ in range(number % 3):
                await ctx.tick()
            ctx.set(walker.step, 1)
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
