"""The GEMM on a SoC that LiteX builds."""

from collections.abc import Iterator

from benchmarks.figure import Case, Figure, case
from benchmarks.soc import from_firmware
from tilewright import flow


def _product(design: flow.Accelerator) -> Iterator[Figure]:
    result = from_firmware(design, interrupt=True)
    yield Figure("A 64 x 64 x 64 product of int32, on that SoC's VexRiscv", result.cpu_cycles, "cycles")
    yield Figure(
        "On the default `gemm`, with the interrupt", result.accelerator_cycles, "cycles round the driver call"
    )


def cases() -> Iterator[Case]:
    yield case("gemm", _product, flow.build("gemm", socket="litex"))
