"""Functions of one value. The engine looks each up in a table of 256 entries."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.formats.networks.layers import (
    Activation,
    Layer,
    Quantize,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    BYTES,
    CLIPS,
    FLOATS,
    FUNCTIONS,
    ON_EACH_VALUE,
    OnnxGraph,
    Proto,
    Quantisation,
    StoredTensor,
    attributes,
)
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_graph import RealValues
from tilewright.formats.networks.tflite_operator import FUSED_CLIPS, TfliteOperator
from tilewright.hls.networks import fixed_point, scaling
from tilewright.hls.networks.lowering import (
    fuse,
    lower,
    tabulate,
)
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    rescaled,
)
from tilewright.hls.networks.work import Work


@dataclass(frozen=True, eq=False, kw_only=True)
class Tabled(Layer):
    table: Sequence[int]
    """For each byte from -128 up, the result; both as the int8 that has their bits."""
    name: str = "table"
    takes_unsigned = True

    def shape(self) -> None:
        require(self.x.size == self.output.size, f"{self.x.shape} cannot become {self.output.shape}")

    @property
    def kind(self) -> str:
        return self.name


def table_of(x: Activation, y: Activation, results: Array) -> list[int]:
    """For the `results`, less their zero point, of `x.every_byte`."""
    low = -128 * y.signed
    return list(np.clip(results + y.zero, low, low + 255).astype(np.int64).astype(np.int8).tolist())


_ON_BYTES = {
    "LOGISTIC": fixed_point.logistic,
    "TANH": fixed_point.tanh,
    "HARD_SWISH": fixed_point.hard_swish,
    "RSQRT": fixed_point.rsqrt,
    "ELU": fixed_point.elu,
    "ABS": fixed_point.absolute,
}
_ON_REALS: dict[str, Callable[[Array], Array]] = {
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "RSQRT": lambda x: 1 / np.sqrt(x).astype(np.float32),
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "NEG": np.negative,
    "ROUND": np.rint,
    **{
        name.upper(): getattr(np, name)
        for name in ("tanh", "abs", "exp", "log", "sqrt", "square", "sin", "cos", "floor", "ceil")
    },
}


@reads_tflite(*_ON_REALS)
def _tflite_function(op: TfliteOperator) -> Layer | None:
    """TFLite has most of them only for floats, between a `DEQUANTIZE` and a `QUANTIZE`."""
    if op.gives("float32"):
        op.on_reals(lambda x: _ON_REALS[op.name](x.astype(np.float64)))
        return None
    require(op.name in _ON_BYTES, "TFLite Micro runs it only on floats, between a DEQUANTIZE and a QUANTIZE")
    x, y = op.activation(0), op.output()
    require(x.signed and y.signed, f"{x.name} is uint8")
    results = np.array([_ON_BYTES[op.name](step, x, y) for step in (x.every_byte - x.zero).tolist()])
    return Tabled(
        inputs=(x,), output=y, table=table_of(x, y, results), name=op.name.lower().replace("_", " ")
    )


@reads_tflite("DEQUANTIZE")
def _tflite_dequantize(op: TfliteOperator) -> None:
    x = op.activation(0)
    require(op.gives("float32"), "it must give float32")
    if x.constant is None:
        op.reader.reals[op.outputs[0]] = RealValues(x, ((x.every_byte - x.zero) * x.scale).astype(np.float32))
    else:
        op.fold(((x.constant.astype(np.int64) - x.zero) * x.scale).astype(np.float32))


@reads_tflite("QUANTIZE")
def _tflite_quantize(op: TfliteOperator) -> Layer:
    if not (known := op.reader.reals.get(op.inputs[0])):
        return Quantize(**op.ends())
    y = op.output()
    with np.errstate(over="ignore"):
        steps = np.clip(np.nan_to_num(known.values / np.float32(y.scale), nan=-512), -512, 512).astype(
            np.float64
        )
    return Tabled(
        inputs=(known.x,), output=y, table=table_of(known.x, y, np.trunc(steps + np.copysign(0.5, steps)))
    )


@reads_tflite("RELU", "RELU6")
def _tflite_relu(op: TfliteOperator) -> Layer:
    ends = op.ends()
    if op.name == "RELU6":
        require(ends["output"].same_steps(ends["inputs"][0]), "its input and output must share one scale")
    ends["clip"] = FUSED_CLIPS[3 if op.name == "RELU6" else 1]
    return Quantize(**ends)


@reads_tflite("LEAKY_RELU")
def _tflite_leaky_relu(op: TfliteOperator) -> Layer:
    return Quantize(**op.ends(), slope=op.options("LeakyReluOptions", 1).Alpha())


def _rounded(graph: OnnxGraph, x: StoredTensor, steps: Quantisation) -> StoredTensor:
    with np.errstate(over="ignore"):
        results = np.nan_to_num(np.rint(x.reals / np.float32(steps.scale)), nan=-512)
    table = np.clip(results.astype(np.float64) + steps.zero, -128, 127).astype(int).tolist()
    return graph.add(Tabled, [x], x.activation.shape, steps, table=table)


def in_steps(graph: OnnxGraph, x: StoredTensor, steps: Quantisation) -> StoredTensor:
    if x.total:
        return x.total.rounded(steps)
    return graph.rescaled(x, steps) if x.values is None else _rounded(graph, x, steps)


def of_one_value(graph: OnnxGraph, node: Proto, x: StoredTensor) -> bool:
    """Whether each of the node's inputs is one number, or a function of the bytes of `x`."""
    return all(
        (each.activation, each.order, each.total) == (x.activation, x.order, None)
        if (each := graph.tensors.get(name))
        else np.size(value := graph.operand(node, place, 0)) == 1 and np.ndim(value) <= len(x.shape)
        for place, name in enumerate(node.input)
    )


