"""Operators and ufuncs: what each gives for single elements, and the map that applies it to whole arrays."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    inlining,
    kinds,
    operators,
    sizes,
    subscripts,
)
from tilewright.hls.frontends.procedures.kernel_calls import call_kernel
from tilewright.hls.frontends.procedures.kinds import ComplexNumber, Kind, Number
from tilewright.hls.frontends.procedures.numpy_functions import formulas
from tilewright.hls.frontends.procedures.refusals import Raises, Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, choose
from tilewright.hls.frontends.procedures.views import Places, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.library import elementary

OPERATORS = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift, "and_": np.bitwise_and,
    "or_": np.bitwise_or, "xor": np.bitwise_xor, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal, "neg": np.negative, "pos": np.positive,
    "invert": np.invert, "abs": np.absolute,
}  # fmt: skip
"""By their names in `operator`."""
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_KERNELS = {getattr(np, name): getattr(elementary, name) for name in ("exp", "log", "sin", "cos", "tanh")}
_FORMULAS = {
    f: formula
    for name, formula in vars(formulas).items()
    if isinstance(f := getattr(np, name, None), np.ufunc)
}
UFUNCS: list[np.ufunc] = list({*OPERATORS.values(), *_KERNELS, *_FORMULAS, np.sqrt, np.signbit})
MOST_PRODUCTS = 64
"""A float to a whole power up to this is a row of products."""


def mapped(
    reader: Reader, function: Callable[..., Meaning], operands: Sequence[Meaning], name: str
) -> Meaning:
    """`function` of the operands' elements at each place, with NumPy's broadcasting."""
    if all(map(kinds.is_scalar, operands)):
        return function(*operands)
    masked = [each for each in operands if isinstance(each, Masked)]
    given = [
        each.view
        if isinstance(each, Masked)
        else each
        if kinds.is_scalar(each)
        else arrays.as_array(reader, each)
        for each in operands
    ]
    views = [each for each in given if isinstance(each, View)]
    if masked and any(
        len(v.lengths) > masked[0].trailing
        for v, o in zip(given, operands, strict=True)
        if isinstance(v, View) and not isinstance(o, Masked)
    ):
        raise masked[0].refusal
    lengths = sizes.broadcast(reader, [view.lengths for view in views])

    def element(places: Places) -> Meaning:
        chosen, start = subscripts.is_chosen(reader, masked, places) if masked else ex.TRUE, len(reader.body)
        items = (
            arrays.element(reader, each.broadcast(lengths).at(places), wraps=True)
            if isinstance(each, View)
            else each
            for each in given
        )
        value = function(*items)

        def excused(each: form.Statement) -> form.Body | None:
            return (
                [replace(each, holds=ex.or_(each.holds, ex.inverse(chosen)))]
                if isinstance(each, form.Assert)
                else None
            )

        # An element that a mask leaves out is worked out too, but cannot fault.
        reader.body[start:] = form.rewritten(reader.body[start:], excused) if masked else reader.body[start:]
        return value

    if not lengths:
        return element(())
    view = arrays.tabulated(reader, lengths, element, name)
    # Where its operands' orders disagree, NumPy takes C order.
    ordered = [each for each in views if each.in_c_order]
    view.buffer.in_c_order = ordered == views or any(
        each.is_whole and each.lengths == lengths for each in ordered
    )
    return replace(masked[0], view=view) if masked else view


def _loop_kinds(ufunc: np.ufunc, operands: Sequence[Kind]) -> list[Kind]:
    """What NumPy converts each operand to, and then the kind of the result."""
    weak = any(map(kinds.is_numpy, operands))
    given = [
        kind if weak and kind in (int, float, complex) else np.asarray(kind(1)).dtype for kind in operands
    ]
    try:
        return [kinds.element_kind(dtype) for dtype in ufunc.resolve_dtypes((*given, None))]
    except TypeError:
        problem = f"{ufunc.__name__}() does not take {' and '.join(map(kinds.name_of, operands))}."
        raise Raises(problem, "Convert first, as with .astype().") from None


def wrapping(reader: Reader, value: Meaning, kind: Kind) -> Meaning:
    """`value` as a `kind`, in whose operations an integer overflows with no fault."""
    number = arrays.cast(reader, kinds.settled(_unboxed(reader, value)), kind)
    return replace(number, wraps=issubclass(kind, np.integer)) if isinstance(number, Number) else number


def _unboxed(reader: Reader, value: Meaning) -> Meaning:
    return (
        arrays.element(reader, arrays.as_view(reader, value))
        if isinstance(value, View | np.ndarray)
        else value
    )


def _in_loop(
    reader: Reader,
    ufunc: np.ufunc,
    function: Callable[..., Meaning],
    values: Sequence[Meaning],
    *,
    branches: bool,
) -> Meaning:
    """`function` of `values` in the dtypes that `ufunc` gives them. With `branches`, it may have statements that do."""

    def each(*numbers: Meaning) -> Meaning:
        *given, result = _loop_kinds(ufunc, [kinds.scalar_kinds(number)[0] for number in numbers])
        return wrapping(reader, function(*map(functools.partial(wrapping, reader), numbers, given)), result)

    cases = list(itertools.product(*map(kinds.scalar_kinds, values)))
    if len(cases) == 1 or len({tuple(_loop_kinds(ufunc, case)) for case in cases}) == 1:
        return each(*values)
    if branches or any(map(kinds.is_complex_number, values)):
        raise Refusal(
            f"The dtype of this {ufunc.__name__}() would depend on the path to here.",
            "Convert its operands, as with np.float32(x).",
        )
    return reader.by_kind(lambda *numbers: arrays.real(each(*numbers)), *values)


def formula(reader: Reader, function: Callable[..., Meaning], *values: Meaning) -> Meaning:
    return inlining.inlined(reader, function, list(map(kinds.settled, values)), {})


def on_elements(reader: Reader, ufunc: np.ufunc, *values: Meaning) -> Meaning:
    """A ufunc of single numbers."""
    name = next((name for name, each in OPERATORS.items() if each is ufunc), None)
    if any(map(kinds.is_complex_number, values)):
        return _of_complex(reader, ufunc, values)
    if name in _COMPARISONS:
        return arrays.cast(reader, arithmetic.compare(reader, name or "", *values), np.bool_)
    if name in ("floordiv", "mod"):
        return _in_loop(reader, ufunc, functools.partial(_divided, reader, name), values, branches=True)
    if name:
        return _in_loop(
            reader, ufunc, functools.partial(of_scalars, reader, name), values, branches=name == "pow"
        )

    def function(*numbers: Number) -> Meaning:
        if ufunc in _FORMULAS:
            return formula(reader, _FORMULAS[ufunc], *numbers)
        (number,) = numbers
        if ufunc is np.signbit:
            return Number(operators.sign_bit(number.node), np.bool_)
        if ufunc is np.sqrt:
            return Number(operators.on_floats("sqrt", number.node), number.kind)
        return about(reader, call_kernel(reader, _KERNELS[ufunc], [number], {}))

    return _in_loop(reader, ufunc, function, values, branches=_FORMULAS.get(ufunc) in formulas.LOOPING)


def _divided(reader: Reader, name: str, x: Number, y: Number) -> Meaning:
    """A ufunc gives 0 for an integer over 0, on which code such as `np.where(n > 0, total // n, 0)` relies."""
    if y.node.format:
        return of_scalars(reader, name, x, y)
    by_zero = reader.named(ex.equal(y.node, 0))
    start, result = len(reader.body), of_scalars(reader, name, x, y) if by_zero is not ex.TRUE else x
    reader.body[start:] = [each for each in reader.body[start:] if not isinstance(each, form.Assert)]
    return choose(by_zero, Number(ex.FALSE, x.kind, True), result)


def _of_complex(reader: Reader, ufunc: np.ufunc, values: Sequence[Meaning]) -> Meaning:
    exponent = kinds.constant_of(values[-1])
    if (
        ufunc is np.power
        and isinstance(exponent, int | np.integer)
        and 0 < abs(int(exponent)) <= MOST_PRODUCTS
    ):
        return _in_loop(
            reader,
            ufunc,
            lambda z, _: formula(reader, formulas.whole_power, z, int(exponent)),
            values,
            branches=True,
        )
    if not (function := getattr(formulas, f"complex_{ufunc.__name__}", None)):
        raise Refusal(
            f"{ufunc.__name__}() of complex numbers has no hardware.", "Write it with .real and .imag."
        )
    real = [kinds.is_number(value) for value in values]

    def each(*numbers: ComplexNumber) -> Meaning:
        if (ufunc is np.multiply and any(real)) or (ufunc is np.divide and real[1]):
            z, factor = numbers if real[1] else numbers[::-1]
            return about(
                reader,
                ComplexNumber(*(on_elements(reader, ufunc, part, factor.real) for part in (z.real, z.imag))),
            )
        return formula(reader, function, *numbers)

    return _in_loop(reader, ufunc, each, values, branches=True)


def of_scalars(reader: Reader, name: str, *values: Meaning) -> Meaning:
    """One of Python's operators, on numbers of Python's or of NumPy's."""
    ufunc, cases = (
        OPERATORS[name],
        list(itertools.product(*(kinds.scalar_kinds(v) for v in values if kinds.is_scalar(v)))),
    )
    pythons = not any(kinds.is_numpy(kind) for case in cases for kind in case)
    if any(map(kinds.is_complex_number, values)):
        if pythons and name == "truediv":
            reader.check(
                arithmetic.truth(reader, on_elements(reader, np.not_equal, values[1], 0)), "division by zero"
            )
        result = _of_complex(reader, ufunc, values)
        return as_pythons(reader, result) if pythons else result
    if name in _COMPARISONS:
        return arithmetic.compare(reader, name, *values)
    if len(values) == 1:
        return arithmetic.unary(reader, name, *values)
    kinds.require_number(*values)
    last = kinds.constant_of(values[1])
    if name in ("floordiv", "mod", "pow"):
        results = [
            kinds.result_kind(getattr(operator, name), *(Number(ex.TRUE, kind) for kind in case))
            for case in cases
        ]
        negative = name == "pow" and pythons and type(last) is int and last < 0
        if any(map(kinds.format_of, results)) or negative:
            if not (
                name == "pow"
                and kinds.is_number(last)
                and not isinstance(last, Number | kinds.Either)
                and last in (1, 2)
            ):
                return _on_floats(
                    reader,
                    ufunc,
                    [arithmetic.as_python_float(reader, v) for v in values] if pythons else list(values),
                    last,
                    pythons,
                )
            if last == 2:
                # Python calls the C library's `pow`, whose last bit may not be that of a product.
                square = arithmetic.binary(reader, name, *values)
                return reader.by_kind(lambda n: replace(n, node=operators.approximate(n.node)), square)
        elif (
            name == "pow"
            and all(map(kinds.is_numpy, results))
            and not (isinstance(last, int | np.integer) and 0 <= last < 9)
        ):
            if any(number.wraps for value in values for _, number in kinds.options_of(value)):
                return _in_loop(
                    reader, ufunc, functools.partial(formula, reader, formulas.power), values, branches=True
                )
    return arithmetic.binary(reader, name, *values)


