"""An ONNX graph in QDQ form, while it is being turned into layers.

There, each float operator stands between `DequantizeLinear` and `QuantizeLinear`. Here a tensor is bytes throughout,
and notes whether the file sees those integers or the real values that they stand for.
ONNX keeps channels first, so each tensor notes how its axes are stored, and is transposed only where that matters.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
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
MOVES = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Dropout"),
    *("Slice", "Split", "Gather", "Expand", "DepthToSpace", "SpaceToDepth"),
)
RESIZES = ("Resize", "Upsample")
KEEP_ORDER = (*CLIPS, *MOVES, "Cast", "Pad", "MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin")
"""These only pick among values, so they give the same result before rounding as after it, and also work on integers."""
ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Max", "Min")
FUNCTIONS = (
    "Sigmoid", "Tanh", "HardSwish", "HardSigmoid", "Gelu", "Erf", "Exp", "Log", "Sqrt", "Pow", "Reciprocal", "Neg",
    "Abs", "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish", "Sin", "Cos", "Floor", "Ceil", "Round", "Sign",
)  # fmt: skip
ON_EACH_VALUE = (*FUNCTIONS, *ARITHMETIC, *CLIPS, "LeakyRelu", "PRelu")
FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
BYTES = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)


class Quantisation(NamedTuple):
    """Inside the network, uint8 is kept as int8 with a zero point that is 128 lower."""

    scale: float
    zero: int
    unsigned: bool

    def nearest(self, real: float) -> float:
        """The whole number of steps that `QuantizeLinear` makes of `real`, before it saturates."""
        with np.errstate(over="ignore"):
            return float(np.rint(np.float32(real) / np.float32(self.scale)))

    def holds(self, real: float) -> bool:
        """Whether `real` is a whole number of steps, but for the rounding of floats."""
        return math.isclose(self.nearest(real) * self.scale, real, abs_tol=self.scale / 1000)

    def rounded(self, clip: Clip) -> Clip:
        return self.nearest(clip[0]) * self.scale, self.nearest(clip[1]) * self.scale


class QuantisedConstant(NamedTuple):
    """A constant that has been through `DequantizeLinear`. Scales and zero points broadcast against its words."""

    words: np.ndarray
    scales: np.ndarray
    zeros: np.ndarray


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """The tensor is `activation`, transposed by `order`."""

    activation: Activation
    order: tuple[int, ...]
    unsigned: bool = False
    integers: bool = False
    """Whether the file sees the bytes themselves, as between `QuantizeLinear` and `DequantizeLinear`."""
    values: np.ndarray | None = None
    """If it is floats that no `QuantizeLinear` has rounded yet: what each byte stands for, from the lowest up."""
    total: "PendingSum | None" = None
    """If it is such floats, and a sum of several tensors. Then only its shape and its order count."""

    @property
    def reals(self) -> np.ndarray:
        """What each byte stands for, from the lowest up."""
        x = self.activation
        return (
            (x.every_byte - x.zero).astype(np.float32) * np.float32(x.scale)
            if self.values is None
            else self.values
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.activation.shape[axis] for axis in self.order)

    @property
    def steps(self) -> Quantisation:
        return Quantisation(self.activation.scale, self.activation.zero, self.unsigned)

    def real(self, value: float) -> float:
        """The real value of a number that an operator compares with this tensor, or puts into it."""
        scale, zero, unsigned = self.steps
        return (value - 128 * unsigned - zero) * scale if self.integers else value


class PendingSum(NamedTuple):
    """The `terms` and the constant are stored alike. `rounded` adds the layer that gives the sum in some steps."""

    terms: Sequence[StoredTensor]
    constant: np.ndarray
    rounded: Callable[[Quantisation], StoredTensor]


def plain(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


class OnnxGraph:
    def __init__(self, model: Proto) -> None:
        self.opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
        self.quantised: dict[str, QuantisedConstant] = {}
        self.tensors: dict[str, StoredTensor] = {}
        self.layers: list[Layer] = []
        self.absorbed: set[str] = set()
        """The outputs of the nodes that the layer before them has taken on."""
        self.readers: dict[str, list[Proto]] = defaultdict(list)
        self.outputs = [each.name for each in model.graph.output]

    def connect(self, nodes: Iterable[Proto]) -> None:
        """Notes which nodes read each tensor."""
        self.readers.clear()
        for node in nodes:
            for name in node.input:
                self.readers[name].append(node)

    def is_constant(self, name: str) -> bool:
        return name in self.constants or name in self.quantised

    def evaluated(self, node: Proto, given: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Its outputs, by ONNX's own reference."""
        from onnx.reference import ReferenceEvaluator

        ends = ([*map(onnx.helper.make_empty_tensor_value_info, names)] for names in (given, node.output))
        alone = onnx.helper.make_graph([node], "node", *ends)
        for port, value in zip(alone.input, given.values(), strict=True):
            port.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        try:
            with np.errstate(all="ignore"):
                return [*map(np.asarray, ReferenceEvaluator(alone, opsets={"": self.opset}).run(None, given))]
        except Exception as error:
            raise Unsupported(f"its result cannot be worked out ({error})") from error

    def operand(self, node: Proto, place: int, default: object = None) -> Any:
        """A constant input, or `default` if the node has none there."""
        if place >= len(node.input) or not node.input[place]:
            return default
        if given := self.quantised.get(node.input[place]):
            return (given.words - given.zeros) * given.scales
        require(node.input[place] in self.constants, f"{node.input[place]} must be a constant")
        return self.constants[node.input[place]]

    def scales(self, node: Proto) -> np.ndarray:
        """Those of a `QuantizeLinear` or a `DequantizeLinear`, which must work in floats and not by blocks."""
        given, scales = attributes(node), np.asarray(self.operand(node, 1))
        require(not given.get("block_size"), "it has a scale for each block. Use one for each output channel")
        require(scales.dtype in (np.float16, np.float32), f"its scale is {scales.dtype}, not float32")
        key = "precision" if node.op_type == "QuantizeLinear" else "output_dtype"
        kind = given.get(key) or onnx.TensorProto.FLOAT
        require(kind in FLOATS, f"its {key} is {type_name(kind)}, not float")
        return scales.astype(np.float64)

    def stated(self, node: Proto, unsigned: bool | None = None) -> Quantisation:
        """The steps of a `QuantizeLinear`, or of a `DequantizeLinear` of bytes that are `unsigned` or not."""
        name, scale, zero = node.input[0], self.scales(node), self.operand(node, 2)
        require(scale.size == np.size(zero) == 1, f"{name} has a scale for each channel")
        require(0 < scale.item() < math.inf, f"{name} has the scale {scale.item()}")
        kinds = {
            zero is not None and onnx.helper.np_dtype_to_tensor_dtype(zero.dtype),
            attributes(node).get("output_dtype") if unsigned is None else BYTES[unsigned],
        }
        kind, *others = sorted(filter(None, kinds)) or [onnx.TensorProto.UINT8]
        require(not others, f"{name} and its zero point differ in type")
        require(kind in BYTES, f"{name} is quantised to {type_name(kind)}, not to int8 or uint8")
        unsigned = bool(kind == onnx.TensorProto.UINT8)
        return Quantisation(scale.item(), (0 if zero is None else zero.item()) - 128 * unsigned, unsigned)

    def value_readers(self, name: str) -> list[Proto]:
        return [node for node in self.readers[name] if node.op_type != "Shape"]

    def followed(self, name: str) -> str:
        """The last tensor that `name` becomes through nothing but operators that keep the order of values."""
        while name not in self.outputs and len(readers := self.value_readers(name)) == 1:
            if not _keeps_order(readers[0]) or readers[0].op_type == "Split":
                break
            name = readers[0].output[0]
        return name

    def steps_for(self, name: str) -> Quantisation | None:
        """Those to which the float tensor `name` is next quantised, wherever it goes."""
        found = self._next_steps(name)
        return found.pop() if len(found) == 1 else None

    def _next_steps(self, name: str) -> set[Quantisation | None]:
        found: set[Quantisation | None] = {None} if name in self.outputs else set()
        for node in self.value_readers(name):
            if _keeps_order(node) or node.op_type == "Concat":
                found.update(*map(self._next_steps, filter(None, node.output)))
            else:
                found.add(self.stated(node) if node.op_type == "QuantizeLinear" else None)
        return found

    def only_reader(self, node: Proto) -> Proto | None:
        """The one node that reads its result, if nothing else does."""
        readers = self.value_readers(node.output[0])
        return readers[0] if len(readers) == 1 and node.output[0] not in self.outputs else None

    def is_last(self, node: Proto) -> bool:
        """Whether its result only goes to the model's output, so that no later layer magnifies its rounding."""
        return self.followed(node.output[0]) in self.outputs

    def number(self, node: Proto, place: int, attribute: str, default: float) -> float:
        """A single constant, which is an input in newer operator sets and an attribute in older ones."""
        given = np.asarray(self.operand(node, place, attributes(node).get(attribute, default)), np.float64)
        require(given.size == 1 and not np.isnan(given).any(), f"its {attribute} must be one number")
        return float(given.item())

    def clip_of(self, node: Proto) -> Clip:
        if node.op_type == "Relu":
            return 0, math.inf
        low, high = self.number(node, 1, "min", -math.inf), self.number(node, 2, "max", math.inf)
        # Where the bounds cross, ONNX gives the upper one.
        return min(low, high), high

    def steps_of(self, node: Proto) -> Quantisation:
        """Those in which to give what a node computes. A constant factor after it only changes their scale."""
        if steps := self.steps_for(node.output[0]):
            return steps
        after = self.only_reader(node)
        if after and after.op_type in ("Mul", "Div"):
            place = 1 if after.op_type == "Div" or after.input[0] == node.output[0] else 0
            factor = np.ravel(self.operand(after, place) if self.is_constant(after.input[place]) else [])
            if factor.size == 1 and 0 < factor[0] < math.inf:
                steps = self.steps_of(after)
                return steps._replace(
                    scale=steps.scale * float(factor[0]) ** (1 if after.op_type == "Div" else -1)
                )
        raise Unsupported("its result is not quantised")

    def result(self, node: Proto) -> tuple[Quantisation, Clip]:
        """The steps of what a node computes, and the ReLU that follows it."""
        steps, after = self.steps_of(node), self.only_reader(node)
        if after and after.op_type in CLIPS:
            self.absorbed.add(after.output[0])
            return steps, steps.rounded(self.clip_of(after))
        return steps, layers.UNCLIPPED

    def add(
        self,
        kind: type[Layer],
        inputs: Sequence[StoredTensor],
        shape: Sequence[int],
        steps: Quantisation | None = None,
        *,
        stored: Sequence[int] | None = None,
        **options: Any,
    ) -> StoredTensor:
        """A layer whose result is stored in `shape`. By default its steps and its order are the first input's."""
        x, steps = inputs[0], steps or inputs[0].steps
        output = Activation(f"layer {len(self.layers)}", tuple(shape), steps.scale, steps.zero)
        self.layers.append(kind(inputs=tuple(each.activation for each in inputs), output=output, **options))
        return StoredTensor(output, x.order if stored is None else tuple(stored), steps.unsigned, x.integers)

    def stored_as(self, x: StoredTensor, order: Sequence[int]) -> StoredTensor:
        if x.order == tuple(order):
            return x
        moves = tuple(x.order[axis] for axis in np.argsort(order))
        y = self.add(layers.Transpose, [x], [x.activation.shape[n] for n in moves], stored=order, order=moves)
        return replace(y, values=x.values)

    def reshaped(self, x: StoredTensor, shape: Sequence[int]) -> StoredTensor:
        y = self.add(
            layers.Reshape, [self.stored_as(x, plain(len(x.order)))], shape, stored=plain(len(shape))
        )
        return replace(y, values=x.values)

    def rescaled(self, x: StoredTensor, steps: Quantisation | None) -> StoredTensor:
        if steps is None or steps[:2] == x.steps[:2]:
            return replace(x, unsigned=(steps or x.steps).unsigned)
        return self.mapped(x, steps)

    def mapped(self, x: StoredTensor, steps: Quantisation | None, **options: Any) -> StoredTensor:
        """Each value through a table. `options` are those of `layers.Quantize`."""
        return self.add(layers.Quantize, [x], x.activation.shape, steps, in_floats=True, **options)

    def relabelled(self, x: StoredTensor, steps: Quantisation) -> StoredTensor:
        """The same bytes, standing for other real values."""
        return x if steps == x.steps else self.add(layers.Reshape, [x], x.activation.shape, steps)


def _keeps_order(node: Proto) -> bool:
    nearest = node.op_type in RESIZES and attributes(node).get("mode", b"nearest") == b"nearest"
    return nearest or node.op_type in KEEP_ORDER


def type_name(kind: int) -> str:
    known = kind in onnx.TensorProto.DataType.values()
    return str(onnx.TensorProto.DataType.Name(kind)).lower() if known else f"type {kind}"


def attributes(node: Proto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