@reads_onnx(*FUNCTIONS, attributes=("alpha", "beta", "gamma", "approximate"))
def onnx_function(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    """Works the node out for each byte. A chain of such nodes becomes one table where it is quantised."""
    require(of_one_value(graph, node, x), "its other input must be one number")
    given = {
        name: graph.tensors[name].reals
        if name in graph.tensors
        else np.asarray(graph.operand(node, n), np.float32).reshape(())
        for n, name in enumerate(node.input)
        if name
    }
    y = replace(x, values=graph.evaluated(node, given)[0].astype(np.float32))
    if steps := graph.steps_for(node.output[0]):
        return _rounded(graph, y, steps)
    if not graph.is_last(node):
        return y
    # The file gives floats, so the output's steps are those that span every result.
    require(np.isfinite(y.reals).all(), "its result is not quantised, and has no bounds")
    low, high = float(y.reals.min(initial=0)), float(y.reals.max(initial=0))
    scale = float(np.float32((high - low) / 255)) or 1
    return _rounded(graph, y, Quantisation(scale, round(-low / scale) - 128, x.unsigned))


def _in_a_chain(graph: OnnxGraph, node: Proto, x: StoredTensor) -> bool:
    """Whether it takes or gives floats that only a table can hold."""
    readers = {each.op_type for each in graph.value_readers(node.output[0])}
    feeds = readers and readers <= {*ON_EACH_VALUE} and not graph.steps_for(node.output[0])
    return x.values is not None or bool(feeds and not x.integers and node.op_type != "Relu")


@reads_onnx("Cast", attributes=("to", "saturate"))
def _onnx_cast(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    own = BYTES[x.unsigned] if x.integers else FLOATS[0]
    require(attributes(node)["to"] == own, "it can only cast a constant, or a tensor to its own type")
    return x


@reads_onnx("QuantizeLinear", attributes=("axis", "block_size", "output_dtype", "precision", "saturate"))
def _onnx_quantize(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    return replace(in_steps(graph, x, graph.stated(node)), integers=True)


@reads_onnx("DequantizeLinear", attributes=("axis", "block_size", "output_dtype"))
def _onnx_dequantize(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    require(x.integers, "it takes integers, and its input is floats")
    return replace(graph.relabelled(x, graph.stated(node, x.unsigned)), integers=False)


@reads_onnx(*CLIPS, attributes=("min", "max"))
def _onnx_clip(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    if _in_a_chain(graph, node, x):
        return onnx_function(graph, node, x)
    steps = None if x.integers else graph.steps_for(node.output[0])
    low, high = map(x.real, graph.clip_of(node))
    if steps is None:
        # The result stays in the input's steps, which must hold each bound that the input can pass.
        lowest, highest = ((byte - x.steps.zero) * x.steps.scale for byte in (-128, 127))
        exact = all(x.steps.holds(min(max(bound, lowest), highest)) for bound in (low, high))
        inside = low <= highest and lowest <= high
        require(x.integers or (inside and (exact or graph.is_last(node))), "its result is not quantised")
    return graph.mapped(x, steps, clip=(steps or x.steps).rounded((low, high)))


@reads_onnx("LeakyRelu", attributes=("alpha",))
def _onnx_leaky_relu(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    if _in_a_chain(graph, node, x) or attributes(node).get("alpha", 0) < 0:
        return onnx_function(graph, node, x)
    steps, slope = graph.steps_for(node.output[0]), attributes(node).get("alpha", 0.01)
    require(steps or (slope <= 1 and graph.is_last(node)), "its result is not quantised")
    return graph.mapped(x, steps, slope=slope)


@meaning.register
def _(layer: Quantize, x: Array) -> Array:
    x, y = x - layer.x.zero, layer.output
    slopes = np.where(x < 0, layer.slope, 1.0)
    if not layer.in_floats:
        return rescaled(x, layer.x.scale * slopes / y.scale) + y.zero
    with np.errstate(over="ignore"):
        real = x.astype(np.float32) * np.float32(layer.x.scale) * slopes.astype(np.float32)
        return np.asarray(np.rint(real / np.float32(y.scale)) + y.zero)


@meaning.register
def _(layer: Tabled, x: Array) -> Array:
    return np.array(layer.table, np.int8)[(x + 128) % 256].view(layer.output.dtype)


@tabulate.register
def _(layer: Quantize | Tabled, x: Array) -> Array:
    return np.array(layer.table if isinstance(layer, Tabled) else scaling.quantize_table(layer))[x + 128]


@fuse.register
def _(layer: Quantize | Tabled, work: Work, read: Activation) -> Work | None:
    table = tabulate(layer, np.array(work.table or range(-128, 128)))
    return None if table is None else replace(work, table=table.tolist())


@lower.register
def _(layer: Quantize | Tabled) -> Iterator[Work]:
    return filter(None, (fuse(layer, work, layer.x) for work in lower.dispatch(Layer)(layer)))
