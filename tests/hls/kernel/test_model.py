import numpy as np
import pytest
from kernel_bench import full_range

from tilewright.errors import InputError
from tilewright.hls.kernel import cast, delay, kernel, model, position
from tilewright.hls.values.types import Signed


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("floor", [-3, -2, -2, -1, 0, 1, 1, 2]),
        ("toward_zero", [-2, -1, -1, 0, 0, 1, 1, 2]),
        ("half_up", [-2, -1, -1, 0, 1, 2, 2, 3]),
        ("half_away", [-3, -2, -1, -1, 1, 2, 2, 3]),
        ("half_even", [-2, -2, -1, 0, 0, 2, 2, 2]),
    ],
)
def test_roundings(rounding, expected):
    values = np.array([-2.5, -1.5, -1.25, -0.5, 0.5, 1.5, 1.75, 2.5])
    traced = kernel(lambda x: cast(x, Signed(8), rounding)).trace({"x": Signed(8, 2)})
    assert traced.evaluate({"x": (values * 4).astype(int)}, {})[0]["y"].tolist() == expected


def test_clips_are_counted_by_line():
    @kernel
    def f(x: Signed(8)):
        a = cast(x, Signed(4), overflow="saturate")
        b = cast(x, Signed(7))
        return a, b, cast(x, Signed(9))

    first = f.function.__code__.co_firstlineno + 2
    _, clips = f.trace().evaluate({"x": np.arange(-128, 128)}, {})
    assert [(c.line, c.overflow, c.count, c.total) for c in clips] == [
        (f"test_model.py:{first}", "saturate", 240, 256),
        (f"test_model.py:{first + 1}", "wrap", 128, 256),
    ]
    assert f.trace().evaluate({"x": np.arange(-8, 8)}, {})[1] == ()


def test_a_wide_sum_that_wraps_is_exact_and_counts_every_overflow():
    row = Signed(32)[8]
    traced = kernel(lambda a, b: cast(a @ b, Signed(32))).trace({"a": row, "b": row})
    a, b = full_range(row, 300, 1), full_range(row, 300, 2)
    a[0] = b[0] = -(2**31)  # The sum is 2**65, which is 0 in 64 bits.
    a[1:100] >>= 20
    b[1:100] >>= 14
    sums = (a.astype(object) * b.astype(object)).sum(axis=1)
    wrapped = (sums + 2**31) % 2**32 - 2**31
    outputs, (clip,) = traced.evaluate({"a": a, "b": b}, {})
    assert outputs["y"].tolist() == wrapped.tolist()
    assert 100 < clip.count == np.count_nonzero(sums != wrapped) < 300


def test_history_carries_from_chunk_to_chunk():
    traced = kernel(lambda x: (delay(x, 5000), position(7))).trace({"x": Signed(32)})
    x = np.arange(1, 2 * model.CHUNK + 100)
    outputs, _ = traced.evaluate({"x": x}, {}, channels=4)
    np.testing.assert_array_equal(outputs["y0"], np.maximum(x - 20000, 0))
    np.testing.assert_array_equal(outputs["y1"], (x - 1) // 4 % 7)


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (np.array([[128, 0]]), "The words of x must be from -128 to 127, not 0 to 128."),
        (np.zeros((3, 2)), "x must be integers of shape (tokens, 2), not float64 of shape (3, 2)."),
    ],
)
def test_bad_words_are_refused(x, text):
    with pytest.raises(InputError) as error:
        kernel(lambda x: x + 1).trace({"x": Signed(8)[2]}).evaluate({"x": x}, {})
    assert str(error.value) == text
