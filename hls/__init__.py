"""The language: types, kernels, dataflow graphs and loop nests. See docs/language.md and docs/dataflow.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from tilewright.hls.frontends import calls  # noqa: F401 (it lets kernels take streams)
from tilewright.hls.frontends.connect import memory_design, stream_design
from tilewright.hls.frontends.declare import as_generator, design
from tilewright.hls.frontends.feedback import feedback
from tilewright.hls.frontends.formula import Index
from tilewright.hls.frontends.loop_nest import loop_nest
from tilewright.hls.frontends.rates import downsample, gather, repeat, scatter, skip, take, upsample
from tilewright.hls.frontends.reduce import reduce
from tilewright.hls.frontends.verilog import verilog
from tilewright.hls.graph import Axis, Stream
from tilewright.hls.interface.design import Design, Generator, Job
from tilewright.hls.interface.insight import Picture, Plot
from tilewright.hls.kernel import (
    ComplexValue,
    array,
    cast,
    const,
    delay,
    dot,
    emit,
    fma,
    is_first,
    is_last,
    is_live,
    kernel,
    lookup,
    maximum,
    minimum,
    position,
    reinterpret,
    select,
    state,
    update,
)
from tilewright.hls.nodes.bincount import bincount
from tilewright.hls.nodes.buffer import buffer
from tilewright.hls.nodes.channels import as_channels
from tilewright.hls.nodes.custom import custom
from tilewright.hls.nodes.every_other import every_other
from tilewright.hls.nodes.fifo import fifo
from tilewright.hls.nodes.load import load
from tilewright.hls.nodes.patches import Share, Slide, patches
from tilewright.hls.nodes.pingpong import pingpong
from tilewright.hls.nodes.place import line, place
from tilewright.hls.nodes.sink import sink
from tilewright.hls.nodes.source import Video, source
from tilewright.hls.nodes.split import split
from tilewright.hls.nodes.status import status
from tilewright.hls.nodes.store import store
from tilewright.hls.nodes.stretch import stretch
from tilewright.hls.nodes.switch import merge, switch
from tilewright.hls.nodes.window import window
from tilewright.hls.values.expr import Check, Register
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.tensor import tensor
from tilewright.hls.values.typed_register import register
from tilewright.hls.values.types import BFloat16, Complex, Float, Float16, Float32, Float64, Signed, Unsigned

if TYPE_CHECKING:
    from tilewright.hls.frontends.procedures.design import procedure
    from tilewright.hls.frontends.procedures.functions import unroll

_ON_FIRST_USE = {"procedure": "frontends.procedures.design", "unroll": "frontends.procedures.functions"}
"""Only a procedure pays for importing its compiler."""

__all__ = [
    "Axis",
    "BFloat16",
    "Check",
    "Complex",
    "ComplexValue",
    "Design",
    "Float",
    "Float16",
    "Float32",
    "Float64",
    "Generator",
    "Index",
    "Job",
    "Picture",
    "Platform",
    "Plot",
    "Register",
    "Share",
    "Signed",
    "Slide",
    "Stream",
    "Unsigned",
    "Video",
    "array",
    "as_channels",
    "as_generator",
    "bincount",
    "buffer",
    "cast",
    "const",
    "custom",
    "delay",
    "design",
    "dot",
    "downsample",
    "emit",
    "every_other",
    "feedback",
    "fifo",
    "fma",
    "gather",
    "is_first",
    "is_last",
    "is_live",
    "kernel",
    "line",
    "load",
    "lookup",
    "loop_nest",
    "maximum",
    "memory_design",
    "merge",
    "minimum",
    "patches",
    "pingpong",
    "place",
    "position",
    "procedure",
    "reduce",
    "register",
    "reinterpret",
    "repeat",
    "scatter",
    "select",
    "sink",
    "skip",
    "source",
    "split",
    "state",
    "status",
    "store",
    "stream_design",
    "stretch",
    "switch",
    "take",
    "tensor",
    "unroll",
    "update",
    "upsample",
    "verilog",
    "window",
]


def __getattr__(name: str) -> object:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