def _on_floats(
    reader: Reader, ufunc: np.ufunc, values: list[Meaning], last: Meaning, pythons: bool
) -> Meaning:
    """`//`, `%` and `**`."""

    def function(x: Number, y: Number) -> Meaning:
        if ufunc is np.power and isinstance(last, int | float | np.integer | np.floating):
            if last == 0.5:
                return about(reader, on_elements(reader, np.sqrt, x))
            if 0 < abs(float(last)) <= MOST_PRODUCTS and float(last).is_integer():
                return formula(reader, formulas.whole_power, x, int(last))
        return formula(reader, _FORMULAS[ufunc], x, y)

    result = _in_loop(reader, ufunc, function, values, branches=ufunc is not np.power)
    return _checked(reader, result, values, ufunc.__name__) if pythons else result


def as_pythons(reader: Reader, value: Meaning) -> Meaning:
    """One of NumPy's numbers as `.item()` gives it."""
    if kinds.is_complex_number(value):
        parts = kinds.complex_of(value)
        return ComplexNumber(as_pythons(reader, parts.real), as_pythons(reader, parts.imag))

    def item(number: Number) -> Number:
        if number.node.format:
            return arithmetic.as_python_float(reader, number)
        return Number(reader.seen(number).word, bool if number.kind in kinds.FLAGS else int)

    return reader.by_kind(item, value)


