"""Each function of NumPy and `math`, and each method and attribute of an array, that a procedure may use on data.

A row is a handler, or a handler and what it takes between the reader and the user's arguments. A call that does not
suit the handler's signature is refused. A new ufunc needs no row: write it in `formulas`. Every name needs cases in
`tests/numpy_cases.py`, from which docs/numpy.md gets its list.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from tilewright.hls.frontends.procedures import arrays, kinds, sizes, subscripts
from tilewright.hls.frontends.procedures.numpy_functions import (
    composed,
    elements,
    formulas,
    indexing,
    making,
    products,
    reducing,
    shapes,
)
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning
from tilewright.hls.frontends.procedures.views import View

Row = Callable[..., Meaning] | tuple[Callable[..., Meaning], object]
LARGE = 4096
"""A constant array of more elements is worked out in hardware where it can be, rather than kept in a ROM."""


def is_large(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.size > LARGE and value.base is None


def operate(reader: Reader, name: str, /, *operands: Meaning) -> Meaning:
    """One of Python's operators, by its name in `operator`."""
    if name == "matmul":
        return products.matmul(reader, *operands)
    if not any(
        isinstance(each, Masked | np.ndarray) or (isinstance(each, View) and kinds.is_numpy(each.kind))
        for each in operands
    ):
        return elements.of_scalars(reader, name, *operands)
    if name == "pow" and type(power := kinds.constant_of(operands[1])) is int and power == 2:
        return elements.call_ufunc(reader, np.square, operands[0])
    if name == "pow" and _may_square_flags(*operands):
        raise Refusal(
            "NumPy gives int8 for an array of bool to the power 2, and int64 for other powers.",
            "Convert the array first, as with x.astype(np.int64).",
        )
    return elements.call_ufunc(reader, elements.OPERATORS[name], *operands)


def _may_square_flags(base: Meaning, exponent: Meaning) -> bool:
    array = base.view if isinstance(base, Masked) else base
    kind = array.dtype.type if isinstance(array, np.ndarray) else getattr(array, "kind", None)
    powers = kinds.options_of(exponent) if kinds.is_number(exponent) else ()
    return kind is np.bool_ and any(n.kind is int and n.node.low <= 2 <= n.node.high for _, n in powers)


def _where(reader: Reader, condition: Meaning, /, *sides: Meaning) -> Meaning:
    if len(sides) != 2:
        raise Refusal(
            "The size of what where() gives for one argument depends on the data.",
            "Use the mask itself, or give both sides.",
        )
    return elements.mapped(reader, functools.partial(elements.chosen, reader), [condition, *sides], "where")


def _angle(reader: Reader, z: Meaning) -> Meaning:
    is_complex = kinds.is_complex(arrays.dtype_of(reader, z.view if isinstance(z, Masked) else z))
    parts = (elements.component(reader, part, z) for part in (True, False)) if is_complex else (0, z)
    return elements.call_ufunc(reader, np.arctan2, *parts)


def _diff(
    reader: Reader,
    a: Meaning,
    n: object = 1,
    axis: object = -1,
    prepend: Meaning = None,
    append: Meaning = None,
) -> Meaning:
    view = arrays.as_array(reader, a)
    before = (slice(None),) * (along := sizes.axis_of(reader, axis, len(view.lengths)))
    if (times := sizes.constant(reader, n, "n")) < 0:
        raise Refusal("diff() has no negative order.", "Give 1 or more.")
    if times and (prepend is not None or append is not None):
        slab = (*view.shape[:along], 1, *view.shape[along + 1 :])
        parts = [arrays.as_array(reader, each) for each in (prepend, view, append) if each is not None]
        whole = [each if each.lengths else shapes.broadcast_to(reader, each, slab) for each in parts]
        view = making.concatenate(reader, whole, along)
    for _ in range(times):
        sides = [
            subscripts.subscripted(reader, view, (*before, part)) for part in (slice(1, None), slice(-1))
        ]
        ufunc = np.not_equal if view.kind is np.bool_ else np.subtract
        view = arrays.as_array(reader, elements.call_ufunc(reader, ufunc, *sides))
    return view


def _ptp(reader: Reader, a: Meaning, axis: object = None, *, keepdims: object = False) -> Meaning:
    ends = (reducing.extreme(reader, ufunc, a, axis, keepdims=keepdims) for ufunc in (np.maximum, np.minimum))
    return elements.call_ufunc(reader, np.subtract, *ends)


