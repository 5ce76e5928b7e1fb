import tempfile
from collections.abc import Iterator

from benchmarks.figure import Figure, simulated
from tilewright import flow


def figures() -> Iterator[Figure]:
    for design, board in [("fir", "icebreaker"), ("fir", "ulx3s"), ("gemm", "ulx3s")]:
        system = flow.build_board(design, board)
        with tempfile.TemporaryDirectory() as folder:
            built = flow.board(system, folder)
        name = f"`{design}` on the {built.board}"
        yield Figure(f"{name}: routed clock", built.fmax_mhz, least=built.clock_mhz, unit=" MHz")
        for kind in ("logic cells", "LUTs", "block RAMs", "DSP multipliers"):
            if (use := built.resources.get(kind)) and use["used"]:
                yield Figure(f"{name}: {kind}, of {use['available']:,}", use["used"])
        if cycles := simulated(system).cycles:
            yield Figure(f"{name}: cycles of the default job, in simulation", cycles)
