"""The kernel compiler: a Python function in, a pipeline and a bit-exact model out.

`trace` runs the function on `values` to make a `graph`, which `model` evaluates as it is. `pipeline` takes
the graph through `simplify`, `products`, `sums`, `demand`, `lanes`, `modulo`, `schedule` and `lower`.
"""

from tilewright.hls.kernel import numpy_calls  # noqa: F401 (it fills the tables of `arrays`)
from tilewright.hls.kernel.arrays import Array
from tilewright.hls.kernel.feedback import emit, state, update
from tilewright.hls.kernel.floats import FloatValue
from tilewright.hls.kernel.functions import (
    array,
    cast,
    const,
    delay,
    dot,
    fma,
    frexp,
    ldexp,
    lookup,
    maximum,
    minimum,
    position,
    reinterpret,
    select,
)
from tilewright.hls.kernel.marks import is_first, is_last, is_live
from tilewright.hls.kernel.pipeline import Pipeline, compile_kernel
from tilewright.hls.kernel.trace import Kernel, Static, kernel
from tilewright.hls.kernel.traced import Traced
from tilewright.hls.kernel.values import ComplexValue, Flag, Signal, Token, Value

__all__ = [
    "Array",
    "ComplexValue",
    "Flag",
    "FloatValue",
    "Kernel",
    "Pipeline",
    "Signal",
    "Static",
    "Token",
    "Traced",
    "Value",
    "array",
    "cast",
    "compile_kernel",
    "const",
    "delay",
    "dot",
    "emit",
    "fma",
    "frexp",
    "is_first",
    "is_last",
    "is_live",
    "kernel",
    "ldexp",
    "lookup",
    "maximum",
    "minimum",
    "position",
    "reinterpret",
    "select",
    "state",
    "update",
]
