"""Streams, registers and loop indices compute as numbers do, in the Verilog, or refuse at the user's line."""

import re

import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import (
    Complex,
    Index,
    Register,
    Signed,
    Unsigned,
    cast,
    const,
    delay,
    design,
    gather,
    kernel,
    lookup,
    loop_nest,
    maximum,
    place,
    reduce,
    register,
    select,
)

MODE, A, N, B = (
    Register("mode", 0, 3, 1),
    Register("a", 0, 99, 20),
    Register("n", -9, 9, -2),
    Register("b", 1, 9, 5),
)
GAIN = register("gain", Signed(8, 4), 1.5)
LEVEL = register("level", Unsigned(4), 3)
TAPS = register("taps", Signed(4)[3], [1, -2, 3])
H = np.array([1, 2, 1])
X = np.arange(1, 7)


@kernel
def times(x, factor):
    return x * factor


@kernel
def negated_in_mode_one(x):
    return select(MODE == 1, -x, x)


@kernel(shared=True)
def weighed(x):
    return TAPS @ [x, x + 1, 1] * (GAIN > 1)


@kernel
def calls_shared(x):
    return weighed(x)


STREAMS = {
    "not_equal": (lambda x: x * (place(x, 3) != 0), [0, 2, 3, 0, 5, 6]),
    "two_streams": (lambda x: x == place(x, 4) + 1, [1, 1, 1, 1, 0, 0]),
    "ordered": (lambda x: ~(x > 2) | (np.int64(6) <= x), [1, 1, 0, 0, 0, 1]),
    "selected": (lambda x: select(MODE == 1, -x, x), -X),
    "other_mode": (lambda x: np.where(MODE != 1, -x, abs(-x)), X),
    "in_kernel": (negated_in_mode_one, -X),
    "in_shared": (calls_shared, 1 - X),
    "filtered": (lambda x: sum(H[k] * delay(x, k) for k in range(3)), [1, 4, 8, 12, 16, 20]),
    "by_plain_array": (lambda x: H @ [x, x * x, 1], X + 2 * X * X + 1),
    "reflected": (lambda x: (1 << (x & 3)) ^ (5 & x), (1 << (X & 3)) ^ (5 & X)),
    "functions": (lambda x: lookup([x, 9], x & 1) + maximum(x, LEVEL), [12, 5, 12, 8, 14, 12]),
    "negative_factor": (lambda x: times(x, A * -3), -60 * X),
    "two_registers": (lambda x: times(x, A * N), -40 * X),
    "quotient": (lambda x: times(x, A // B), 4 * X),
    "typed": (lambda x: times(x, LEVEL == 3) + (TAPS[1] * LEVEL) + sum(TAPS), X - 4),
    "fraction": (lambda x: cast(times(x, GAIN * const(0.5, Signed(4, 2))), Signed(8)), X * 3 // 4),
    "shifted": (lambda x: (x >> 2) == 0, X < 4),
    "rounded": (
        lambda x: cast(x >> 2, Signed(8), "half_up") + cast(x >> (x & 1), Signed(8), "half_up"),
        [1, 3, 3, 5, 4, 8],
    ),
    "rounded_register": (lambda x: x + cast(LEVEL >> 1, Signed(8), "half_up") + 9 * (LEVEL >> 1), X + 11),
    "half": (lambda x: cast(x * (B / 2), Signed(8)), X * 5 // 2),
    "complex": (lambda x: np.imag(cast(x * 2j, Complex[Signed(8)])), 2 * X),
}


def test_operations_on_streams_and_registers():
    @design
    def all_of_them(x: Signed(4)):
        return {name: function(x) for name, (function, _) in STREAMS.items()}

    result = flow.sim(all_of_them, {"x": X}, simulator="icarus")
    assert result.passed
    assert {name: y.tolist() for name, y in result.outputs.items()} == {
        name: list(expected) for name, (_, expected) in STREAMS.items()
    }


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: x if x else -x, "cannot branch on a stream"),
        (lambda x: x if MODE == 1 else -x, "cannot branch on a register"),
        (lambda x: x if MODE else -x, "cannot branch on a register"),
        (lambda x: x if GAIN else -x, "cannot branch on a register"),
        (lambda x: x if GAIN == 1 else -x, "cannot branch on a register"),
        (lambda x: x * (MODE in (1, 2)), "cannot branch on a register"),
        (lambda x: x * (MODE in {1, 2}), "A set or dict cannot look up a register"),
        (lambda x: x * (x in {1, 2}), "A set or dict cannot look up a stream"),
        (lambda x: x * [1, 2][MODE], "A register cannot be a Python number"),
        (lambda x: x * max(A, B), "cannot branch on a register"),
        (lambda x: np.sum(gather(x, 2)), "numpy.sum could mean along a stream"),
        (lambda x: np.cumsum(x), "numpy.cumsum could mean along a stream"),
        (lambda x: np.maximum.reduce(x), "numpy.maximum.reduce could mean"),
        (lambda x: np.array(gather(x, 2)).sum(), "Making an array could mean"),
        (lambda x: sum(gather(x, 2)), "Indexing or iterating could mean"),
        (lambda x: x // 3, "The only division"),
        (lambda x: x * (A // MODE), "The divisor mode can be zero"),
        (lambda x: x * (A << N), "shifted by 0 to 64 bits"),
        (lambda x: x * (A * 0.3), "The constant 0.3 has no fixed-point format"),
        (lambda x: reduce(x, B * 0.5), "must be a whole number"),
        (lambda x: reduce(x, 2.5), "2.5 is neither"),
    ],
)
def test_what_has_no_meaning_in_hardware_is_refused(formula, message):
    @design
    def mistaken(x: Signed(8)):
        return formula(x)

    with pytest.raises(CompileError, match=re.escape(message)) as refusal:
        flow.build(mistaken)
    assert str(refusal.value).startswith(f"test_symbolic.py:{formula.__code__.co_firstlineno}:")


def test_a_signal_cannot_leave_its_kernel():
    kept = []
    kernel(lambda x: kept.append(x) or x).trace({"x": Signed(8)})
    with pytest.raises(CompileError, match="uses a signal of another kernel"):
        kernel(lambda x: x + kept[0]).trace({"x": Signed(8)})


@pytest.mark.parametrize("unroll", [{}, {"i": 2, "j": 3}])
def test_loop_indices_are_values(unroll):
    def reference(a, mode):
        i, j = np.indices(a.shape)
        return (a * (i != j) + (2 * j - i) * (mode == 1)).sum(1) * (np.arange(len(a)) >= 2)

    @loop_nest(tile={"i": 4, "j": 6}, unroll=unroll, reference=reference)
    def off_diagonal(a: Signed(8), i: Index(most=40), j: Index(most=40)):
        return reduce(a[i, j] * (i != j) + (2 * j - i) * (MODE == 1), j) * (i >= 2)

    result = flow.sim(off_diagonal, None, {"i": 11, "j": 14}, simulator="icarus", stall=0.3)
    assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda a, i, j: a[i, j] if i else 0, "cannot branch on a loop index"),
        (lambda a, i, j: a[i, j] if i == j else 0, "cannot branch on a signal"),
        (lambda a, i, j: a[i, j] * H[i], "To index by a signal, use lookup"),
        (lambda a, i, j: a[i, j] * (a == 0), "reads a an element at a time"),
        (lambda a, i, j: a[i, j] + np.sum(a), "reads a an element at a time"),
        (lambda a, i, j: sum(a), "reads a an element at a time"),
        (lambda a, i, j: reduce(a[i, j], j) + j, "Index j is reduced"),
    ],
)
def test_mistakes_with_indices_and_tensors(formula, message):
    @loop_nest()
    def mistaken(a: Signed(8), i: Index, j: Index):
        return formula(a, i, j)

    with pytest.raises(CompileError, match=re.escape(message)) as refusal:
        flow.build(mistaken)
    assert str(refusal.value).startswith(f"test_symbolic.py:{formula.__code__.co_firstlineno}:")


Z = register("z", Complex[Signed(8)], 1 + 2j)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.array([x * 1j, delay(x * 1j)]).imag[0],
        lambda x: (np.array([x, delay(x)]) * 1j).imag[0],
        lambda x: x + np.imag([Z, Z]).sum(),
        lambda x: kernel(lambda a: a + np.asarray(Z).imag)(x),
        lambda x: kernel(lambda a: np.fromiter(a * np.array([1j, 2]), object).imag[0])(x),
    ],
)
def test_a_complex_stream_or_register_is_refused_in_a_plain_array(function):
    @design
    def own(x: Signed(4)):
        return function(x)

    with pytest.raises(CompileError, match="complex signal in a plain NumPy array"):
        flow.build(own)
