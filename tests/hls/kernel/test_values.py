"""NumPy idioms mean on signals what they mean on numbers, in the model and in the Verilog."""

from __future__ import annotations

import numpy as np
from kernel_bench import Case, full_range, simulate

from tilewright.hls.kernel import array, cast, compile_kernel, kernel
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Complex, Signed, Unsigned

MATRIX = np.array([[3, -7, 11], [0, 5, 1]])
REAL = {
    "product": lambda x: MATRIX @ x.T,
    "gram": lambda x: x @ x.T,
    "sums": lambda x: x.sum(axis=0) + np.sum(x[1, ::2]) + sum(x[0]),
    "running": lambda x: np.cumsum(x.ravel()),
    "joined": lambda x: np.concatenate([x[0, ::-1], np.diff(x[1])]),
    "extremes": lambda x: x.max(axis=1) - np.min(x),
    "masked": lambda x: np.where(x > x[0, 0], x, -x),
    "picked": lambda x: np.where(x[0, 0] <= 3, x[0, 1], 9),
    "clipped": lambda x: np.clip(x, -5, 20) + np.clip(x[1, 1], 0, 3),
    "flags": lambda x: ~(x[0] < 0) & (x[1] != 1) | np.any(x == 0),
    "bitwise": lambda x: (~x[0] & 0x3C) ^ (5 | x[1]),
    "powers": lambda x: np.abs(x) ** 3 + np.square(x),
    "halves": lambda x: x / 4 + np.mean(x[:, 0]),
    "outer": lambda x: np.outer(x[0], x[1]) - np.dot(x[0], x[1]),
}
COMPLEX = {
    "product": lambda z: z[0] * z[1].conjugate(),
    "rotated": lambda z: (2 - 3j) * z + 1j,
    "power": lambda z: (z * z.conj()).real.sum(),
    "mixed": lambda z: z[0].real - z.imag * z[1],
}


def agree(idioms, type):
    traced = kernel(lambda x: {name: idiom(x) for name, idiom in idioms.items()}).trace({"x": type})
    words = full_range(type, 40)
    (simulated,) = simulate([Case(compile_kernel(traced, Platform()), {"x": words})])
    modelled, _ = traced.evaluate({"x": words}, {})
    for name, idiom in idioms.items():
        expected = [idiom(token) for token in numbers(words, type)]
        for outputs in (modelled, simulated):
            np.testing.assert_array_equal(numbers(outputs[name], traced.outputs[name]), expected, name)


def numbers(words, type):
    values = words.astype(np.int64) / 2**type.frac if type.frac else words.astype(np.int64)
    return values @ [1, 1j] if type.complex else values


def test_real_arrays():
    agree(REAL, Signed(7)[2, 3])


def test_complex_arrays():
    agree(COMPLEX, Complex[Signed(9, 3)][2])


def test_types_follow_from_ranges():
    @kernel
    def f(a, b):
        return {
            "sum": a + a + a,
            "square": b * b,
            "difference": a - 255,
            "field": b.bits(2, 5),
            "raw": b.raw,
            "flags": array([a, b]) > 1,
        }

    outputs = f.trace({"a": Unsigned(8), "b": Signed(8, 4)}).outputs
    assert outputs == {
        "sum": Unsigned(10),
        "square": Unsigned(15, 8),
        "difference": Signed(9),
        "field": Unsigned(3),
        "raw": Signed(8),
        "flags": Unsigned(1)[2],
    }


def test_postponed_annotations_see_local_names():
    narrow, wide = Signed(4), Signed(12, 2)

    @kernel
    def f(x: narrow, gain=3) -> tuple[wide, narrow]:
        return x * gain, x

    traced = f.trace()
    assert (traced.inputs, traced.outputs) == ({"x": narrow}, {"y0": wide, "y1": narrow})
    assert traced.evaluate({"x": np.array([-8, 7])}, {})[0]["y0"].tolist() == [-96, 84]


def test_an_output_keeps_the_type_that_it_was_cast_to():
    @kernel
    def widen(x):
        return cast(x, Signed(32))

    types = kernel(lambda x: (widen(x), widen(x) + 1)).trace({"x": Unsigned(4)}).outputs
    assert types == {"y0": Signed(32), "y1": Unsigned(5)}


def test_a_shift_of_a_whole_number_is_pythons_unless_it_is_cast_at_once():
    x = np.arange(-128, 128)

    @kernel
    def rounded(value):
        return cast(value, Signed(8), "half_up")

    @kernel
    def shifts(x: Signed(8)):
        return (
            (x >> 4) == 0,
            (x >> 1) + (x >> 1),
            cast(x >> 4, Signed(8), "half_up"),
            rounded(x >> 4),
            x / 16 * 16,
        )

    outputs = shifts.trace().evaluate({"x": x}, {})[0]
    wanted = [x >> 4 == 0, 2 * (x >> 1), x + 8 >> 4, x >> 4, x * 16]
    assert [each.tolist() for each in outputs.values()] == [each.tolist() for each in wanted]
