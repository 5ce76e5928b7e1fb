"""What a procedure means: Python runs the undecorated function, on NumPy arrays."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.hls.kernel import Kernel, cast
from tilewright.hls.kernel.trace import calling, kernel_of
from tilewright.hls.values.ieee import from_bits, value_dtype
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Float, Type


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


def run(function: Function, signature: inspect.Signature, given: Mapping[str, object]) -> Any:
    """`function` on its own copies of the arguments. A register is a Python integer, or a NumPy float."""

    def argument(value: object, type: Type) -> object:
        array = np.array(value, value_dtype(type))
        return array if type.dims else array[()] if type.is_float else int(array)

    arguments = {name: argument(given[name], each.annotation) for name, each in signature.parameters.items()}
    call = inspect.BoundArguments(signature, arguments)
    with calling(_on_numbers):
        return function(*call.args, **call.kwargs)