def _count_nonzero(reader: Reader, a: Meaning, axis: object = None, *, keepdims: object = False) -> Meaning:
    count = reducing.total(
        reader, np.add, elements.call_ufunc(reader, np.not_equal, a, 0), axis, keepdims=keepdims
    )
    return (
        elements.as_pythons(reader, count)
        if type(np.count_nonzero([])) is int and kinds.is_number(count)
        else count
    )


def _fill(reader: Reader, a: Meaning, value: Meaning, /) -> None:
    kinds.complex_of(value)
    arrays.write(reader, arrays.as_view(reader, a), value)


def _fill_diagonal(reader: Reader, a: Meaning, val: Meaning) -> None:
    if len((view := arrays.as_view(reader, a)).lengths) != 2:
        raise Refusal("fill_diagonal() takes an array of two axes here.", "Write a loop.")
    diagonal = shapes.diagonal(reader, view)
    arrays.write(reader, View(diagonal.lengths, diagonal.parts, view.kind, view.which, view.read_only), val)


def _size(reader: Reader, a: Meaning) -> Meaning:
    if not isinstance(a, Masked):
        return shapes.size(reader, a)
    return elements.as_pythons(reader, reducing.total(reader, np.add, a.mask))


def _spread(handler: Callable[..., Meaning]) -> Row:
    """A method that takes the items of a tuple as its arguments, too."""
    return lambda reader, a, /, *items: handler(reader, a, *(items if len(items) < 2 else [items]))


