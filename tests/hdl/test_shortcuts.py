# amaranth: UnusedElaboratable=no

from contextlib import nullcontext

import pytest
from amaranth.back import rtlil
from amaranth.hdl import Module, Signal, _xfrm
from amaranth.hdl._nir import CombinationalCycle

from tilewright import flow
from tilewright.hdl import verilog
from tilewright.hdl.shortcuts import _lowered, shortcuts


@pytest.mark.parametrize(
    ("design", "parameters"), [("gemm", {"dtype": "int8", "macs": 4}), ("dft", {"n": 4})], ids=["gemm", "dft"]
)
def test_the_verilog_is_what_amaranth_gives_without_them(monkeypatch, design, parameters):
    quick = flow.build(design, parameters).verilog.splitlines()
    monkeypatch.setattr(verilog, "shortcuts", nullcontext)
    # This one stays: Amaranth's own copies each use of a shared expression, and so writes its cells again.
    monkeypatch.setattr(_xfrm.DomainLowerer, "on_value", _lowered)
    assert quick == flow.build(design, parameters).verilog.splitlines()


def test_a_loop_through_a_sum_is_still_found():
    m, total = Module(), Signal(4)
    m.d.comb += total.eq(total[1] + 1)
    with shortcuts(), pytest.raises(CombinationalCycle):
        rtlil.convert(m, ports=[total])
