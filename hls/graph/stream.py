"""A stream: what a user holds between one node and the next."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Protocol

import numpy as np
from amaranth.lib import data

from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function, Symbolic, replaced, symbolics
from tilewright.hls.values.types import Type

if TYPE_CHECKING:
    from tilewright.hls.graph.node import Node


class Order(Protocol):
    """How a stream's tokens are ordered and marked. Streams can meet in a kernel if their orders are equal."""

    def layout(self, type: Type) -> data.StructLayout:
        """The payload: `data`, and the marks."""


@dataclass(frozen=True)
class StreamOf:
    """`Stream[type]`, which annotates the argument that a procedure loops over."""

    type: Type


ELEMENTWISE = ("where", "clip", "real", "imag", "select", "choose")
"""The NumPy functions that mean the same on each token as on a whole stream. So does a plain call of most ufuncs."""


@dataclass(frozen=True, eq=False)
class Stream(Symbolic):
    """Tokens on their way from one node to others. A kernel or an operator, given streams, adds a node."""

    node: Node
    type: Type
    order: Order
    number: int = 0
    """Which of the node's outputs this is."""
    noun, rank = "a stream", 3
    apply_kernel: ClassVar[Function]
    """What a kernel does when it is called on a stream. The kernel node supplies it."""

    def __class_getitem__(cls, type: Type) -> StreamOf:
        return StreamOf(type)

    def as_signal(self) -> NoReturn:
        raise mistake(
            "A kernel cannot compute with a stream that is not one of its arguments.",
            "Pass each stream to the kernel as an argument of its own.",
        )

    def apply(self, name: str, function: Function, operands: Sequence[object]) -> Any:
        streams = list({id(item): item for item in symbolics(operands) if isinstance(item, Stream)}.values())

        def on_tokens(*tokens: object) -> Any:
            by_stream = dict(zip(map(id, streams), tokens, strict=True))
            return function(
                *replaced(
                    operands,
                    lambda item: by_stream.get(id(item)) if isinstance(item, Stream) else item.as_signal(),
                )
            )

        names = [*string.ascii_lowercase, *(f"v{number}" for number in range(len(streams)))]
        return kernel_of(f"op_{name}", names[: len(streams)], on_tokens)(*streams)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> Any:
        if method != "__call__" or (ufunc.signature and not self.type.dims):
            self._refuse(f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__"))
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __array_function__(
        self, function: Function, types: object, args: Sequence[object], options: dict[str, object]
    ) -> Any:
        if function.__name__ not in ELEMENTWISE:
            self._refuse(f"numpy.{function.__name__}")
        return super().__array_function__(function, types, args, options)

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        if self.type.dims:
            self._refuse("Making an array")
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def __getitem__(self, key: object) -> NoReturn:
        self._refuse("Indexing or iterating")

    def _refuse(self, what: str) -> NoReturn:
        raise mistake(
            f"{what} could mean along a stream, or within each of its tokens.",
            "For each token, move it into a @kernel, and call that on the stream. Along the stream, use reduce(), "
            "gather() or delay().",
        )

    @property
    def layout(self) -> data.StructLayout:
        return self.order.layout(self.type)
