from collections.abc import Iterator

import numpy as np
from amaranth.hdl import Cat, Module
from amaranth.lib import wiring

from benchmarks.figure import (
    Case,
    Figure,
    case,
    cycles,
    noted,
    routed,
)
from tilewright import flow
from tilewright.hdl.verilog import to_verilog
from tilewright.hls import Float, Platform, kernel
from tilewright.hls.kernel import compile_kernel
from tilewright.synth import synthesize


class Bare(wiring.Component):
    """A datapath that never stalls, with only its operands and its result as ports."""

    def __init__(self, operator):
        self.datapath = compile_kernel(operator.trace(), Platform("xcup", 250)).datapath()
        super().__init__({"i": wiring.In(64), "o": wiring.Out(32)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.datapath = datapath = self.datapath
        m.d.comb += [
            Cat(datapath.i.a, datapath.i.b).eq(self.i),
            datapath.enable.eq(1),
            self.o.eq(datapath.o.y),
        ]
        return m


def operators(type):
    @kernel
    def adder(a: type, b: type):
        return a + b

    @kernel
    def multiplier(a: type, b: type):
        return a * b

    return adder, multiplier


def _operator(bare: str, whole: flow.Accelerator, *, row: str, most: int) -> Iterator[Figure]:
    found = noted(synthesize(bare, "bare", "xcup"))
    yield Figure(row, found.luts, "LUTs", most)
    if found.dsps:
        yield Figure(row, found.dsps, "DSPs", 2)
    yield from routed(whole, row=row, least=125)


def cases() -> Iterator[Case]:
    for subnormals, limits in ((True, (500, 450)), (False, (350, 150))):
        for operator, most in zip(operators(Float(8, 23, subnormals)), limits, strict=True):
            name = f"{operator.name}{'' if subnormals else ', no subnormals'}"
            designs = to_verilog(Bare(operator), "bare"), flow.build(operator, target="ecp5", clock=125)
            yield case(name, _operator, *designs, row=f"Float32 {name}", most=most)
    inputs = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 64, 64)), strict=True))
    row = "Float32 `gemm`, 64 x 64 x 64 on 16 MACs"
    yield case("gemm", cycles, flow.build("gemm", {"dtype": "float32"}), row=row, inputs=inputs, most=17_500)
