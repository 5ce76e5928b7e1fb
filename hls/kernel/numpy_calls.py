"""The NumPy ufuncs and functions that work on signals. The rest are refused."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.hls.kernel.arrays import ARITHMETIC, FUNCTIONS, UFUNCS, Array, each, objects
from tilewright.hls.kernel.floats import FloatValue
from tilewright.hls.kernel.functions import array, lookup, sqrt
from tilewright.hls.kernel.values import ComplexValue, Flag, Signal, choose, larger, scalar, smaller
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function, SignalLike, Symbolic


def _logical(function: Function) -> Function:
    """On plain numbers this gives NumPy's booleans, on which `~` is "not", as it is on a flag."""

    def apply(*operands: object) -> Any:
        boolean = bool if any(isinstance(item, Symbolic) for item in operands) else np.bool_
        result = function(
            *(boolean(item) if isinstance(item, bool | np.bool_) else item for item in operands)
        )
        return np.bool_(result) if isinstance(result, bool) else result

    return apply


def _counting(function: Function) -> Function:
    """A boolean counts as 0 or 1, as a flag does."""
    return lambda *operands: function(
        *(int(item) if isinstance(item, np.bool_) else item for item in operands)
    )


def _is_nan(a: object) -> Flag | np.bool_:
    if isinstance(a, FloatValue):
        return a.parts.nan
    return np.bool_(a != a) if isinstance(a, float) else scalar(a) != a


def _is_finite(a: object) -> Flag | np.bool_:
    if isinstance(a, ComplexValue):
        return _is_finite(a.real) & _is_finite(a.imag)
    if isinstance(a, FloatValue):
        return ~a.parts.special
    return np.isfinite(a) if isinstance(a, float) else np.True_


def _sign(a: object) -> Signal:
    if isinstance(a, FloatValue):
        return choose(a > 0, a.coerce(1), choose(a < 0, -1, abs(a)))
    return (scalar(a) > 0) - (scalar(a) < 0)


def _skipping_nan(pick: Function) -> Function:
    return lambda a, b: choose(_is_nan(a), b, choose(_is_nan(b), a, pick(a, b)))


def _float_only(function: Function) -> Function:
    def apply(a: object) -> Any:
        if not isinstance(a, FloatValue):
            raise mistake("This takes a float.", f"cast() the value, or see sqrt and divide in {ARITHMETIC}.")
        return function(a)

    return apply


_ARITHMETIC: dict[str, Function] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "square": lambda a: a * a,
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "conjugate": lambda a: a.conjugate(),
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "sign": _sign,
}
_LOGICAL: dict[str, Function] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "logical_not": operator.invert,
}
UFUNCS.update({name: _counting(function) for name, function in _ARITHMETIC.items()})
UFUNCS.update({name: _logical(function) for name, function in _LOGICAL.items()})
UFUNCS.update(minimum=smaller, maximum=larger, fmin=_skipping_nan(smaller), fmax=_skipping_nan(larger))
UFUNCS.update(
    sqrt=_float_only(sqrt),
    reciprocal=_float_only(lambda a: 1 / a),
    signbit=_float_only(lambda a: a.parts.sign),
)
UFUNCS.update(isnan=_is_nan, isinf=lambda a: ~_is_finite(a) & ~_is_nan(a), isfinite=_is_finite)
UFUNCS.update(clip=lambda value, low, high: smaller(larger(value, low), high))

_MOVING = """
append apply_along_axis array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to column_stack
compress concatenate copy copyto delete diag diagflat diagonal dsplit dstack empty_like expand_dims extract fft.fftshift
fft.ifftshift fill_diagonal flip fliplr flipud full_like hsplit hstack insert lib.stride_tricks.sliding_window_view
linalg.diagonal linalg.matrix_transpose matrix_transpose meshgrid moveaxis ndim ones_like put ravel repeat reshape
resize roll rollaxis rot90 shape size split squeeze stack swapaxes take take_along_axis tile transpose tril triu
unstack vsplit vstack zeros_like
"""
_COMPUTING = """
all amax amin any average clip convolve cross cumprod cumsum cumulative_prod cumulative_sum diff dot ediff1d
einsum imag inner kron linalg.cross linalg.matmul linalg.matrix_power linalg.multi_dot linalg.outer linalg.tensordot
linalg.trace max mean min outer polyadd polyder polysub polyval prod ptp real sum tensordot trace vander var vdot
"""
for _name in (_MOVING + _COMPUTING).split():
    # NumPy's own code does these by moving elements and calling ufuncs. Older releases lack a few.
    if _name.split(".")[0] in dir(np):
        _function = operator.attrgetter(_name)(np)
        FUNCTIONS[_function] = _function.__wrapped__


def _where(condition: object, *choices: object) -> Any:
    if len(choices) != 2:
        raise mistake(
            "How many elements this gives would depend on the data.", "Write np.where(flags, a, b)."
        )
    return each(choose, condition, *choices)


def _select(condlist: Sequence[object], choicelist: Sequence[object], default: object = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _choose(a: SignalLike, choices: Sequence[SignalLike], out: None = None, mode: str = "raise") -> Any:
    if out is not None or mode not in ("raise", "clip"):
        raise mistake("numpy.choose takes no out= here, and only the modes raise and clip.", "Use lookup().")
    index = np.clip(array(a), 0, len(choices) - 1) if mode == "clip" else a
    return each(lambda at, *entries: lookup(entries, at), index, *choices)


def _pad(array: object, pad_width: ArrayLike, mode: str = "constant", **options: object) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise mistake(
            f"numpy.pad has no hardware for {mode!r}.", "Use constant, edge, reflect, symmetric or wrap."
        )
    return np.pad(objects(array), pad_width, mode, **options)  # type: ignore[call-overload]


def _correlate(a: object, v: object, mode: str = "valid") -> Any:
    """NumPy conjugates no object array."""
    return np.correlate(objects(a), objects(each(lambda item: item.conjugate(), v)), mode)  # type: ignore[call-overload]


def _is_complex(x: Array) -> bool:
    return any(isinstance(item, ComplexValue | complex) for item in x.flat)


def _count_nonzero(a: Array, axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False) -> Any:
    return np.sum(a != 0, axis, keepdims=keepdims, initial=0)


def _array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Any:
    return np.shape(a1) == np.shape(a2) and np.all(array(a1) == objects(a2))


FUNCTIONS.update(
    {
        np.where: _where,
        np.select: _select,
        np.choose: _choose,
        np.pad: _pad,
        np.correlate: _correlate,
        np.count_nonzero: _count_nonzero,
        np.array_equal: _array_equal,
        np.iscomplex: lambda x: x.imag != 0,
        np.isreal: lambda x: x.imag == 0,
        np.iscomplexobj: _is_complex,
        np.isrealobj: lambda x: not _is_complex(x),
    }
)
