"""Plain ports, and procedures among streams."""

from collections.abc import Iterator

import numpy as np

from benchmarks.examples import example
from benchmarks.figure import Case, Figure, area, case, cycles
from tilewright import flow


def _sockets(axi: flow.Accelerator, plain: flow.Accelerator) -> Iterator[Figure]:
    yield from (found := list(area(axi, row="`fir` on AXI")))
    yield from area(plain, row=(row := "`fir` on plain ports"), ffs=int(0.9 * found[1].value))
    yield Figure(row, plain.manifest["latency"], "cycles of latency")


def _stage(design: flow.Accelerator, *, row: str, x: np.ndarray, most: int) -> Iterator[Figure]:
    yield from cycles(design, row=row, inputs={"x": x}, most=most)
    yield from area(design, row=row)


def cases() -> Iterator[Case]:
    yield case("fir", _sockets, flow.build("fir"), flow.build("fir", socket="plain"))
    samples, frame = (
        np.random.default_rng(0).integers(-(2**15), 2**15, 6400),
        [0x7E, 9, *b"123456789", 0x31, 0xC3],
    )
    row = "`running_maximum`, on 6,400 samples"
    yield case("running_maximum", _stage, example("stages/running_maximum"), row=row, x=samples, most=8000)
    row = "`deframer`, on 6,500 bytes"
    yield case("deframer", _stage, example("stages/deframer"), row=row, x=np.array(frame * 500), most=6520)
