"""What a procedure means: Python runs the undecorated function, on NumPy arrays."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright.hls.kernel import Kernel, cast
from tilewright.hls.kernel.trace import calling, kernel_of
from tilewright.hls.values.ieee import from_bits, value_dtype
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Float, Type

if TYPE_CHECKING:
    from tilewright.hls.frontends.procedures.reader import Argument


def as_returned(outputs: Mapping[str, object]) -> Any:
    """A kernel's outputs as its function returns them: one value, a tuple or a dict. It undoes `by_name`."""
    return outputs["y"] if list(outputs) == ["y"] else tuple(outputs.values()) if "y0" in outputs else outputs


def _on_numbers(kernel: Kernel, args: tuple[object, ...], options: dict[str, object]) -> object:
    """What a kernel gives for one token: Python's integers, and NumPy's floats."""

    def signal(value: Any) -> object:
        if isinstance(value, np.integer | np.bool_):
            return value.item()
        facts = np.finfo(type(value)) if isinstance(value, float | np.floating) else None
        return cast(value, Float(facts.nexp, facts.nmant)) if facts else value

    def constant(_: object) -> object:
        return kernel(*map(signal, args), **{name: signal(value) for name, value in options.items()})

    with calling(None):
        traced = kernel_of(kernel.name, ["unused"], constant).trace({"unused": Type(1)})
    words, _ = traced.evaluate({"unused": np.zeros(1, np.int8)}, {})
    results = {
        name: from_bits(words[name], type)[0] if type.is_float else int(words[name][0])
        for name, type in traced.outputs.items()
    }
    return as_returned(results)


def as_arguments(arguments: Mapping[str, Argument], given: Mapping[str, Any]) -> dict[str, Any]:
    """New copies of the values in `given`, each of the type that the function sees."""

    def argument(value: Any, each: Argument) -> object:
        if each.is_stream:
            return (argument(token, each._replace(is_stream=False)) for token in value)
        if not each.shape:
            return each.kind(value)
        if np.dtype(each.kind).kind != "c":
            return np.array(value, each.kind)
        return np.array(value, value_dtype(each.type), order="C").view(each.kind)[..., 0]

    return {name: argument(given[name], each) for name, each in arguments.items()}


def run(function: Function, signature: inspect.Signature, arguments: dict[str, Any]) -> Any:
    """What `function` returns. It may change `arguments`."""
    call = inspect.BoundArguments(signature, arguments)
    with calling(_on_numbers):
        result = function(*call.args, **call.kwargs)
        return list(result) if inspect.isgenerator(result) else result
