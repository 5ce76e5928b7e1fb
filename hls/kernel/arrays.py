"""Arrays of signals, and how NumPy reaches them. It may call only what `numpy_calls` puts in the tables here."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tilewright.errors import CompileError
from tilewright.hls.values.plain_arrays import holds_complex, note_complex, refuse_conversion
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function, Symbolic, symbolics

ARITHMETIC = "tilewright.hls.library.arithmetic"

UFUNCS: dict[str, Function] = {}
"""What each ufunc does to scalars."""
FUNCTIONS: dict[Function, Function] = {}
"""The replacement for each NumPy function that works on signals."""
MEMBERS = frozenset(
    "T all any astype base choose clip compress conj conjugate copy cumprod cumsum device diagonal dot dtype fill "
    "flags flat flatten imag item mT max mean min ndim prod put ravel real repeat reshape setflags shape size squeeze "
    "strides sum swapaxes take tolist trace transpose var view".split()
)
"""The attributes of an ndarray that an array of signals has."""

_AS_TREES = ("minimum", "maximum", "fmin", "fmax", "logical_and", "logical_or", "logical_xor")


class NumPyOperand:
    """Sends NumPy's calls on a signal, or on an array of them, through the tables."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> Any:
        return NotImplemented if _outranked(inputs) else _call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Function, types: object, args: Sequence[object], options: Mapping[str, Any]
    ) -> Any:
        if _outranked([*args, *options.values()]):
            return NotImplemented
        if function not in FUNCTIONS:
            raise _no_hardware(f"{function.__module__}.{function.__name__}")
        _check_dtype(function.__name__, options.get("dtype"))
        result = as_result(FUNCTIONS[function](*map(_as_operand, _adopted(args, "fc")), **options))
        of_scalars = any(isinstance(arg, Symbolic) for arg in args)
        return result.item() if of_scalars and isinstance(result, Array) and not result.ndim else result


class Array(NumPyOperand, np.ndarray):  # type: ignore[misc]
    """A NumPy object array of signals, on which comparisons, `max` and the like give signals too."""

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return each(lambda item: item.real, self)

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return each(lambda item: item.imag, self)

    def conjugate(self) -> Any:
        return np.conjugate(self)

    conj = conjugate

    def choose(self, choices: ArrayLike, *more: Any, **options: Any) -> Any:
        return np.choose(self, choices, *more, **options)

    def astype(self, dtype: DTypeLike | None, *more: Any, **options: Any) -> np.ndarray:
        _check_dtype("astype", dtype)
        return super().astype(dtype, *more, **options)

    # These convert their arguments, which NumPy may do to a complex signal only when asked from here.
    def __setitem__(self, key: Any, value: Any) -> None:
        super().__setitem__(key, value)

    def fill(self, value: Any) -> None:
        super().fill(value)

    def dot(self, other: ArrayLike) -> Any:  # type: ignore[override]
        return np.dot(self, other)


class ComplexArray(NumPyOperand):
    """Wraps an `Array` of complex signals, so that NumPy cannot silently convert it to a plain array."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        refuse_conversion()
        return self.array.copy() if copy else self.array

    def __iter__(self) -> Iterator[Any]:
        note_complex()
        return map(as_result, self.array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member = getattr(self.array, name)
        return functools.partial(_forwarded(name), self) if callable(member) else as_result(member)


def _forwarded(name: str) -> Function:
    def method(self: ComplexArray, *args: object, **options: object) -> Any:
        return as_result(getattr(self.array, name)(*map(_as_array, args), **options))

    return method


_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
_OTHERS = "getitem setitem len contains bool repr copy neg pos abs invert eq ne lt le gt ge".split()
for _name in (*(side + name for name in _BINARY for side in ("", "r", "i")), *_OTHERS):
    setattr(ComplexArray, f"__{_name}__", _forwarded(f"__{_name}__"))


def _refused_member(name: str) -> property:
    def refuse(array: Array) -> NoReturn:
        raise _no_hardware(f"numpy.ndarray.{name}")

    return property(refuse)


for _name in dir(np.ndarray):
    if not _name.startswith("_") and _name not in MEMBERS:
        setattr(Array, _name, _refused_member(_name))


def objects(items: object) -> np.ndarray:
    """A scalar, nested sequences or an array, as a plain object array."""
    if isinstance(items, Symbolic) and items.rank:
        items = items.as_signal()
    return np.asarray(items, dtype=object)


def each(function: Function, *operands: object) -> Any:
    """Apply a function of scalars to operands that may be arrays, with NumPy's broadcasting."""
    if not any(isinstance(operand, np.ndarray | list | tuple) for operand in operands):
        return function(*operands)
    arrays = [objects(operand) for operand in operands]
    try:
        np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        raise mistake(
            f"The shapes {_shapes(arrays)} do not match.", "Slice or reshape one of them."
        ) from None
    return as_result(np.frompyfunc(function, len(arrays), 1)(*arrays))


def _shapes(arrays: Sequence[np.ndarray]) -> str:
    return " and ".join(str(array.shape) for array in arrays)


def _outranked(operands: Sequence[object]) -> bool:
    return any(isinstance(operand, Symbolic) and operand.rank for operand in operands)


