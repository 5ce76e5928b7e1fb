"""The conv engine and the bottleneck."""

import tempfile
from collections.abc import Iterator

from PIL import Image
from skimage import data

from benchmarks.figure import Case, Figure, Summary, area, case, cycles, noted, simulated
from examples.resnet.run import run
from tilewright import flow


def _conv(engine: flow.Accelerator) -> Iterator[Figure]:
    yield from cycles(engine, row="`conv`, 3 x 3 from 64 to 64 channels, on 8 x 8", most=19_000)
    busy = 100 * simulated(engine, None, {"height": 32, "width": 32}).utilization
    yield Figure(row := "The same on 32 x 32", busy, "% busy", least=97)
    # Along each axis, the first and the last pixel have one of their three taps on padding.
    yield Figure(row, busy * ((3 * 32 - 2) / (3 * 32)) ** 2, "% without its taps on padding")
    yield from area(engine, row="Its area", ffs=7_000)


def _bottleneck(block: flow.Accelerator) -> Iterator[Figure]:
    short, full = (simulated(block, None, {"height": height}) for height in (16, 32))
    yield Figure(row := "`bottleneck`, on 32 x 32", full.cycles, "cycles", 69_500)
    yield Figure(row, (full.cycles - short.cycles) / 512, "cycles for each further pixel", 64.6)
    yield Figure(row, full.macs, "MACs", 1_088)
    yield Figure(row, full.bytes_read, "bytes read", 336_000)
    yield Figure(row, full.bytes_written, "bytes written", 262_144, 262_144)
    with tempfile.TemporaryDirectory() as folder:
        result, similarity = run(Image.fromarray(data.chelsea()), folder)
    yield Figure(row := "ResNet-50's `layer1.1` on it, 56 x 56", noted(result).cycles, "cycles")
    yield Figure(row, result.mismatches, "values unlike the integer model", 0)
    yield Figure(row, 100 * similarity, "% cosine similarity to the float block", least=99)


def _packing(values) -> Iterator[Figure]:
    *_, plain, packed = values("DSPs")
    yield Figure("DSPs with packing, against without", 100 * packed / plain, "%", 60, in_manual=False)


def cases() -> Iterator[Case | Summary]:
    yield case("conv", _conv, flow.build("conv"))
    yield case("bottleneck", _bottleneck, block := flow.build("bottleneck"))
    yield case("area", area, block, row="The bottleneck's area", luts=30_000)
    yield case("packed", area, flow.build("bottleneck", {"pack": True}), row="The same with `pack=true`")
    yield Summary(_packing)
