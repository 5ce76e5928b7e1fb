"""Every operator, array member, ufunc and function that we allow, against NumPy; and that the rest are refused."""

import math
import operator
import re
import sys
import types

import numpy as np
import pytest
from numpy.testing import overrides

from tilewright.errors import CompileError
from tilewright.hls import (
    Complex,
    Signed,
    Unsigned,
    array,
    cast,
    const,
    delay,
    kernel,
    lookup,
    maximum,
    minimum,
    select,
)
from tilewright.hls.kernel.arrays import FUNCTIONS, MEMBERS, UFUNCS

H = np.array([3, -2, 1, 5])
M = np.array([[1, 2], [-3, 4]])
MASK = np.array([True, False, True, True])


def written(function, x, *arguments):
    """`x` after `function` has changed a copy of it in place."""
    function(copy := x.copy(), *arguments)
    return copy


# In each expression, m is a 4 x 4 array, v and w are its first rows, and a and b its first elements.
ANY_NUMBER = """
a + b; a - b; a * b; -a; +a; a ** 3; a ** np.int64(2); a ** np.array([0, 1, 2]); a / 4; a / -2.0; a / np.array([1, 8])
a == b; a != b; a == a; v == w; v != 3; a.real; a.imag; a.conjugate(); a.conj(); m @ v; H @ m; v @ H; v * H
H[0] * a; H[1] + a; H[2] - a; np.int8(100) * a * np.int8(100); np.float64(2) * a; np.uint8(3) - v; H[0] == a
sum(H[k] * v[k] for k in range(4)); v * list(H); np.True_ * a; np.complex64(1j) * a
array([a, b]).real; array([a, b]).imag; np.stack([a, b]).imag; (M @ array([a, b])).imag; np.dot(M, array([a, b])).imag
(v * 1j).imag; (a * 1j).real.imag; H[0].real * a * 1j * H[1].imag; v.dot([a, b, 1, 2]); np.correlate(v, [1j, a]); +v
np.add(v, w); np.subtract(v, 2); np.multiply(H, a); np.divide(v, 8); np.power(v, 2); np.square(v); np.negative(v)
np.positive(v); np.conjugate(v); np.equal(v, w); np.not_equal(v, w); np.matmul(m, m)
np.add(v, w, out=v.copy(), where=MASK); np.add.outer(v, w); np.add.accumulate(m, axis=1); np.subtract.reduce(v)
np.add.reduce(m, axis=(0, 1), initial=7); np.multiply.reduce(v[:2], keepdims=True); written(operator.iadd, v, w)
np.logical_and(v, w); np.logical_or(v, 0); np.logical_xor(v, w); np.logical_not(v); np.logical_or.accumulate(v)
np.any(a); np.all(a); np.any(v[:1]); np.any(m, axis=0); np.all(v, where=MASK); np.any(v, where=[False] * 4)
np.all(v[:0]); m.any(1, keepdims=True); m.all(); np.any(v, where=w != 0); np.logical_or.reduce(v, initial=2)
np.sum(m, axis=0); np.sum(v, where=MASK); np.sum(v, initial=5); np.sum(m, axis=1, keepdims=True); m.sum(-1); v[:0].sum()
np.sum(v, where=w == 0); np.prod(v[:3]); v[:2].prod(initial=3); np.prod(v, where=~MASK); np.mean(m, axis=0); v.mean()
np.mean(v, where=[True, True, False, False]); np.average(v, weights=[1, 3, 2, 2]); np.var(v); m.var(axis=0)
np.cumsum(m, axis=1); v.cumsum(); np.cumprod(v[:3]); v[:3].cumprod(); np.cumulative_sum(v, include_initial=True)
np.cumulative_prod(v[:2]); np.diff(v, 2); np.diff(v, prepend=a); np.ediff1d(v, to_end=b); np.trace(m, 1); m.trace()
np.dot(m, v); v.dot(w); np.vdot(v, w); np.inner(v, w); np.outer(v, H); np.kron(v, w); np.cross(v[:3], w[:3])
np.tensordot(m, m, 1); np.einsum("ij,j", m, v); np.linalg.matmul(m, v); np.linalg.matrix_power(m, 2)
np.linalg.multi_dot([m, m, v]); np.linalg.outer(v, w); np.linalg.tensordot(m, m); np.linalg.trace(m)
np.linalg.cross(v[:3], w[:3]); np.convolve(v, H, "same"); np.correlate(v, w); np.correlate(v, w[:2], "full")
np.correlate(H[:2], v, "same"); np.correlate(array([a, b]), [b, a], "full")
np.polyval(H, a); np.polyval(v, 2); np.polyval(H, v); np.polyadd(v, H); np.polysub(v, w[:2]); np.polyder(v)
np.vander(v, 3, increasing=True); np.real(v); np.imag(v); v.real; v.imag; v.conj(); v.conjugate()
np.iscomplex(v); np.isreal(v); np.iscomplexobj(v); np.isrealobj(a); np.isscalar(a); np.count_nonzero(m, axis=0)
np.array_equal(v, w); np.array_equal(v, v); np.array_equal(v, m); np.where(v != 0, w, 5); np.where(MASK, v, w)
np.select([v == 0, w == 0], [w, 3], default=-1); np.choose(a == 0, [v, w]); np.choose([0, 1, 1, 0], [v, w])
(v == 0).choose([H, w]); np.append(v, a); np.apply_along_axis(np.sum, 0, m); np.array_split(v, 3)[0]; np.atleast_1d(a)
np.atleast_2d(v); np.atleast_3d(v); np.block([[m, m]]); np.broadcast_arrays(v, m)[0]; np.broadcast_to(a, (2, 2))
np.column_stack([v, w]); np.compress(MASK, v); v.compress(MASK); np.concatenate([v, H]); np.copy(v); v.copy()
written(np.copyto, v, w); np.delete(m, 1, axis=0); np.diag(v, 1); np.diagflat(v); np.diagonal(m); m.diagonal(1)
np.dsplit(m.reshape(2, 2, 4), 2)[1]; np.dstack([v, w]); np.empty_like(v).shape; np.expand_dims(v, 0)
np.extract(MASK, v)
np.fft.fftshift(v); np.fft.ifftshift(m, axes=0); written(np.fill_diagonal, m, 0); np.flip(m, 1); np.fliplr(m)
np.flipud(m); np.full_like(v, 2); np.hsplit(m, 2)[1]; np.hstack([v, a]); np.insert(v, 1, b); np.linalg.diagonal(m)
np.lib.stride_tricks.sliding_window_view(v, 2); np.linalg.matrix_transpose(m); np.matrix_transpose(m); m.mT; m.T
np.meshgrid(v, w)[1]; np.moveaxis(m, 0, 1); np.ndim(m); np.ones_like(v); written(np.put, v, [0], [b]); np.ravel(m, "F")
np.repeat(v, 2); v.repeat(2); np.reshape(m, (2, 8)); np.resize(v, 7); np.roll(m, 1, axis=1); np.rollaxis(m, 1)
np.rot90(m)
np.shape(m); np.size(m); np.split(v, 2)[1]; np.squeeze(m[:1]); m[:1].squeeze(); np.stack([v, w], axis=1)
np.swapaxes(m, 0, 1); m.swapaxes(0, 1); np.take(v, [5, 1], mode="wrap"); v.take([3]); np.take_along_axis(v, H % 4, 0)
np.tile(v, 2); np.transpose(m); m.transpose(); np.tril(m); np.triu(m, 1); np.unstack(m)[2]; np.vsplit(m, 2)[1]
np.vstack([v, H]); np.zeros_like(v) + v; np.pad(v, 2, constant_values=7); np.pad(m, 1, "reflect"); ~(np.pad(v, 1) == 0)
m.flatten(); m.ravel(); m.flat[5]; m.item(6); m.tolist(); m.view(); v.astype(object); m.ndim; m.shape; m.size
written(lambda x: x.fill(7), v); written(lambda x: x.put([1], [7]), v); v[MASK]; m[[2, 0], 1:]; m.copy().base is None
"""
REAL = """
a < b; a <= b; a > b; a >= b; H[0] < a; 3 >= v; a & b; a | 9; 5 ^ a; ~a; abs(a); a << 3; H[0] << (a & 3); H[0] & a
a >> 1; v >> (b & 3); (a >> 2) == 0; (v >> 1) * 3; 99 >> (a & 3)
np.less(v, w); np.less_equal(v, 0); np.greater(H, v); np.greater_equal(a, v); np.bitwise_and(v, w); np.bitwise_or(v, 3)
np.bitwise_xor.reduce(v); np.bitwise_and.reduce(v, where=MASK); np.invert(v); np.absolute(v); np.sign(v)
np.left_shift(v, H % 4); np.right_shift(v, 2); np.minimum(v, w); np.maximum(v, 0); np.fmin(v, w); np.fmax(v, w)
np.maximum.accumulate(v); np.minimum.outer(v, w); np.clip(v, -3, w); np.clip(a, None, 2); v.clip(0); np.ptp(m, axis=0)
np.max(v, initial=2); np.min(m, axis=1, initial=-3); np.amax(v, where=MASK, initial=-99); np.amin(m, keepdims=True)
m.max(axis=(0, 1)); v.min(where=w > 0, initial=9); np.max(v[:0], initial=4); np.max(m, axis=0, out=v.copy())
np.choose(a & 3, [b, 1, 2, H[3]]); np.choose(v, [w, H], mode="clip"); np.sum(v > 0); np.all(v > -4, where=w > 0)
~(a > b); ~np.maximum(a > 0, b > 0); ~np.minimum(v > 0, w > 0); ~np.max(v > 0); ~np.where(a > 0, v > 0, False)
~np.abs(v > 0); ~((v > 0) * (w > 0)); ~np.choose(a > 0, [b > 0, True]); ~np.append(v > 0, True); ~np.any(v > 0)
"""
FLAGS = {
    "lookup([a > 0, b > 0], a & 1)": "np.where(a & 1, b > 0, a > 0)",
    "lookup([True, False], a & 1)": "a & 1 == 0",
    "maximum(a > 0, b > 0)": "(a > 0) | (b > 0)",
    "minimum(a > 0, 1)": "a > 0",
    "select(a > 0, b > 0, 0)": "(a > 0) & (b > 0)",
    "cast(a > 0, Unsigned(1))": "a > 0",
    "delay(a > 0, 0)": "a > 0",
}
PLAIN = """
np.array([a, b]) * H[0]; np.array([a, b]).real; np.array([a, b]).imag; np.full(2, a).imag; (M @ [a, b]).imag
np.real([a, b]); np.imag([a, b]); np.asarray(m).T.real; np.array(v[1:]).imag; np.dot(M, [a, b]).imag
np.outer([a, b], H).real; np.correlate(np.array([a, b]), [b, a], "full")
"""
"""These make NumPy's own arrays, which can hold only real signals."""
MADE_COMPLEX = """
(np.array([a, b]) * 1j).imag; (M * 1j @ [a, b])[::-1].real; np.imag(np.array([a, b]) * 1j)
np.correlate([a, b], [1j, 2])
"""
REFUSED = """
a // 2; 7 // a; a % 3; 2 ** a; a ** b; a ** -1; a / 3; divmod(a, 2); pow(a, 2, 5); round(a); int(a); float(a); a * 0.3
math.floor(a); math.trunc(a); math.sqrt(a); a if b else 0; not a; a in (1, 2); a in {1, 2}; {0: 1}.get(a); len(a); a[0]
H[a]; v[a]; v[v > 0]; range(a); sorted(v); max(v); a.bit_length(); np.floor_divide(v, 2); np.remainder(v, 2)
np.sum(v, dtype=np.int8); np.add(v, w, dtype=float); np.zeros_like(v, dtype=bool); v.astype(int); v.tobytes(); v.nbytes
np.max(v, where=MASK); np.max(v[:0]); np.add(v, w, where=MASK); np.add.at(v, [0], 1); np.add.reduceat(v, [0, 2])
np.where(v > 0); np.pad(v, 1, "mean"); np.choose(a, [1, 2]); np.mean(v[:3]); np.sin(np.array([a]))
np.array([a, b]).max()
operator.iadd(np.zeros(4, int), v); np.array([a], float); np.take(H, a); np.array([a, b]) > 0; np.fft.fft(v); v.argmax()
"""
KINDS = {"real": Signed(3), "complex": Complex[Signed(2)]}