def _checked(reader: Reader, result: Meaning, values: Sequence[Meaning], name: str) -> Meaning:
    """Python raises where NumPy would make a NaN of numbers, or an infinity of finite ones."""
    result = arithmetic.as_python_float(reader, result)
    result = Number(reader.named(result.node), float)
    for test in (np.isnan, np.isfinite):
        flags = [arithmetic.truth(reader, on_elements(reader, test, x)) for x in (result, *values)]
        flags = flags if test is np.isnan else list(map(ex.inverse, flags))
        reader.check(
            ex.or_(ex.inverse(flags[0]), kinds.any_flag(flags[1:])),
            f"{name}() has no finite result for this argument",
        )
    return result


def of_math(reader: Reader, function: np.ufunc | Callable[..., Meaning], *given: Meaning) -> Meaning:
    """A function of `math`, which takes and gives Python's floats."""
    values = [arithmetic.as_python_float(reader, value) for value in given]
    if function is np.log and len(values) == 2:
        return arithmetic.binary(reader, "truediv", *(of_math(reader, np.log, value) for value in values))
    if len(values) != getattr(function, "nin", 1):
        raise Refusal(
            f"This takes {getattr(function, 'nin', 1)} arguments, not {len(values)}.", "Give the usual ones."
        )
    wide = [arrays.cast(reader, value, np.float64) for value in values]
    result = (
        on_elements(reader, function, *wide)
        if isinstance(function, np.ufunc)
        else formula(reader, function, *wide)
    )
    return _checked(reader, result, values, function.__name__)


