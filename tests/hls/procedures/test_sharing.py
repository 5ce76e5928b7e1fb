import numpy as np
import pytest
from random_programs import loaded

from tilewright import flow

SOURCE = """\
import numpy as np
from tilewright.hls import Float16, Unsigned, procedure
@procedure
def own(a: Float16[24], b: Float16[24], k: Unsigned(2)[24]):
    y, z, t = np.zeros(24, np.float16), np.zeros(24, np.float16), np.float16(0)
    for i in range(24):
        y[i] = a[i] * b[i] + b[i - 1]
    for i in range(24):
        y[k[i]] += a[i] * b[-i]
    for i in range(24):
        t += y[i] * a[i]
        z[k[i]] = z[k[i - 1]] * b[i] + t
    return y, z
"""


@pytest.mark.parametrize(("stall", "clock"), [(0, 250), pytest.param(0.3, 350, marks=pytest.mark.full)])
def test_loops_that_run_in_turn_share_their_float_operators(tmp_path, stall, clock):
    built = flow.build(loaded(SOURCE, tmp_path / "own.py").own, clock=clock)
    assert len(built.design.node.report()["kernels"]) == 4, "of the 8 in the source"
    a, b = np.random.default_rng(0).normal(size=(2, 24)).astype(np.float16)
    result = flow.sim(built, {"a": a, "b": b}, simulator="icarus", stall=stall)
    assert (result.problems, result.checked_against) == ([], "reference")
    assert stall or result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)