def cases(table):
    return re.split(r"; |\n", table.strip())


def run(expression, m):
    names = {"m": m, "v": m[0], "w": m[1], "a": m[0, 0], "b": m[0, 1], "math": math}
    language = {f.__name__: f for f in (array, cast, delay, lookup, maximum, minimum, select, Unsigned)}
    return eval(expression, globals() | language | names | {"operator": operator})


def check(expression, reference, kind):
    type = KINDS[kind][4, 4]

    def listed(m):
        result = run(expression, m)
        return {"y": list(result) if isinstance(result, tuple) else result}

    traced = kernel(listed).trace({"m": type})
    words = np.random.default_rng(0).integers(type.low, type.high, (60, *type.shape), endpoint=True)
    output, actual = traced.outputs["y"], traced.evaluate({"m": words}, {})[0]["y"]
    actual = actual / 2.0**output.frac
    reference = re.sub(r"(?<![\w.])array\(", "np.array(", reference)
    expected = [run(reference, m) for m in (words @ [1, 1j] if type.complex else words)]
    np.testing.assert_array_equal(
        (actual @ [1, 1j] if output.complex else actual).astype(complex),
        np.array(expected, complex),
        strict=True,
    )


@pytest.mark.parametrize(
    ("expression", "kind"),
    [*((e, k) for e in cases(ANY_NUMBER) for k in KINDS), *((e, "real") for e in cases(REAL) + cases(PLAIN))],
)
def test_means_what_it_means_on_numbers(expression, kind):
    if (newer := re.match(r"np\.(unstack|cumulative_\w+)", expression)) and not hasattr(np, newer[1]):
        pytest.skip("This NumPy lacks it")
    check(expression, expression, kind)


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_stays_one(flag):
    check(f"~{flag}", f"~np.array({FLAGS[flag]})", "real")


