"""The sizes of arguments that are registers: those that `Index` annotates, and those that `most_NAME` bounds."""

import inspect
import re
from collections.abc import Mapping

from tilewright.errors import InputError
from tilewright.hls.frontends.procedures.reader import Argument
from tilewright.hls.graph.stream import StreamOf
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import IndexedType, Type

DEFAULT_SIZE = 16
"""Of an `Index`, in a job that has no array to take it from."""


def annotated(function: Function, signature: inspect.Signature) -> dict[str, Argument]:
    """Each `Index` is one register. It has its `size`, or else the name of its variable, or else of its first use."""
    function = inspect.unwrap(function)
    variables = {id(value): name for name, value in reversed(function.__globals__.items())}
    registers: dict[str, Register] = {}
    arguments = {}
    for name, parameter in signature.parameters.items():
        type: Type | IndexedType | StreamOf = parameter.annotation
        if isinstance(type, StreamOf):
            arguments[name] = Argument.of(type.type)._replace(is_stream=True)
            continue
        if isinstance(type, Type):
            arguments[name] = Argument.of(type)
            continue
        shape: list[int | Expr] = []
        for axis, index in enumerate(type.dims):
            size = getattr(index, "size", None) if hasattr(index, "most") else int(index)
            if isinstance(size, int) or index.most == 1:
                shape.append(size if isinstance(size, int) else 1)
                continue
            if variables.get(id(index), name) in signature.parameters:
                variables[id(index)] = f"{name}_size{axis}"
            key = size or variables[id(index)]
            made = _size(key, name, axis, index.most, min(index.most, DEFAULT_SIZE))
            if registers.setdefault(key, made).high != index.most:
                raise InputError(
                    f"Two indices have the size {key}, with different bounds. Give them one `most`."
                )
            shape.append(registers[key])
        arguments[name] = Argument.of(type.scalar[1])._replace(shape=tuple(shape))
    return arguments


def bounded(arguments: Mapping[str, Argument], chosen: Mapping[str, object]) -> dict[str, Argument]:
    """The arguments, with a register for each size of an array whose `most_NAME` is among `chosen`."""
    result = dict(arguments)
    for name, argument in arguments.items():
        if not (text := str(chosen.get(f"most_{name}", ""))):
            continue
        sizes = [size for size in argument.shape if isinstance(size, int)]
        if len(sizes) < len(argument.shape):
            raise InputError(f"An Index already bounds the sizes of {name}. Leave most_{name} out.")
        fitting = "x".join(map(str, sizes))
        limits = [int(part) if part.isdecimal() else 0 for part in re.split(r"\s*[xX]\s*", text.strip())]
        if len(limits) != len(sizes) or any(most < size for most, size in zip(limits, sizes, strict=True)):
            raise InputError(
                f"Parameter most_{name} cannot be {text}, since {name} has the shape {tuple(sizes)}. "
                f"Give a bound for each axis, and at least most_{name}={fitting}."
            )
        shape = (
            _size(f"{name}_size{axis}", name, axis, most, size) if most > 1 else 1
            for axis, (most, size) in enumerate(zip(limits, sizes, strict=True))
        )
        result[name] = argument._replace(shape=tuple(shape))
    return result


def _size(register: str, array: str, axis: int, most: int, default: int) -> Register:
    return Register(register, 1, most, default, f"The length of axis {axis} of {array}")
