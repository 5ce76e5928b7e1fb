from collections.abc import Iterator

from benchmarks.figure import Figure, area, generating, tokens_a_cycle
from tilewright import flow
from tilewright.generators.farrow.parameters import Parameters
from tilewright.hls import Platform, Signed, delay, dot, kernel
from tilewright.hls.kernel import compile_kernel


@kernel
def farrow_branches(x: object) -> object:
    return [dot(row, [delay(x, k) for k in range(len(row))]) for row in Parameters().table()]


def figures() -> Iterator[Figure]:
    for lanes in (1, 8):
        design = flow.build("farrow", {"lanes": lanes})
        yield Figure(f"`lanes={lanes}`: samples a cycle", tokens_a_cycle(design), least=lanes)
    yield from area("1 lane", "farrow", luts=3_000, dsps=6)
    real = farrow_branches.trace({"x": Signed(16, 14)})
    operators = compile_kernel(real, Platform("ecp5", 100), multipliers="logic").report()["operators"]
    yield Figure("Two-input adders in the four branches, for each part", operators["add"], 42)
    yield generating("farrow", 3)