@pytest.mark.parametrize("expression", cases(REFUSED))
def test_is_refused_at_the_users_line(expression):
    with pytest.raises(CompileError, match=r"^<string>:1: "):
        kernel(lambda m: run(expression, m)).trace({"m": Signed(3)[4, 4]})


def test_the_tables_here_try_all_that_is_allowed():
    words = set(re.findall(r"\w+", ANY_NUMBER + REAL + REFUSED))
    layout = {"device", "dtype", "flags", "setflags", "strides"}
    words |= {"isfinite", "isinf", "isnan", "reciprocal", "signbit"}  # test_floats.py tries these.
    assert {*UFUNCS, *(function.__name__ for function in FUNCTIONS), *MEMBERS} - words == layout - words


def test_every_other_function_and_ufunc_is_refused():
    v = const([1, 2, 3], Signed(3))
    for function in overrides.get_overridable_numpy_array_functions() - FUNCTIONS.keys():
        with pytest.raises(CompileError, match="has no hardware"):
            v.__array_function__(function, (), (v,), {})
    for ufunc in overrides.get_overridable_numpy_ufuncs():
        if ufunc.__name__ not in (*UFUNCS, "matmul"):
            with pytest.raises(CompileError, match="has no hardware"):
                ufunc(*[v] * ufunc.nin)


