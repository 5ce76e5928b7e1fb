"""The verdict on outputs whose last bits NumPy leaves open."""

import numpy as np
import pytest

from tilewright import flow
from tilewright.flow import text
from tilewright.sim.exactness import nearness


@pytest.mark.parametrize(
    ("reference", "modelled", "error", "fault"),
    [
        ([8, np.nan, -np.inf], [8, np.nan, -np.inf], 0, None),
        ([8, 0], [8, 2**-11], 2**-14, None),
        ([8, 0], [8, 2**-10], 2**-13, "by 0.00012 of the largest magnitude, and may by 0.0001: y[1]"),
        ([0, 0], [0, 1e-30], 1, "by 1 of"),
        ([8, np.inf], [8, -np.inf], 0, "NaNs and infinities differ"),
        ([8, 1], [8, np.nan], 0, "NaNs and infinities differ"),
        (1e308, -1e308, 2, "by 2 of"),
    ],
)
def test_the_error_is_relative_to_the_largest_magnitude(reference, modelled, error, fault):
    found, faults = nearness("y", np.array(reference, float), np.array(modelled, float), 1e-4)
    assert found.error == error and found.bit_exact == (not error and not fault)
    assert fault in faults[0] if fault else not faults


def both(x):
    return x, x


@pytest.mark.parametrize(
    ("name", "factor", "passed"), [("y0", 1 + 1e-6, True), ("y0", 1.001, False), ("y1", 1 + 1e-6, False)]
)
def test_only_an_inexact_output_may_differ_and_only_so_far(name, factor, passed):
    x = np.array([1, -3], np.float32)
    built = flow.build(both, example={"x": x})
    built.design.tolerances = {"y0": 1e-4}
    built.design.reference = lambda job: {"y0": x, "y1": x} | {name: x * factor}
    result = flow.sim(built, simulator="icarus")
    assert result.passed == passed and not result.exactness[name].bit_exact
    if passed:
        assert "y0 differs from NumPy by 9.5e-07 of its largest" in text.simulation(result)
        assert "y1 is bit-exact" in text.simulation(result)
