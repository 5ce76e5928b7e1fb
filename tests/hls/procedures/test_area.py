"""The estimate of area, against Yosys. The figures that a test holds are from runs of it."""

from dataclasses import astuple

import numpy as np
import pytest

from tilewright import flow
from tilewright.hls import Float32, Platform, procedure
from tilewright.hls.analysis.area import Outline, areas_by_name
from tilewright.hls.backends.pipelined.area import estimate, node_area, operator_area, ram_area, socket_area
from tilewright.hls.frontends.procedures.operators import on_floats
from tilewright.hls.ir import expressions as ex
from tilewright.hls.targets import TARGETS, Area
from tilewright.soc.accelerator import Top

XCUP = Platform("xcup", 250)


@procedure
def twice(a: Float32[1000], b: Float32[1000]):
    y = np.zeros(1000, np.float32)
    for i in range(1000):
        y[i] = a[i] * b[i] + a[999 - i]
    for i in range(1000):
        y[i] = y[i] * b[999 - i] / a[i]
    return y


@procedure
def copied(a: Float32[1024]):
    return a[:]


def test_plain_logic_takes_a_lut_for_each_bit():
    x, y, flag = ex.variable("x", (0, 255)), ex.variable("y", (0, 255)), ex.variable("flag", (0, 1))
    nodes = [ex.add(x, y), ex.select(flag, x, y), ex.equal(x, y), ex.shr(x, 3), ex.and_(x, 5), x]
    assert [node_area(node, XCUP).luts for node in nodes] == [8, 8, 5, 0, 0, 0]


@pytest.mark.parametrize(("factor", "dsps"), [(None, 2), (0.2, 2), (0.5, 0)])
def test_a_constant_operand_is_folded_into_its_operator(factor, dsps):
    x, y = (ex.variable(name, (0, 0), Float32) for name in "xy")
    general = node_area(on_floats("mul", x, y), XCUP)
    area = node_area(on_floats("mul", x, ex.const(factor, Float32) if factor else y), XCUP)
    assert area.dsps == dsps
    assert not factor or area.luts < general.luts


@pytest.mark.parametrize(
    ("target", "depth", "width", "luts", "brams"),
    [("xcup", 128, 513, 0, 7.5), ("xcup", 64, 32, 40, 0), ("ecp5", 128, 65, 0, 2), ("ecp5", 16, 8, 12, 0)],
)
def test_a_ram_takes_whole_cells(target, depth, width, luts, brams):
    area = ram_area(depth, width, target)
    assert (area.luts, area.brams) == (luts, brams)


def test_a_shared_operator_counts_once_and_is_split_among_its_users():
    design = flow.build(twice).design
    found = estimate(design.graph)
    assert found.total.dsps == 2
    assert [area.dsps for area in found.by_pipeline if area.dsps] == [1, 1]
    assert 0.4 * found.total.luts < sum(area.luts for area in found.by_pipeline) < found.total.luts
    assert design.estimate()["luts"] == found.total.luts


@pytest.mark.parametrize(
    ("target", "bus"),
    [("xcup", 64), ("xcup", 512), *(pytest.param("ecp5", bus, marks=pytest.mark.full) for bus in (64, 256))],
)
def test_the_formulas_of_the_socket_follow_its_hardware(target, bus):
    built = flow.build(copied, {"bus": bus}, target=target)
    areas = areas_by_name(Top(built.wrapper), TARGETS[target], Outline(operator_area))
    socket = sum((area for name, area in areas.items() if ".copied." not in name), Area())
    assert estimate(built.design.graph).total.luts == pytest.approx(sum(areas.values(), Area()).luts, rel=0.1)
    formula = socket_area(built.design.platform, bus, 1, 1)
    assert astuple(formula) == pytest.approx(astuple(socket), rel=0.2)


@pytest.mark.parametrize(
    "target", [pytest.param("xcup", marks=pytest.mark.soak), pytest.param("ecp5", marks=pytest.mark.soak)]
)
def test_the_estimate_is_close_to_what_yosys_builds(target):
    built = flow.build(twice, target=target)
    total, found = estimate(built.design.graph).total, flow.synth(built)
    assert (total.dsps, total.brams) == (found.dsps, found.brams)
    assert (total.luts, total.ffs) == pytest.approx((found.luts, found.ffs), rel=0.1)
