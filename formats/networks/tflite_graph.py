"""The tensors of one graph of a TensorFlow Lite file, while it is being turned into layers."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilewright.formats.extras import optional
from tilewright.formats.networks.layers import Activation, Copy, Unsupported, require

tflite = optional("tflite", "networks", "Networks")
Table = Any
"""An object of the flatbuffer's generated classes."""

TYPES = {number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()}
_TENSOR_FIELDS, _QUANTIZATION_FIELDS = 10, 7
"""How many fields of these tables are understood here. The schema only ever adds fields at the end."""


class WrongType(Unsupported):
    """Quantising the model would mend it."""


class RealValues(NamedTuple):
    """A float tensor that is a function of each value of `x`. `values` has it for `x.every_byte`."""

    x: Activation
    values: np.ndarray


@dataclass(eq=False)
class TfliteVariable:
    name: str
    initial: np.ndarray | None = None
    before: Activation | None = None
    """What it holds when an inference starts, if that is read."""
    now: Activation | None = None

    def recall(self, y: Activation) -> Copy:
        """The layer that first reads it."""
        require(
            self.initial is not None and self.initial.size == y.size,
            f"{self.name} has no first value of its size",
        )
        self.before, self.now = y.like(y.shape), y
        return Copy(inputs=(self.before,), output=y)


def numbers(vector: np.ndarray | int) -> list[Any]:
    """The generated classes give 0 for a vector that is left out."""
    return vector.tolist() if isinstance(vector, np.ndarray) else []


def field_offset(table: Table, number: int) -> int:
    """Where a table's field of that number lies within it, or 0 if it is left out."""
    return int(table._tab.Offset(4 + 2 * number))


def check_fields(table: Table, known: int, owner: str) -> None:
    """Refuses a table that sets a field past the first `known`, since that may change its meaning."""
    content, start = table._tab.Bytes, table._tab.Pos
    (size,) = struct.unpack_from("<H", content, start - struct.unpack_from("<i", content, start)[0])
    for number in range(known, size // 2 - 2):
        require(not field_offset(table, number), f"{owner} has a field that is not known (number {number})")


class TfliteGraph:
    """`run` turns another graph's operators into layers."""

    def __init__(
        self, content: bytes, model: Table, number: int, run: Callable[["TfliteGraph"], object]
    ) -> None:
        self.content, self.model, self.run = content, model, run
        self.graph = model.Subgraphs(range(model.SubgraphsLength()).index(number))
        self.buffers = [self._buffer(model.Buffers(n)) for n in range(model.BuffersLength())]
        self.activations: dict[int, Activation] = {}
        self.folded: dict[int, np.ndarray] = {}
        """The constants that operators have made of constants."""
        self.reals: dict[int, RealValues] = {}
        self.handles: dict[int, TfliteVariable] = {}
        self.variables: dict[str, TfliteVariable] = {}
        """By their names, which all graphs share."""
        self.called = {number}

    def initialise(self, number: int) -> None:
        """Runs that graph, which may only set variables."""
        require(number not in self.called, "it calls a graph that has run already")
        other = TfliteGraph(self.content, self.model, number, self.run)
        self.called.add(number)
        other.variables, other.called = self.variables, self.called
        self.run(other)

    def _buffer(self, buffer: Table) -> np.ndarray | None:
        if buffer.Offset() > 1:
            return np.frombuffer(self.content, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    def tensor(self, index: int) -> Table:
        return self.graph.Tensors(range(self.graph.TensorsLength()).index(index))

    def name(self, index: int) -> str:
        return (self.tensor(index).Name() or b"").decode(errors="replace") or f"tensor {index}"

    def shape(self, index: int) -> tuple[int, ...]:
        return tuple(numbers(self.tensor(index).ShapeAsNumpy()))

    def type(self, index: int) -> str:
        return TYPES.get(self.tensor(index).Type(), "of an unknown type")

    def check_type(self, index: int, *allowed: str) -> str:
        check_fields(self.tensor(index), _TENSOR_FIELDS, self.name(index))
        if self.type(index) not in allowed:
            raise WrongType(f"{self.name(index)} is {self.type(index)}, not {allowed[0]}")
        return self.type(index)

    def steps(self, index: int) -> tuple[list[float], list[int]]:
        """Its scales and zero points."""
        steps = self.tensor(index).Quantization()
        if steps:
            check_fields(steps, _QUANTIZATION_FIELDS, f"the quantisation of {self.name(index)}")
            require(not steps.DetailsType(), f"{self.name(index)} has block or custom quantisation")
        if not steps or not steps.ScaleLength():
            raise WrongType(f"{self.name(index)} has no scale")
        return numbers(steps.ScaleAsNumpy()), numbers(steps.ZeroPointAsNumpy()) or [0]

    def constant(self, index: int, *types: str) -> np.ndarray:
        tensor, type = self.tensor(index), self.check_type(index, *types)
        if index in self.folded:
            return self.folded[index]
        stored = self.buffers[tensor.Buffer()]
        if stored is None or tensor.Sparsity():
            raise Unsupported(f"{self.name(index)} must be a constant, and not sparse")
        return stored.view(np.dtype(type).newbyteorder("<")).reshape(self.shape(index))

    def activation(self, index: int) -> Activation:
        if index not in self.activations:
            tensor, type = self.tensor(index), self.check_type(index, "int8", "uint8")
            scales, zeros = self.steps(index)
            require(len(scales) == len(set(zeros)) == 1, f"{self.name(index)} has a scale for each channel")
            constant = None if self.buffers[tensor.Buffer()] is None else self.constant(index, type)
            shape = tuple(numbers(tensor.ShapeAsNumpy()))
            self.activations[index] = Activation(
                self.name(index), shape, scales[0], zeros[0], type == "int8", constant
            )
        return self.activations[index]

    def indices(self, index: int) -> Activation:
        """Declares a tensor that a layer fills with indices."""
        size = np.dtype(self.check_type(index, "int32", "int64")).itemsize
        return self.activations.setdefault(
            index, Activation(self.name(index), self.shape(index), 1, 0, index_bytes=size)
        )
