import time
from collections.abc import Iterator

from benchmarks.fifo_fill import deepest_fills
from benchmarks.figure import ROOT, Figure
from tilewright import flow


def figures() -> Iterator[Figure]:
    start = time.perf_counter()
    glow = flow.build(str(ROOT / "examples" / "glow.py"))
    yield Figure(
        "`glow` at 1920 wide: compiling, FIFO sizing included", time.perf_counter() - start, 2, unit=" s"
    )
    runs = [deepest_fills(glow, glow.design.job({}, {"width": 1920, "height": height})) for height in (8, 12)]
    (short, _), (tall, (fill,)) = runs
    yield Figure("Pixels a cycle between two heights", 4 * 1920 / (tall.cycles - short.cycles), least=1)
    yield Figure("Deepest fill of the skip FIFO in simulation", fill)
    yield Figure("Its depth", glow.design.report()["fifos"][0]["depth"], int(1.1 * fill))
