"""Whole programs on arrays: the examples, what they keep on chip, and the Python round them."""

import dataclasses
import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from as_numpy import assert_as_numpy
from random_programs import loaded
from tiers import tiered

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import Signed, procedure

FOLDER = Path(__file__).parents[3] / "examples/numpy"
NAMES = sorted(
    (file.stem for file in FOLDER.glob("*.py")), key=lambda name: name not in ("cluster", "diffuse", "solve")
)
EXACT = ("cluster", "diffuse", "eliminate", "perceptron", "search", "sharpen", "update", "waves")
X = np.arange(-9, 15, dtype=np.float32).reshape(4, 6)


def example(name, parameters=None):
    module = runpy.run_path(str(FOLDER / f"{name}.py"))
    return flow.build(module[name], parameters, example=module["example"](np.random.default_rng(0)))


@pytest.mark.parametrize("name", tiered(NAMES, full=1))
def test_an_example_gives_what_numpy_gives_under_stalls(name):
    result = flow.sim(example(name), stall=0.3)
    assert (result.problems, result.checked_against) == ([], "reference")
    assert name not in EXACT or all(each.bit_exact for each in result.exactness.values())


@pytest.mark.parametrize(("name", "most_bits"), [("cluster", 1500 * 16 * 16), ("gravity", 200 * 200 * 32)])
def test_no_array_of_differences_is_stored(name, most_bits):
    assert max(each["bits"] for each in example(name).design.report()["arrays"]) <= most_bits


class Pair(NamedTuple):
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Scale:
    gain: float
    bias: float = 1.0

    def of(self, x):
        return self.gain * x + self.bias


@procedure
def doubled(a: Signed(16)[6]):
    a[:] += a
    return a


def records(x):
    ends = Pair(x.min(), high=x.max())
    for row in x:
        ends = ends._replace(low=ends.low + row[0])
    return Scale(ends.high - ends.low).of(x), ends[0] * x


def other_procedures(x):
    return doubled(whole := x[1].astype(np.int16)), whole


def swapped(x):
    old, new = x, x + 1
    for _ in range(3):
        old, new = new, new[::-1] - old
    return old, new


def guarded(x):
    with np.errstate(divide="ignore"):
        return np.where(x > 0, 7 // x.astype(int), 0)


@pytest.mark.parametrize("function", [records, other_procedures, swapped, guarded])
def test_python_round_arrays(function):
    assert_as_numpy(function, {"x": X})


def test_an_integer_that_decides_a_shape_is_held_to_its_example():
    def first(x, n):
        return x[:n] + np.zeros((n, 1), x.dtype)

    built = flow.build(first, example={"x": X, "n": 3})
    assert np.array_equal(flow.model(built).outputs["y"], X[:3])
    assert built.manifest["registers"]["n"]["doc"].startswith("Must stay 3")
    with pytest.raises(InputError, match="n decides a shape, so it must stay 3"):
        flow.model(built, {"n": 2})


def test_one_refusal_names_every_line_that_needs_a_change(tmp_path):
    source = "import numpy as np\ndef own(x):\n    a = np.unique(x)\n    b = a + 1\n"
    source += "    c = x[x > 0] + x\n    return b, c, x @ x\n"
    with pytest.raises(CompileError) as refused:
        flow.build(loaded(source, tmp_path / "own.py").own, example={"x": X})
    assert [line.split(":")[1] for line in str(refused.value).splitlines() if line.startswith("own.py")] == [
        "3",
        "5",
    ]
    assert "unique() has no hardware" in str(refused.value) and "np.where" in str(refused.value)
