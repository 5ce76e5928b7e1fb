"""Reads TensorFlow Lite's flatbuffers."""

import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.extras import optional
from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Clip, Layer, Network, Unsupported, Window, require
from tilewright.formats.notes import note

tflite = optional("tflite", "networks", "Networks")
Table = Any
"""An object of the flatbuffer's generated classes."""

_TYPES = {number: name.lower() for name, number in vars(tflite.TensorType).items() if name.isupper()}
_CLIPS: dict[int, Clip] = {0: layers.UNCLIPPED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_SAME, _VALID = range(2)
_VERSION = 3
_NEW_CODE_FIELD = 3
_TENSOR_FIELDS, _QUANTIZATION_FIELDS = 10, 7
"""How many fields of these tables are understood here. The schema only ever adds fields at the end."""
_QUANTISE = (
    "Convert it with full integer quantisation: give TFLiteConverter a representative_dataset, and set "
    "optimizations to [tf.lite.Optimize.DEFAULT] and target_spec.supported_ops to "
    "[tf.lite.OpsSet.TFLITE_BUILTINS_INT8]."
)


def read_tflite(path: Path, content: bytes) -> Network:
    if content[4:8] != b"TFL3":
        raise layers.broken(path, "TensorFlow Lite")
    try:
        return _TfliteReader(path, content).network()
    except (struct.error, ValueError, IndexError, TypeError, AttributeError) as error:
        raise layers.broken(path, "TensorFlow Lite") from error


def _numbers(vector: np.ndarray | int) -> list[Any]:
    """The generated classes give 0 for a vector that is left out."""
    return vector.tolist() if isinstance(vector, np.ndarray) else []


def _field_offset(table: Table, number: int) -> int:
    """Where a table's field of that number lies within it, or 0 if it is left out."""
    return int(table._tab.Offset(4 + 2 * number))


def _check_fields(table: Table, known: int, owner: str) -> None:
    """Refuses a table that sets a field past the first `known`, since that may change its meaning."""
    content, start = table._tab.Bytes, table._tab.Pos
    (size,) = struct.unpack_from("<H", content, start - struct.unpack_from("<i", content, start)[0])
    for number in range(known, size // 2 - 2):
        require(not _field_offset(table, number), f"{owner} has a field that is not known (number {number})")


def _operator_name(code: Table) -> str:
    """A file may hold the code in the old field, the new one or both, so the larger counts."""
    # The package's own `BuiltinCode` passes over a small code in the new field.
    offset = _field_offset(code, _NEW_CODE_FIELD)
    new = struct.unpack_from("<i", code._tab.Bytes, code._tab.Pos + offset)[0] if offset else 0
    number, custom = max(new, code.DeprecatedBuiltinCode()), code.CustomCode()
    name: str = tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}")
    return f"{name} {custom.decode(errors='replace')}" if custom else name


class _TfliteReader:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content, self.model = path, content, tflite.Model.GetRootAs(content, 0)
        self.graph = self.model.Subgraphs(0)
        self.buffers = [self._buffer(self.model.Buffers(n)) for n in range(self.model.BuffersLength())]
        self.activations: dict[int, Activation] = {}

    def _buffer(self, buffer: Table) -> np.ndarray | None:
        if buffer.Offset() > 1:
            return np.frombuffer(self.content, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    def network(self) -> Network:
        if (version := self.model.Version()) != _VERSION:
            raise InputError(
                f"{self.path} has schema version {version}, and only {_VERSION} is known. Convert it again."
            )
        ends = _numbers(self.graph.InputsAsNumpy()), _numbers(self.graph.OutputsAsNumpy())
        found, problems, needs_quantising = [], [], False
        for number in range(self.graph.OperatorsLength()):
            operator = _Operator(self, self.graph.Operators(number))
            try:
                if not operator.moves_an_end(*ends):
                    found.append(operator.layer())
            except Unsupported as error:
                problems.append(f"{number} {operator.name}: {error}")
                needs_quantising |= isinstance(error, _WrongType) or str(error).endswith("uint8")
        if problems:
            others = f"Replace those layers, or cut the model before them. These are supported: {', '.join(_READERS)}."
            raise layers.refusal(self.path, problems, _QUANTISE if needs_quantising else others)
        try:
            inputs, outputs = ([self.activation(index) for index in side] for side in ends)
        except Unsupported as error:
            raise InputError(f"In {self.path}, {error}. {_QUANTISE}") from error
        if (count := self.model.SubgraphsLength()) > 1:
            note(f"{self.path} holds {count} graphs. As in TFLite Micro, only the first is run.")
        return layers.network_of(self.path, inputs, outputs, found)

    def tensor(self, index: int) -> Table:
        return self.graph.Tensors(range(self.graph.TensorsLength()).index(index))

    def name(self, index: int) -> str:
        return (self.tensor(index).Name() or b"").decode(errors="replace") or f"tensor {index}"

    def type(self, index: int) -> str:
        return _TYPES.get(self.tensor(index).Type(), "of an unknown type")

    def check_type(self, index: int, *allowed: str) -> str:
        _check_fields(self.tensor(index), _TENSOR_FIELDS, self.name(index))
        if self.type(index) not in allowed:
            raise _WrongType(f"{self.name(index)} is {self.type(index)}, not {allowed[0]}")
        return self.type(index)

    def steps(self, index: int) -> tuple[list[float], list[int]]:
        """Its scales and zero points."""
        steps = self.tensor(index).Quantization()
        if steps:
            _check_fields(steps, _QUANTIZATION_FIELDS, f"the quantisation of {self.name(index)}")
            require(not steps.DetailsType(), f"{self.name(index)} has block or custom quantisation")
        if not steps or not steps.ScaleLength():
            raise _WrongType(f"{self.name(index)} has no scale")
        return _numbers(steps.ScaleAsNumpy()), _numbers(steps.ZeroPointAsNumpy()) or [0]

    def constant(self, index: int, *types: str) -> np.ndarray:
        tensor, type = self.tensor(index), self.check_type(index, *types)
        stored = self.buffers[tensor.Buffer()]
        if stored is None or tensor.Sparsity():
            raise Unsupported(f"{self.name(index)} must be a constant, and not sparse")
        return stored.view(np.dtype(type).newbyteorder("<")).reshape(_numbers(tensor.ShapeAsNumpy()))

    def activation(self, index: int) -> Activation:
        if index not in self.activations:
            tensor, type = self.tensor(index), self.check_type(index, "int8", "uint8")
            scales, zeros = self.steps(index)
            require(len(scales) == len(set(zeros)) == 1, f"{self.name(index)} has a scale for each channel")
            constant = None if self.buffers[tensor.Buffer()] is None else self.constant(index, type)
            shape = tuple(_numbers(tensor.ShapeAsNumpy()))
            self.activations[index] = Activation(
                self.name(index), shape, scales[0], zeros[0], type == "int8", constant
            )
        return self.activations[index]


class _WrongType(Unsupported):
    """Quantising the model would mend it."""


class _Operator:
    def __init__(self, reader: _TfliteReader, table: Table) -> None:
        self.reader, self.table = reader, table
        place = range(reader.model.OperatorCodesLength()).index(table.OpcodeIndex())
        self.name = _operator_name(reader.model.OperatorCodes(place))
        self.inputs, self.outputs = _numbers(table.InputsAsNumpy()), _numbers(table.OutputsAsNumpy())
        # An optional input that is left out is -1.
        while self.inputs[-1:] == [-1]:
            self.inputs.pop()

    def layer(self) -> Layer:
        require(self.name in _READERS, "this operator is not supported")
        form, count = _READERS[self.name], len(self.inputs)
        require(
            form.least_inputs <= count <= form.most_inputs and len(self.outputs) == 1,
            f"it cannot have {count} inputs and {len(self.outputs)} outputs",
        )
        return form.read(self)

    def moves_an_end(self, inputs: list[int], outputs: list[int]) -> bool:
        """Where it turns the model's float input into bytes, or its result into floats, the bytes become that end."""
        for name, ends, outer, inner in (
            ("QUANTIZE", inputs, self.inputs, self.outputs),
            ("DEQUANTIZE", outputs, self.outputs, self.inputs),
        ):
            if self.name == name and outer[0] in ends and self.reader.type(outer[0]) == "float32":
                ends[ends.index(outer[0])] = inner[0]
                return True
        return False

    def options(self, kind: str, fields: int, *, needed: bool = True) -> Table:
        """Its table of that `kind`, of which so many `fields` are understood. None if it may be absent, and is."""
        table, stored = self.table.BuiltinOptions(), self.table.BuiltinOptionsType()
        if not table or not stored:
            require(not needed, "it has no options")
            return None
        require(stored == getattr(tflite.BuiltinOptions, kind), f"its options are not {kind}")
        options = getattr(tflite, kind)()
        options.Init(table.Bytes, table.Pos)
        _check_fields(options, fields, f"its table {kind}")
        return options

    def ends(self, count: int = 1, options: Table = None) -> dict[str, Any]:
        """The arguments that every layer takes."""
        fused = options.FusedActivationFunction() if options else 0
        require(fused in _CLIPS, "its fused activation is not supported")
        inputs = tuple(map(self.reader.activation, self.inputs[:count]))
        return {"inputs": inputs, "output": self.reader.activation(self.outputs[0]), "clip": _CLIPS[fused]}

    def integers(self, place: int) -> np.ndarray:
        return self.reader.constant(self.inputs[place], "int32", "int64")

    def weighted(self, options: Table, rank: int, *, channels_last: bool = False) -> dict[str, Any]:
        ends, reader = self.ends(1, options), self.reader
        weights, (scales, zeros) = reader.constant(self.inputs[1], "int8"), reader.steps(self.inputs[1])
        require(weights.ndim == rank and weights.size, f"its weights have the shape {weights.shape}")
        require(not any(zeros), "its weights have a zero point other than 0")
        axis = reader.tensor(self.inputs[1]).Quantization().QuantizedDimension()
        require(
            len(scales) == 1 or axis == (rank - 1) * channels_last,
            f"its weights' scales run along axis {axis}, and not along the output channels",
        )
        if channels_last:
            require(len(weights) == 1, f"its weights have the shape {weights.shape}")
            weights = weights.swapaxes(0, -1)
        elif options and (wide := options.QuantizedBiasType()):
            require(wide == tflite.TensorType.INT32, f"its sums are {_TYPES.get(wide, wide)}, not int32")
        given = len(self.inputs) > 2
        bias = reader.constant(self.inputs[2], "int32").ravel() if given else np.zeros(len(weights), np.int32)
        return ends | {"weights": weights, "scales": np.array(scales), "bias": bias}

    def window(self, options: Table, size: tuple[int, int], dilation: tuple[int, int] = (1, 1)) -> Window:
        require(options.Padding() in (_SAME, _VALID), f"its padding, {options.Padding()}, is not known")
        window = Window(size, (options.StrideH(), options.StrideW()), dilation)
        shape = self.reader.activation(self.inputs[0]).shape
        return window.keeping(shape) if options.Padding() == _SAME else window


def _conv(op: _Operator) -> Layer:
    depthwise = op.name == "DEPTHWISE_CONV_2D"
    options = op.options("DepthwiseConv2DOptions" if depthwise else "Conv2DOptions", 7)
    given = op.weighted(options, 4, channels_last=depthwise)
    dilation = options.DilationHFactor(), options.DilationWFactor()
    layer = layers.Conv(**given, window=op.window(options, given["weights"].shape[1:3], dilation))
    # Newer converters may leave the multiplier out, as it follows from the shapes.
    if depthwise and (multiplier := options.DepthMultiplier()):
        fits = multiplier * layer.groups == len(layer.weights)
        require(fits, f"its depth multiplier, {multiplier}, does not suit its weights")
    return layer


def _dense(op: _Operator) -> Layer:
    options = op.options("FullyConnectedOptions", 5, needed=False)
    require(not options or options.WeightsFormat() == 0, "its weights are shuffled")
    return layers.Dense(**op.weighted(options, 2))


def _pool(op: _Operator) -> Layer:
    options = op.options("Pool2DOptions", 6)
    ends = op.ends(1, options)
    window = op.window(options, (options.FilterHeight(), options.FilterWidth()))
    return layers.Pool(**ends, window=window, largest=op.name == "MAX_POOL_2D")


def _add(op: _Operator) -> Layer:
    return layers.Add(**op.ends(2, op.options("AddOptions", 2, needed=False)))


def _mean(op: _Operator) -> Layer:
    op.options("ReducerOptions", 1, needed=False)
    ends = op.ends()
    rank = len(ends["inputs"][0].shape)
    return layers.Mean(**ends, axes=tuple(n + rank * (n < 0) for n in op.integers(1).ravel().tolist()))


def _pad(op: _Operator) -> Layer:
    ends = op.ends()
    fill = ends["output"].zero
    if op.inputs[2:]:
        fill = op.reader.constant(op.inputs[2], "int8").item()
        same = op.reader.activation(op.inputs[2]).same_steps(ends["output"])
        require(same, "its constant and its output must share one scale")
    return layers.Pad(**ends, widths=tuple(map(tuple, op.integers(1).reshape(-1, 2).tolist())), fill=fill)


def _relu(op: _Operator) -> Layer:
    ends = op.ends()
    if op.name == "RELU6":
        require(ends["output"].same_steps(ends["inputs"][0]), "its input and output must share one scale")
    ends["clip"] = _CLIPS[3 if op.name == "RELU6" else 1]
    return layers.Quantize(**ends)


def _concatenate(op: _Operator) -> Layer:
    options = op.options("ConcatenationOptions", 2)
    require(not options.FusedActivationFunction(), "it cannot have a fused activation")
    ends, axis = op.ends(len(op.inputs)), options.Axis()
    return layers.Concatenate(**ends, axis=axis + len(ends["output"].shape) * (axis < 0))


def _softmax(op: _Operator) -> Layer:
    return layers.Softmax(**op.ends(), beta=op.options("SoftmaxOptions", 1).Beta())


def _leaky_relu(op: _Operator) -> Layer:
    return layers.Quantize(**op.ends(), slope=op.options("LeakyReluOptions", 1).Alpha())


def _transpose(op: _Operator) -> Layer:
    return layers.Transpose(**op.ends(), order=tuple(op.integers(1).tolist()))


class _Form(NamedTuple):
    read: Callable[[_Operator], Layer]
    least_inputs: int = 1
    most_inputs: float = 1


_READERS: dict[str, _Form] = {
    **dict.fromkeys(["CONV_2D", "DEPTHWISE_CONV_2D"], _Form(_conv, 2, 3)),
    "FULLY_CONNECTED": _Form(_dense, 2, 3),
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D"], _Form(_pool)),
    "ADD": _Form(_add, 2, 2),
    "MEAN": _Form(_mean, 2, 2),
    "SOFTMAX": _Form(_softmax),
    **dict.fromkeys(["PAD", "PADV2"], _Form(_pad, 2, 3)),
    "QUANTIZE": _Form(lambda op: layers.Quantize(**op.ends())),
    **dict.fromkeys(["RELU", "RELU6"], _Form(_relu)),
    "LEAKY_RELU": _Form(_leaky_relu),
    **dict.fromkeys(
        ["RESHAPE", "SQUEEZE", "EXPAND_DIMS"], _Form(lambda op: layers.Reshape(**op.ends()), 1, 2)
    ),
    "TRANSPOSE": _Form(_transpose, 2, 2),
    "CONCATENATION": _Form(_concatenate, 1, math.inf),
}
