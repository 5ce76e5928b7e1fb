"""A formula's lanes and tiles, chosen within a budget."""

import re

import pytest

from tilewright import flow
from tilewright.errors import InputError
from tilewright.hls import Float32, Index, Signed, loop_nest, reduce

BUDGET = {"luts": 6000, "dsps": 8}


@loop_nest(example={"m": 16, "k": 32}, reference=lambda a, x: a.astype(int) @ x)
def product(a: Signed(16), x: Signed(16), m: Index, k: Index):
    return reduce(a[m, k] * x[k], k)


@loop_nest(example={"m": 64, "k": 64}, tile={"m": 16})
def sums(a: Float32, m: Index, k: Index(most=64)):
    return reduce(a[m, k], k)


def cycles(built):
    return flow.model(built).predicted_cycles


def test_a_budget_makes_it_faster_and_the_manifest_has_what_was_chosen():
    built = flow.build(product, BUDGET)
    assert cycles(flow.build(product)) > 2 * cycles(built)
    chosen = {name: value for name, value in built.manifest["parameters"].items() if name not in BUDGET}
    assert cycles(flow.build(product, chosen)) == cycles(built)
    assert flow.sim(built, simulator="icarus", stall=0.3).problems == []


def test_it_keeps_hints_and_the_order_of_a_float_sum():
    assert flow.build(product, BUDGET | {"unroll_k": 1}).manifest["parameters"]["unroll_k"] == 1
    plain, built = flow.build(sums), flow.build(sums, {"luts": 12_000})
    assert [built.manifest["parameters"][name] for name in ("tile_m", "tile_k", "unroll_k")] == [16, 64, 1]
    assert cycles(built) < cycles(plain)
    assert flow.model(built).outputs["y"].tobytes() == flow.model(plain).outputs["y"].tobytes()


def test_a_budget_that_is_too_small_is_refused_with_one_that_works():
    with pytest.raises(InputError, match="does not fit in luts=100") as refusal:
        flow.build(product, {"luts": 100})
    works = int(re.search(r"-p luts=(\d+)", str(refusal.value))[1])
    assert flow.build(product, {"luts": works}).design.budget()[0]["luts"] <= works


@pytest.mark.full
def test_yosys_finds_it_within_the_budget_and_near_the_estimate():
    area = flow.synth(built := flow.build(product, BUDGET))
    assert area.over_budget is None
    assert abs(built.design.budget()[0]["luts"] / area.luts - 1) < 0.15