def about(reader: Reader, value: Meaning) -> Meaning:
    if isinstance(value, ComplexNumber):
        return ComplexNumber(about(reader, value.real), about(reader, value.imag))
    return replace(value, node=operators.approximate(value.node)) if isinstance(value, Number) else value


def chosen(reader: Reader, flag: Meaning, yes: Meaning, no: Meaning) -> Meaning:
    """`np.where`, of single numbers."""
    pairs = itertools.product(kinds.scalar_kinds(yes), kinds.scalar_kinds(no))
    if len(found := {kinds.element_kind(np.where(True, a(1), b(1)).dtype) for a, b in pairs}) > 1:
        raise Refusal(
            "The dtype of this array would depend on the data.", "Convert both sides, as with np.float32(x)."
        )
    kind = found.pop()
    return wrapping(
        reader,
        choose(arithmetic.truth(reader, flag), arrays.cast(reader, yes, kind), arrays.cast(reader, no, kind)),
        kind,
    )


def call_ufunc(reader: Reader, ufunc: np.ufunc, /, *operands: Meaning, dtype: object = None) -> Meaning:
    if len(operands) == ufunc.nin + 1:
        return stored_in(reader, operands[-1], call_ufunc(reader, ufunc, *operands[:-1], dtype=dtype))
    if len(operands) != ufunc.nin:
        raise Refusal(
            f"{ufunc.__name__}() takes {ufunc.nin} operands, not {len(operands)}.", "Give the usual ones."
        )

    def each(*values: Meaning) -> Meaning:
        if dtype is not None:
            kind = kinds.element_kind(dtype)
            for own in (own for value in values for own in kinds.scalar_kinds(value)):
                check_cast(
                    kinds.element_kind(np.result_type(own(1), kind)) if not kinds.is_numpy(own) else own, kind
                )
            if _loop_kinds(ufunc, [kind] * ufunc.nin)[-1] is not kind:
                raise Refusal(
                    f"{ufunc.__name__}() gives no {kinds.name_of(kind)} of that dtype.", "Leave dtype out."
                )
            values = tuple(wrapping(reader, value, kind) for value in values)
        return on_elements(reader, ufunc, *values)

    return mapped(reader, each, operands, ufunc.__name__)


def of_arrays(reader: Reader, ufunc: np.ufunc, *operands: View) -> View:
    return arrays.as_array(reader, call_ufunc(reader, ufunc, *operands))


def check_cast(result: Kind, target: Kind) -> None:
    if not np.can_cast(result, target, "same_kind"):
        raise Refusal(
            f"NumPy does not store a result of {kinds.name_of(result)} in an array of {kinds.name_of(target)}.",
            "Convert it with .astype(), or make the array of that dtype.",
        )