def _adopted(operands: Sequence[object], kinds: str) -> Sequence[object]:
    """Beside a float signal, NumPy's numbers of these `kinds` become constants of their own format."""

    def is_numeric(item: object) -> bool:
        return isinstance(item, np.ndarray | np.generic) and item.dtype.kind in kinds

    floats = (item for item in symbolics(operands) if getattr(item, "format", None))
    signal: Any = next(floats, None) if any(map(is_numeric, operands)) else None
    return [signal.adopt(item) if signal is not None and is_numeric(item) else item for item in operands]


def _as_array(item: object) -> object:
    return item.array if type(item) is ComplexArray else item


def _as_operand(item: object) -> object:
    return objects(item).view(Array) if isinstance(item, Symbolic) else _as_array(item)


def as_result(result: object) -> Any:
    """`result`, with each object array in it turned into an array of signals."""
    if type(result) is list or type(result) is tuple:
        return type(result)(map(as_result, result))
    if isinstance(result := _as_array(result), np.ndarray) and result.dtype == object:
        array = result if isinstance(result, Array) else result.view(Array)
        return ComplexArray(array) if holds_complex(array) else array
    return result


def _no_hardware(name: str) -> CompileError:
    return mistake(
        f"{name} has no hardware.",
        f"Tabulate it, and use lookup(table, index); or see sqrt, cos_sin and atan2 in {ARITHMETIC}.",
    )


def _check_dtype(name: str, dtype: DTypeLike | None) -> None:
    if dtype is not None and np.dtype(dtype) != object:
        raise mistake(
            f"{name} cannot give signals the dtype {np.dtype(dtype)}.",
            "Leave it out, as arithmetic is exact. To lose bits, use cast().",
        )


def _python_numbers(items: object) -> np.ndarray:
    """`items` as an object array, with NumPy's numbers turned into Python's, which cannot overflow."""
    plain = np.frompyfunc(lambda item: item.item() if isinstance(item, np.number) else item, 1, 1)
    return objects(plain(objects(items)))


def _call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[object], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if name not in UFUNCS and name != "matmul":
        raise _no_hardware(f"numpy.{name}")
    if method not in ("__call__", "reduce", "accumulate", "outer"):
        raise _no_hardware(f"numpy.{name}.{method}")
    arrays = [_python_numbers(item) for item in _adopted(inputs, "iufc")]
    dtype, (out,) = options.pop("dtype", None), options.pop("out", (None,))
    if name.startswith("logical_"):
        arrays = [objects(each(UFUNCS["not_equal"], array, 0)) for array in arrays]
    if not (name.startswith("logical_") and dtype in (bool, np.bool_)):
        _check_dtype(f"numpy.{name}", dtype)
    if out is not None and out.dtype != object:
        raise mistake(f"An array of {out.dtype} cannot hold signals.", "Write a = a + b for a += b.")

    if method == "reduce":
        result = _reduce(ufunc, arrays[0], **options)
    else:
        mask = options.pop("where", True)
        runner = ufunc if name == "matmul" else np.frompyfunc(UFUNCS[name], ufunc.nin, 1)
        try:
            result = getattr(runner, method)(*arrays, **options)
        except ValueError:
            raise mistake(
                f"The shapes {_shapes(arrays)} do not suit numpy.{name}.", "Slice or reshape one of them."
            ) from None
        if mask is not True:
            if out is None:
                raise mistake(
                    f"Without out=, where= leaves numpy.{name}'s result undefined.", "Use np.where."
                )
            result = FUNCTIONS[np.where](mask, result, out)
    if out is None:
        return as_result(result)
    np.copyto(np.asarray(out), objects(result))
    return out


def _reduce(
    ufunc: np.ufunc,
    array: np.ndarray,
    axis: int | tuple[int, ...] | None = 0,
    keepdims: bool = False,
    initial: object = None,
    where: object = True,
) -> Any:
    name = ufunc.__name__
    combine = functools.partial(each, UFUNCS[name])
    initial = None if initial is np._NoValue else _python_numbers(initial).item()
    if name.startswith("logical_") and initial is not None:
        initial = UFUNCS["not_equal"](initial, 0)
    neutral = initial if ufunc.identity is None and name in _AS_TREES else ufunc.identity
    axes = tuple(range(array.ndim)) if axis is None or not array.ndim else tuple(np.atleast_1d(axis))
    if neutral is None and (where is not True or 0 in (array.shape[n] for n in axes)):
        raise mistake(f"numpy.{name} may be left with no element to reduce.", "Give initial=.")
    if where is not True:
        array = objects(FUNCTIONS[np.where](np.broadcast_to(objects(where), array.shape), array, neutral))
    moved = np.moveaxis(array, axes, range(len(axes)))
    shape = moved.shape[len(axes) :]
    terms = [moved[index] for index in np.ndindex(moved.shape[: len(axes)])]
    if initial is not None or not terms:
        terms.insert(0, np.broadcast_to(objects(neutral if initial is None else initial), shape)[()])
    while name in _AS_TREES and len(terms) > 2:
        terms = [functools.reduce(combine, terms[first : first + 2]) for first in range(0, len(terms), 2)]
    result = objects(functools.reduce(combine, terms)).copy()
    return np.expand_dims(result, axes) if keepdims else result[()]
