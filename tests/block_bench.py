"""Drives the streams of a block in Amaranth's simulator."""

import random

from amaranth.hdl import Value
from amaranth.sim import Simulator


def run(block, feeds, drains, *, stall=0.0, limit=5000):
    """Send each of `feeds` (port, items), and take so many items from each of `drains` (port, count).

    Gives, for each drain, the items and the cycles in which they moved.
    """
    rng, received = random.Random(1), [[] for _ in drains]

    async def bench(ctx):
        sent, offering, shown = [0] * len(feeds), [False] * len(feeds), [None] * len(drains)
        for cycle in range(limit):
            for number, (port, items) in enumerate(feeds):
                offering[number] |= sent[number] < len(items) and rng.random() >= stall
                ctx.set(port.valid, offering[number])
                ctx.set(
                    Value.cast(port.payload), items[sent[number]] if offering[number] else rng.getrandbits(8)
                )
            for port, _ in drains:
                ctx.set(port.ready, rng.random() >= stall)
            for number, (port, _) in enumerate(feeds):
                if offering[number] and ctx.get(port.ready):
                    sent[number], offering[number] = sent[number] + 1, False
            for number, (port, _) in enumerate(drains):
                item = ctx.get(Value.cast(port.payload)) if ctx.get(port.valid) else None
                assert shown[number] in (None, item), "an item on offer was withdrawn or changed"
                shown[number] = None if ctx.get(port.ready) else item
                if item is not None and ctx.get(port.ready):
                    received[number].append((item, cycle))
            if all(len(got) >= count for got, (_, count) in zip(received, drains, strict=True)):
                return
            await ctx.tick()

    simulator = Simulator(block)
    simulator.add_clock(1e-6, if_exists=True)
    simulator.add_testbench(bench)
    simulator.run()
    return [([item for item, _ in got], [cycle for _, cycle in got]) for got in received]