_REDUCTIONS: dict[str, Row] = {
    "sum": (reducing.total, np.add),
    "prod": (reducing.total, np.multiply),
    "max": (reducing.extreme, np.maximum),
    "min": (reducing.extreme, np.minimum),
    "any": lambda reader, a, axis=None, *, keepdims=False: reducing.extreme(
        reader, np.logical_or, a, axis, keepdims=keepdims
    ),
    "all": lambda reader, a, axis=None, *, keepdims=False: reducing.extreme(
        reader, np.logical_and, a, axis, keepdims=keepdims
    ),
    "argmax": (reducing.place_of, "gt"),
    "argmin": (reducing.place_of, "lt"),
    "mean": reducing.mean,
    "var": (reducing.spread, False),
    "std": (reducing.spread, True),
    "cumsum": lambda reader, a, axis=None, dtype=None: reducing.accumulate(reader, np.add, a, axis, dtype),
    "cumprod": lambda reader, a, axis=None, dtype=None: reducing.accumulate(
        reader, np.multiply, a, axis, dtype
    ),
    "trace": lambda reader, a, offset=0, axis1=0, axis2=1: reducing.total(
        reader, np.add, shapes.diagonal(reader, a, offset, axis1, axis2), -1
    ),
    "clip": elements.clip,
    "round": elements.rounded,
    "dot": (products.dot, False),
    "take": indexing.take,
}
_BOTH: dict[str, Row] = _REDUCTIONS | {
    "ravel": shapes.ravel,
    "swapaxes": shapes.swapaxes,
    "squeeze": shapes.squeeze,
    "diagonal": shapes.diagonal,
    "repeat": making.repeat,
    "searchsorted": indexing.searchsorted,
    "astype": making.astype,
}
"""These are functions and methods."""
METHODS: dict[str, Row] = _BOTH | {
    "reshape": _spread(shapes.reshape),
    "transpose": _spread(shapes.transpose),
    "flatten": shapes.flatten,
    "copy": making.copy,
    "fill": _fill,
    "item": lambda reader, a, /: elements.as_pythons(
        reader, a if kinds.is_scalar(a) else shapes.item(reader, a)
    ),
    **dict.fromkeys(("conj", "conjugate"), lambda reader, a, /: elements.conjugated(reader, a)),
}
ATTRIBUTES: dict[str, Callable[[Reader, Meaning], Meaning]] = {
    "shape": lambda reader, a: arrays.as_array(reader, a).shape,
    "ndim": lambda reader, a: len(arrays.as_array(reader, a).lengths),
    "size": _size,
    "dtype": lambda reader, a: np.dtype(
        arrays.dtype_of(reader, getattr(a, "view", a) if isinstance(a, Masked) else a)
    ),
    "T": shapes.transpose,
    "mT": lambda reader, a: shapes.swapaxes(reader, a, -1, -2),
    "real": lambda reader, a: elements.component(reader, False, a),
    "imag": lambda reader, a: elements.component(reader, True, a),
}
UFUNC_METHODS: dict[str, Callable[..., Meaning]] = {
    "outer": products.outer_of,
    "reduce": reducing.reduce,
    "accumulate": reducing.accumulate,
    "at": indexing.at,
}
_MATH = {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")} | {
    "pow": "power"
}
_MATH |= {name: name for name in "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()}
_MATH |= {name: name for name in "cbrt hypot copysign fmod degrees radians".split()}
_GIVE_ARRAYS: dict[object, Row] = {
    **{getattr(np, name): row for name, row in _REDUCTIONS.items()},
    **{ufunc: (elements.call_ufunc, ufunc) for ufunc in elements.UFUNCS},
    np.amax: _BOTH["max"],
    np.amin: _BOTH["min"],
    np.around: elements.rounded,
    np.ptp: _ptp,
    np.matmul: products.matmul,
    np.einsum: products.einsum,
    np.outer: lambda reader, a, b: products.outer_of(
        reader, np.multiply, shapes.in_a_row(reader, a), shapes.in_a_row(reader, b)
    ),
    np.concatenate: making.concatenate,
    np.stack: making.stack,
}
TAKE_OUT = list(_GIVE_ARRAYS.values())
_MAKERS: dict[object, Row] = {
    np.array: arrays.array,
    np.copy: lambda reader, a, order="K": making.copy(reader, a, order),
    np.full: making.full,
    np.full_like: making.full_like,
    **{
        each: (making.filled, start)
        for each, start in ((np.zeros, 0), (np.ones, 1), (np.empty, making.EMPTY), (np.ndarray, making.EMPTY))
    },
    **{
        each: (making.filled_like, start)
        for each, start in ((np.zeros_like, 0), (np.ones_like, 1), (np.empty_like, making.EMPTY))
    },
    np.fill_diagonal: _fill_diagonal,
}
NEVER_CONSTANT = tuple(_MAKERS)
FUNCTIONS: dict[object, Row] = {
    **{getattr(np, name): row for name, row in _BOTH.items() if hasattr(np, name)},
    **_GIVE_ARRAYS,
    **_MAKERS,
    **{getattr(math, name): (elements.of_math, getattr(np, ufunc)) for name, ufunc in _MATH.items()},
    math.erf: (elements.of_math, formulas.erf),
    formulas.choose: elements.chosen,
    formulas.about: elements.about,
    formulas.pair: lambda reader, real, imag: kinds.ComplexNumber(real, imag),
    np.where: _where,
    np.real: (elements.component, False),
    np.imag: (elements.component, True),
    np.angle: _angle,
    np.diff: _diff,
    **{getattr(np, name): getattr(composed, name) for name in "sort argsort median cov nan_to_num".split()},
    np.count_nonzero: _count_nonzero,
    np.linalg.norm: reducing.norm,
    np.inner: (products.dot, True),
    np.vdot: products.vdot,
    np.tensordot: lambda reader, a, b, axes=2: products.tensordot(reader, a, b, axes),
    np.convolve: lambda reader, a, v, mode="full": products.correlate(reader, True, a, v, mode),
    np.correlate: lambda reader, a, v, mode="valid": products.correlate(reader, False, a, v, mode),
    np.shape: ATTRIBUTES["shape"],
    np.ndim: ATTRIBUTES["ndim"],
    np.size: shapes.size,
    np.reshape: shapes.reshape,
    np.transpose: shapes.transpose,
    np.moveaxis: shapes.moveaxis,
    np.expand_dims: shapes.expand_dims,
    np.atleast_1d: (shapes.at_least, 1),
    np.atleast_2d: (shapes.at_least, 2),
    np.flip: shapes.flip,
    np.flipud: lambda reader, m: shapes.flip(reader, m, 0),
    np.fliplr: lambda reader, m: shapes.flip(reader, m, 1),
    np.broadcast_to: shapes.broadcast_to,
    np.lib.stride_tricks.sliding_window_view: shapes.sliding_window_view,
    np.asarray: making.asarray,
    np.ascontiguousarray: making.contiguous,
    np.arange: making.arange,
    np.linspace: making.linspace,
    np.eye: making.eye,
    np.identity: lambda reader, n, dtype=float: making.eye(reader, n, dtype=dtype),
    np.diag: making.diag,
    np.triu: (making.triangle, True),
    np.tril: (making.triangle, False),
    np.pad: making.pad,
    np.roll: making.roll,
    np.tile: making.tile,
    np.meshgrid: making.meshgrid,
    np.append: lambda reader, arr, values, axis=None: making.concatenate(reader, [arr, values], axis),
    **{each: (making.stacked, each.__name__[0]) for each in (np.vstack, np.hstack, np.column_stack)},
    np.take_along_axis: indexing.take_along_axis,
    np.bincount: indexing.bincount,
    np.histogram: indexing.histogram,
}