@pytest.mark.parametrize(
    ("expression", "kind"),
    [*((e, "complex") for e in cases(PLAIN)), *((e, "real") for e in cases(MADE_COMPLEX))],
)
def test_a_complex_signal_is_refused_in_a_plain_array(expression, kind):
    with pytest.raises(CompileError, match=r"^<string>:1: This puts a complex signal in a plain NumPy array"):
        kernel(lambda m: run(expression, m)).trace({"m": KINDS[kind][4, 4]})


def test_a_complex_signal_is_refused_at_the_line_that_stores_it_in_a_plain_array():
    def second_part(z):
        plain = np.zeros(2, object)
        plain[1] = z
        return plain.imag

    with pytest.raises(CompileError, match=r"complex signal in a plain NumPy array.*\n    plain\[1\] = z\n"):
        kernel(lambda z: second_part(z)).trace({"z": KINDS["complex"]})
    assert sys.gettrace() is None


def test_importing_changes_nothing_in_numpy():
    assert {type(vars(np.ndarray)[name]) for name in ("real", "imag")} == {types.GetSetDescriptorType}
    assert isinstance(np._core.multiarray.correlate2, types.BuiltinFunctionType)


def test_arrays_without_signals_are_as_numpy_makes_them():
    z = np.array([1 + 2j, 3j])
    z.real = [5, 6]
    z.imag[0] = 7
    assert z.tolist() == [5 + 7j, 6 + 3j]
    assert np.correlate(z, z).tolist() == [119]
