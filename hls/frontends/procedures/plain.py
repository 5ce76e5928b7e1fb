"""A function with no decorator and no annotations, whose types and shapes come from example arguments."""

import inspect
import numbers
from collections.abc import Mapping

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.frontends.procedures.design import design_of, parameters_of, summary_of
from tilewright.hls.frontends.procedures.reader import Argument
from tilewright.hls.interface.design import Generator, PlainFunction
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Float, Signed, Type, Unsigned, Words
from tilewright.hls.values.words import check_names

_NUMBERS = (numbers.Number, np.bool_)


def plain_function(function: Function) -> PlainFunction:
    """The generator that `function` stands for. It builds nothing until it has an example."""
    name, summary = function.__name__, summary_of(function)
    named = {
        key: each
        for key, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }

    def typed(example: Mapping[str, object]) -> Generator:
        check_names("argument", example, named, owner=name)
        values = _values(name, named, example)
        signature = _signature(named, {key: _argument(key, value) for key, value in values.items()})
        arrays = {
            key: _native(value) for key, value in values.items() if signature.parameters[key].annotation.shape
        }
        return Generator(
            name,
            summary,
            parameters_of(function, arrays),
            lambda chosen, platform: design_of(
                function, signature, None, chosen.model_dump(), platform, defaults=values, sample=arrays
            ),
        )

    return PlainFunction(
        name,
        summary,
        parameters_of(function, named),
        lambda chosen, platform: typed({}).build(chosen, platform),
        arguments=tuple(named),
        typed=typed,
    )


def _values(
    name: str, named: Mapping[str, inspect.Parameter], example: Mapping[str, object]
) -> dict[str, object]:
    """Every argument that is an array or a register. The others keep their defaults, as constants."""
    if missing := [key for key, each in named.items() if key not in example and each.default is each.empty]:
        annotated = any(isinstance(each.annotation, Type) for each in named.values())
        raise InputError(
            f"{name} is a plain function, so its types and shapes come from an example, and that lacks "
            f"{', '.join(missing)}. Give an array as --in {missing[0]}=FILE.npy and a number as --set "
            f"{missing[-1]}=3, or from Python as example={{{missing[0]!r}: value}}."
            + " To use its annotations, put @procedure or @kernel above it."
            * annotated
        )
    values = {}
    for key, each in named.items():
        value = example.get(key, each.default)
        is_default = value is each.default or (isinstance(value, str) and value == each.default)
        if (
            isinstance(value, _NUMBERS)
            or (key in example and isinstance(value, np.ndarray))
            or not is_default
        ):
            values[key] = value
    return values


def _signature(
    named: Mapping[str, inspect.Parameter], arguments: Mapping[str, Argument]
) -> inspect.Signature:
    """Arguments that follow a constant are passed by name, which leaves the constant its default."""
    kept, constant = [], None
    for key, each in named.items():
        if key not in arguments:
            constant = key
        elif constant and each.kind is each.POSITIONAL_ONLY:
            raise InputError(
                f"Argument {key} follows the constant {constant}, so it needs a name. Remove the `/`."
            )
        else:
            kept.append(
                inspect.Parameter(
                    key, each.KEYWORD_ONLY if constant else each.kind, annotation=arguments[key]
                )
            )
    return inspect.Signature(kept)


def _native(value: object) -> Words:
    """A copy in C order and in this machine's byte order, which later changes to the example do not reach."""
    array = np.asarray(value)
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def _argument(name: str, value: object) -> Argument:
    if not isinstance(value, (*_NUMBERS, np.ndarray, list)):
        raise InputError(
            f"Argument {name} is {value!r:.60}, which is neither an array nor a number. "
            "Give one of those, or make it the argument's default, which is then a constant."
        )
    if isinstance(value, int) and not isinstance(value, bool):
        for type in (Signed(32), Signed(64), Unsigned(64)):
            if type.low <= value <= type.high:
                return Argument(type, int, example=value)
        raise InputError(
            f"Argument {name} is {value}, and a register has at most 64 bits. Give a smaller number."
        )
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"The rows of argument {name} differ in length. Make them equal.") from None
    dtype = array.dtype.newbyteorder("=")
    if (
        dtype.kind not in "biufc"
        or dtype.itemsize > (16 if dtype.kind == "c" else 8)
        or np.ma.is_masked(value)
    ):
        raise InputError(
            f"Argument {name} holds {'masked values' if np.ma.is_masked(value) else dtype.name}. Give bool, "
            "integers or floats of up to 64 bits, complex64 or complex128."
        )
    if not array.size:
        raise InputError(f"Argument {name} has the shape {array.shape}, with no elements. Give at least one.")
    if dtype.kind == "c" and not array.ndim:
        raise InputError(
            f"Argument {name} is a complex number, and a register is real. "
            "Give its two parts as two arguments, or give an array of one element."
        )
    if dtype.kind in "fc":
        type = Float(np.finfo(dtype).nexp, np.finfo(dtype).nmant)
    else:
        type = Type(1 if dtype.kind == "b" else 8 * dtype.itemsize, signed=dtype.kind == "i")
    if isinstance(value, np.generic | np.ndarray | list):
        whole = dtype.kind in "iu" and not array.ndim
        # Two C types may share one dtype, as long and long long do, and the name picks the usual one.
        return Argument(type, np.dtype(dtype.name).type, array.shape, int(array) if whole else None)
    return Argument(type, bool if isinstance(value, bool) else float)
