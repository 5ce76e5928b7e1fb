"""An ONNX graph in QDQ form, while it is being turned into layers.

There, each float operator stands between `DequantizeLinear` and `QuantizeLinear`. Here a tensor is bytes throughout.
ONNX keeps channels first, so each tensor notes how its axes are stored, and is transposed only where that matters.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tilewright.formats.extras import optional
from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Clip, Layer, Unsupported, require

onnx = optional("onnx", "networks", "Networks")
Proto = Any
"""A message of ONNX's generated classes."""

CLIPS = ("Relu", "Clip")
MOVES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Dropout")


class Steps(NamedTuple):
    """Inside the network, uint8 is kept as int8 with a zero point that is 128 lower."""

    scale: float
    zero: int
    unsigned: bool


class Quantised(NamedTuple):
    """A constant that has been through `DequantizeLinear`. Scales and zero points broadcast against its words."""

    words: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray


@dataclass(frozen=True)
class Stored:
    """The tensor is `activation`, transposed by `order`."""

    activation: Activation
    order: tuple[int, ...]
    unsigned: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.activation.shape[axis] for axis in self.order)

    @property
    def steps(self) -> Steps:
        return Steps(self.activation.scale, self.activation.zero, self.unsigned)


def plain(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


class Graph:
    def __init__(self, model: Proto) -> None:
        self.opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
        self.quantised: dict[str, Quantised] = {}
        self.tensors: dict[str, Stored] = {}
        self.layers: list[Layer] = []
        self.clipped: set[str] = set()
        """The outputs of the ReLUs that the layer before them has taken on."""
        self.readers: dict[str, list[Proto]] = defaultdict(list)
        for node in model.graph.node:
            for name in node.input:
                self.readers[name].append(node)
        self.outputs = [each.name for each in model.graph.output]

    def operand(self, node: Proto, place: int, default: object = None) -> Any:
        """A constant input, or `default` if the node has none there."""
        if place >= len(node.input) or not node.input[place]:
            return default
        if given := self.quantised.get(node.input[place]):
            return (given.words - given.zeros) * given.scales
        require(node.input[place] in self.constants, f"{node.input[place]} must be a constant")
        return self.constants[node.input[place]]

    def stated(self, node: Proto) -> Steps:
        """Those of a `QuantizeLinear` or a `DequantizeLinear`."""
        scale, zero = self.operand(node, 1), self.operand(node, 2)
        require(scale.size == 1, f"{node.input[0]} has a scale for each channel")
        if zero is None:
            known = self.tensors.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
            signed = (
                not known.unsigned if known else attributes(node).get("output_dtype") == onnx.TensorProto.INT8
            )
            zero = np.zeros((), np.int8 if signed else np.uint8)
        require(
            zero.dtype in (np.int8, np.uint8), f"{node.input[0]} is quantised to {zero.dtype}, not to 8 bits"
        )
        unsigned = zero.dtype == np.uint8
        return Steps(scale.item(), zero.item() - 128 * unsigned, unsigned)

    def steps_for(self, name: str) -> Steps | None:
        """Those to which the float tensor `name` is next quantised."""
        readers = [node for node in self.readers[name] if node.op_type != "Shape"]
        if len(readers) == 1 and readers[0].op_type in (*CLIPS, *MOVES):
            return self.steps_for(readers[0].output[0])
        found = {self.stated(node) if node.op_type == "QuantizeLinear" else None for node in readers}
        return found.pop() if len(found) == 1 else None

    def clip_of(self, node: Proto) -> Clip:
        if node.op_type == "Relu":
            return 0, math.inf
        given = attributes(node)
        low, high = (
            self.operand(node, 1, given.get("min", -math.inf)),
            self.operand(node, 2, given.get("max", math.inf)),
        )
        return np.asarray(low).item(), np.asarray(high).item()

    def result(self, node: Proto) -> tuple[Steps, Clip]:
        """The steps of what a node computes, and the ReLU that follows it."""
        steps, readers = self.steps_for(node.output[0]), self.readers[node.output[0]]
        if steps is None:
            raise Unsupported("its result is not quantised")
        if len(readers) == 1 and readers[0].op_type in CLIPS and node.output[0] not in self.outputs:
            self.clipped.add(readers[0].output[0])
            return steps, self.clip_of(readers[0])
        return steps, layers.UNCLIPPED

    def add(
        self,
        kind: type[Layer],
        inputs: Sequence[Stored],
        shape: Sequence[int],
        steps: Steps | None = None,
        *,
        stored: Sequence[int] | None = None,
        **options: Any,
    ) -> Stored:
        """A layer whose result is stored in `shape`. By default its steps and its order are the first input's."""
        x, steps = inputs[0], steps or inputs[0].steps
        output = Activation(f"layer {len(self.layers)}", tuple(shape), steps.scale, steps.zero)
        self.layers.append(kind(inputs=tuple(each.activation for each in inputs), output=output, **options))
        return Stored(output, x.order if stored is None else tuple(stored), steps.unsigned)

    def stored_as(self, x: Stored, order: Sequence[int]) -> Stored:
        if x.order == tuple(order):
            return x
        moves = tuple(x.order[axis] for axis in np.argsort(order))
        return self.add(
            layers.Transpose, [x], [x.activation.shape[n] for n in moves], stored=order, order=moves
        )

    def reshaped(self, x: Stored, shape: Sequence[int]) -> Stored:
        return self.add(
            layers.Reshape, [self.stored_as(x, plain(len(x.order)))], shape, stored=plain(len(shape))
        )

    def rescaled(self, x: Stored, steps: Steps | None) -> Stored:
        if steps is None or steps[:2] == x.steps[:2]:
            return replace(x, unsigned=(steps or x.steps).unsigned)
        return self.add(layers.Quantize, [x], x.activation.shape, steps)


def attributes(node: Proto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
