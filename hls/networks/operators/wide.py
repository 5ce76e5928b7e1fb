"""Layers that need more than 8 bits inside, as a list of simpler ones. A 16-bit value is a last axis of 2 bytes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.formats.networks.layers import Activation, Layer, Reshape, broadcast, require
from tilewright.hls.networks.engine import TOP_EXPONENT, VectorOperation, WideOperation
from tilewright.hls.networks.lowering import expand, lower, strides
from tilewright.hls.networks.operators.joins import Concatenate
from tilewright.hls.networks.operators.tables import Tabled
from tilewright.hls.networks.reference import Array, meaning, rescaled, run_layer
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Location, PixelLoop, VectorStep, Work, merged

TOP = (1 << 15) - 1
UNSIGNED = -128
"""The zero point of a byte that counts from 0 to 255."""


@dataclass(frozen=True, eq=False, kw_only=True)
class WideLayer(Layer):
    ratio: float

    def shape(self) -> None:
        require(self.ratio < 2 ** (TOP_EXPONENT - 1), "its result's steps are too fine for its input's")


@dataclass(frozen=True, eq=False, kw_only=True)
class WideSums(WideLayer):
    """A dense layer on the bytes as they are, with 16-bit results. Weights are (outputs, inputs)."""

    weights: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class WidePairs(WideLayer):
    """The sums or the products of 16-bit values, of which the second input's are broadcast."""

    operation: WideOperation

    @property
    def narrows(self) -> bool:
        """Whether it gives bytes."""
        return self.output.size < self.x.size


def _saturated(values: Array) -> Array:
    return np.asarray(np.clip(values, -TOP - 1, TOP))


def _bytes_of(values: Array) -> Array:
    return np.ascontiguousarray(_saturated(np.rint(values))[..., None], "<i2").view(np.int8)


@meaning.register
def _(layer: WideSums, x: Array) -> Array:
    return _bytes_of(rescaled(x.reshape(-1, layer.weights.shape[1]) @ layer.weights.T, layer.ratio))


@meaning.register
def _(layer: WidePairs, *inputs: Array) -> Array:
    a, b = (each[..., 0] % 256 + 256 * each[..., 1] for each in inputs)
    results = rescaled(a * b if layer.operation is WideOperation.MULTIPLY else _saturated(a + b), layer.ratio)
    return results + layer.output.zero if layer.narrows else _bytes_of(results)


def _step(operation: WideOperation, ratio: float, top: int = TOP, **fields: int) -> VectorStep:
    own = {"wide_operation": operation, "wide_low": -top - 1, "wide_high": top}
    return VectorStep(VectorOperation.WIDE, own | Scale.of(ratio).fields | fields)


@lower.register
def _(layer: WideSums) -> Iterator[Work]:
    channels, length = layer.weights.shape
    yield Work(
        source=Location(layer.x),
        row_bytes=length,
        loops=(PixelLoop(layer.x.size // length, length, target=2 * channels),),
        run=length,
        channels=channels,
        weights=layer.weights[:, None, None],
        vector=_step(WideOperation.SCALE, layer.ratio),
        target=Location(layer.output),
    )


@lower.register
def _(layer: WidePairs) -> Iterator[Work]:
    """A pixel is a row if both inputs have rows, and else one value."""
    (a, b), narrows = layer.inputs, int(layer.narrows)
    axes = len(a.shape) - (2 if a.shape[-2:] == b.shape[-2:] else 1)
    steps = zip(a.shape[:axes], strides(a.shape), strides(b.shape, a.shape), strict=False)
    length, top, zero = math.prod(a.shape[axes:]), 127 if narrows else TOP, layer.output.zero
    yield Work(
        source=Location(a),
        row_bytes=length,
        loops=merged([PixelLoop(n, own, target=own >> narrows, second=other) for n, own, other in steps]),
        channels=length,
        vector=_step(layer.operation, layer.ratio, top, narrows=narrows, y_zero=zero, has_second=1),
        second=Location(b),
        target=Location(layer.output),
    )


class Recipe:
    """Collects layers. What lies between them has the scale 1, so it is whole numbers."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []

    def add(
        self,
        kind: type[Layer],
        inputs: Sequence[Activation],
        y: Activation | Sequence[int],
        zero: int = 0,
        **options: Any,
    ) -> Activation:
        """`y` is the result, or its shape."""
        y = y if isinstance(y, Activation) else Activation("part", tuple(y), 1, zero)
        self.layers.append(kind(inputs=tuple(inputs), output=y, **options))
        return y

    def rows(self, x: Activation, length: int) -> Activation:
        """Its bytes as they are."""
        return self.add(Reshape, [x], (x.size // length, length))

    def table(self, x: Activation, values: Array) -> Activation:
        """`values` are from 0 to 255, one for each byte from the lowest up."""
        return self.add(Tabled, [x], x.shape, UNSIGNED, table=(values + UNSIGNED).astype(int).tolist())

    def wide_table(self, x: Activation, values: Array) -> Activation:
        halves = [self.add(Tabled, [x], (*x.shape, 1), table=each.tolist()) for each in _bytes_of(values).T]
        return self.add(Concatenate, halves, (*x.shape, 2), axis=len(x.shape))

    def constant(self, values: Array) -> Activation:
        return Activation("constant", (*values.shape, 2), 1, 0, constant=_bytes_of(values))

    def pairs(
        self,
        operation: WideOperation,
        a: Activation,
        b: Activation,
        ratio: float,
        y: Activation | None = None,
    ) -> Activation:
        """In 16 bits, or as the bytes of `y`."""
        a, b = (a, b) if a.size >= b.size else (b, a)
        require(math.prod(broadcast(a.shape, b.shape)) == a.size, "it may broadcast only one of its inputs")
        return self.add(WidePairs, [a, b], y or a.shape, operation=operation, ratio=ratio)

    def product(self, a: Activation, b: Activation, ratio: float, y: Activation | None = None) -> Activation:
        return self.pairs(WideOperation.MULTIPLY, a, b, ratio, y)


@dataclass(frozen=True, eq=False, kw_only=True)
class Composite(Layer):
    name: str
    compose: Callable[..., object]
    """Takes a `Recipe`, the output and the inputs, and adds the layers that lead from these to that."""

    @cached_property
    def parts(self) -> list[Layer]:
        self.compose(recipe := Recipe(), self.output, *self.inputs)
        return recipe.layers

    def shape(self) -> None:
        assert self.parts[-1].output is self.output

    @property
    def kind(self) -> str:
        return self.name


@meaning.register
def _(layer: Composite, *inputs: Array) -> Array:
    found = dict(zip(layer.inputs, inputs, strict=True))
    for part in layer.parts:
        found[part.output] = run_layer(part, *(found.get(each, each.constant) for each in part.inputs))
    return found[layer.output].astype(np.int64)


@expand.register
def _(layer: Composite) -> list[Layer]:
    return layer.parts