def stored_in(reader: Reader, out: Meaning, result: Meaning) -> Meaning:
    """What a function gives if it has an `out`."""
    if (out := out[0] if isinstance(out, tuple) and len(out) == 1 else out) is None:
        return result
    if not isinstance(out, View | np.ndarray):
        raise Refusal("`out` must be an array.", "Make one with np.empty().")
    check_cast(
        arrays.dtype_of(reader, source := arrays.as_array(reader, result)),
        (view := arrays.as_view(reader, out)).kind,
    )
    arrays.write(reader, view, source)
    return view


def clip(
    reader: Reader,
    a: Meaning,
    a_min: Meaning = None,
    a_max: Meaning = None,
    *,
    min: Meaning = None,
    max: Meaning = None,
) -> Meaning:
    if any(first is not None and second is not None for first, second in ((a_min, min), (a_max, max))):
        raise Refusal("clip() is given a bound twice.", "Give each once.")
    bounds = {"lt": min if a_min is None else a_min, "gt": max if a_max is None else a_max}
    bounds = {name: bound for name, bound in bounds.items() if bound is not None}

    def each(x: Meaning, *limits: Meaning) -> Meaning:
        x = arrays.cast(reader, x, arrays.dtype_of(reader, x))
        for name, limit in zip(bounds, limits, strict=True):
            # NumPy passes over a Python integer that no element can get beyond.
            type, known = kinds.type_of(kinds.scalar_kinds(x)[0]), kinds.constant_of(limit)
            if not (
                isinstance(known, int)
                and not type.is_float
                and (known <= type.low if name == "lt" else known >= type.high)
            ):
                ufunc = np.maximum if name == "lt" else np.minimum
                half = np.float16 in kinds.scalar_kinds(x)
                x = on_elements(reader, ufunc, *((x, limit) if half or len(bounds) == 1 else (limit, x)))
        return x

    return mapped(reader, each, [a, *bounds.values()], "clip")


def rounded(reader: Reader, a: Meaning, decimals: object = 0) -> Meaning:
    """`np.round`, which scales by a power of ten."""
    places = sizes.constant(reader, decimals, "decimals")

    def each(x: Meaning) -> Meaning:
        kind = arrays.dtype_of(reader, x)
        if kinds.is_complex(kind):
            return ComplexNumber(each(kinds.complex_of(x).real), each(kinds.complex_of(x).imag))
        if issubclass(kind, np.integer) and places >= 0:
            return arrays.cast(reader, x, kind)
        if not places:
            return on_elements(reader, np.rint, x)
        there, back = (np.multiply, np.divide)[:: int(math.copysign(1, places))]
        whole = on_elements(reader, np.rint, on_elements(reader, there, x, 10.0 ** abs(places)))
        return arrays.cast(reader, on_elements(reader, back, whole, 10.0 ** abs(places)), kind)

    return mapped(reader, each, [a], "round")


def component(reader: Reader, imaginary: bool, val: Meaning) -> Meaning:
    """`np.real` or `np.imag`. Of a complex array, each is a view."""
    if kinds.is_complex_number(val):
        return getattr(kinds.complex_of(val), "imag" if imaginary else "real")
    if isinstance(val, Masked):
        return replace(val, view=arrays.as_array(reader, component(reader, imaginary, val.view)))
    if not kinds.is_scalar(val) and kinds.is_complex((view := arrays.as_array(reader, val)).kind):
        return view.component(kinds.real_kind(view.kind), imaginary)

    def zero(number: Number) -> Number:
        return Number(ex.const(0, number.node.format), int if number.kind is bool else number.kind)

    return mapped(reader, functools.partial(reader.by_kind, zero), [val], "imag") if imaginary else val


def conjugated(reader: Reader, a: Meaning) -> Meaning:
    """The method `conj`, which gives a real array itself."""
    if kinds.is_complex_number(a):
        parts = kinds.complex_of(a)
        return ComplexNumber(parts.real, arithmetic.unary(reader, "neg", parts.imag))
    is_complex = not kinds.is_number(a) and kinds.is_complex(
        arrays.dtype_of(reader, a.view if isinstance(a, Masked) else a)
    )
    return call_ufunc(reader, np.conjugate, a) if is_complex else a
