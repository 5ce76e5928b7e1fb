from collections.abc import Iterator

from benchmarks.figure import Figure, area, generating, tokens_a_cycle
from tilewright import flow


def figures() -> Iterator[Figure]:
    for lanes in (1, 8):
        design = flow.build("farrow", {"lanes": lanes})
        yield Figure(f"{lanes} lanes: samples a cycle", tokens_a_cycle(design), least=lanes)
    yield from area("1 lane", "farrow", luts=3_000, dsps=6)
    yield generating("farrow", 3)
