"""One operator of a TensorFlow Lite file, as the function that reads it sees it."""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.formats.networks.layers import (
    UNCLIPPED,
    Activation,
    Clip,
    Layer,
    Pair,
    Unsupported,
    Window,
    require,
)
from tilewright.formats.networks.operators import TFLITE_OPERATORS
from tilewright.formats.networks.tflite_graph import (
    TYPES,
    RealValues,
    Table,
    TfliteGraph,
    WrongType,
    check_fields,
    field_offset,
    numbers,
    tflite,
)

FUSED_CLIPS: dict[int, Clip] = {0: UNCLIPPED, 1: (0, math.inf), 2: (-1, 1), 3: (0, 6)}
_SAME, _VALID = range(2)
_NEW_CODE_FIELD = 3


def _operator_name(code: Table) -> str:
    """A file may hold the code in the old field, the new one or both, so the larger counts."""
    # The package's own `BuiltinCode` passes over a small code in the new field.
    offset = field_offset(code, _NEW_CODE_FIELD)
    new = struct.unpack_from("<i", code._tab.Bytes, code._tab.Pos + offset)[0] if offset else 0
    number, custom = max(new, code.DeprecatedBuiltinCode()), code.CustomCode()
    name: str = tflite.BUILTIN_OPCODE2NAME.get(number, f"operator {number}")
    return f"{name} {custom.decode(errors='replace')}" if custom else name


class TfliteOperator:
    def __init__(self, reader: TfliteGraph, table: Table) -> None:
        self.reader, self.table = reader, table
        place = range(reader.model.OperatorCodesLength()).index(table.OpcodeIndex())
        self.name = _operator_name(reader.model.OperatorCodes(place))
        self.inputs, self.outputs = numbers(table.InputsAsNumpy()), numbers(table.OutputsAsNumpy())
        # An optional input that is left out is -1.
        while self.inputs[-1:] == [-1]:
            self.inputs.pop()

    def layers(self) -> list[Layer]:
        if not (form := TFLITE_OPERATORS.get(self.name)):
            raise Unsupported("this operator is not supported")
        counts = zip((self.inputs, self.outputs), (form.inputs, form.outputs), strict=True)
        fits = all(least <= len(given) <= most for given, (least, most) in counts)
        require(fits, f"it cannot have {len(self.inputs)} inputs and {len(self.outputs)} outputs")
        found = form.read(self)
        return [found] if isinstance(found, Layer) else found or []

    def gives(self, *types: str) -> bool:
        return self.reader.type(self.outputs[0]) in types

    def activation(self, place: int) -> Activation:
        return self.reader.activation(self.inputs[place])

    def output(self, place: int = 0) -> Activation:
        return self.reader.activation(self.outputs[place])

    def fold(self, value: np.ndarray, place: int = 0) -> None:
        """Its output is this constant."""
        self.reader.folded[self.outputs[place]] = np.reshape(value, self.reader.shape(self.outputs[place]))

    def on_reals(self, function: Callable[..., np.ndarray], options: Table = None) -> None:
        """Its float output is a function of floats that are single constants, or all functions of one tensor
        of bytes."""
        reals, known = (
            self.reader.reals,
            [self.reader.reals[n] for n in self.inputs if n in self.reader.reals],
        )
        if len({each.x for each in known}) != 1:
            raise WrongType(f"{self.reader.name(self.outputs[0])} is float32, not int8")
        given = [reals[n].values if n in reals else self.reader.constant(n, "float32") for n in self.inputs]
        if any(each.size > 1 for n, each in zip(self.inputs, given, strict=True) if n not in reals):
            raise WrongType(f"{self.reader.name(self.outputs[0])} is float32, not int8")
        with np.errstate(all="ignore"):
            values = np.clip(function(*map(np.ravel, given)), *self.clip(options)).astype(np.float32)
        reals[self.outputs[0]] = RealValues(known[0].x, values)

    def clip(self, options: Table) -> Clip:
        fused = options.FusedActivationFunction() if options else 0
        require(fused in FUSED_CLIPS, "its fused activation is not supported")
        return FUSED_CLIPS[fused]

    def moves_an_end(self, inputs: list[int], outputs: list[int]) -> bool:
        """Where it turns the model's float input into bytes, or its result into floats, the bytes become that end."""
        for name, ends, outer, inner in (
            ("QUANTIZE", inputs, self.inputs, self.outputs),
            ("DEQUANTIZE", outputs, self.outputs, self.inputs),
        ):
            if (
                self.name == name
                and outer
                and inner
                and outer[0] in ends
                and self.reader.type(outer[0]) == "float32"
            ):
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
        check_fields(options, fields, f"its table {kind}")
        return options

    def ends(self, count: int = 1, options: Table = None) -> dict[str, Any]:
        """The arguments that every layer takes."""
        return {
            "inputs": tuple(map(self.activation, range(count))),
            "output": self.output(),
            "clip": self.clip(options),
        }

    def integers(self, place: int) -> np.ndarray:
        return self.reader.constant(self.inputs[place], "int32", "int64")

    def weighted(
        self, options: Table, rank: int, *, channels_last: bool = False, symmetric: bool = True
    ) -> dict[str, Any]:
        ends, reader = self.ends(1, options), self.reader
        weights, (scales, zeros) = reader.constant(self.inputs[1], "int8"), reader.steps(self.inputs[1])
        require(weights.ndim == rank and weights.size, f"its weights have the shape {weights.shape}")
        if any(zeros):
            require(
                not symmetric and len(scales) == 1 and -128 <= zeros[0] < 128,
                "its weights have a zero point other than 0",
            )
            weights = weights.astype(np.int16) - zeros[0]
        axis = reader.tensor(self.inputs[1]).Quantization().QuantizedDimension()
        require(
            len(scales) == 1 or axis == (rank - 1) * channels_last,
            f"its weights' scales run along axis {axis}, and not along the output channels",
        )
        if channels_last:
            require(len(weights) == 1, f"its weights have the shape {weights.shape}")
            weights = weights.swapaxes(0, -1)
        elif options and (wide := options.QuantizedBiasType()):
            require(wide == tflite.TensorType.INT32, f"its sums are {TYPES.get(wide, wide)}, not int32")
        given = len(self.inputs) > 2
        bias = reader.constant(self.inputs[2], "int32").ravel() if given else np.zeros(len(weights), np.int32)
        return ends | {"weights": weights, "scales": np.array(scales), "bias": bias}

    def matrix(self, place: int) -> tuple[np.ndarray, float]:
        """Weights with one scale, and that scale."""
        weights, (scales, zeros) = (
            self.reader.constant(self.inputs[place], "int8"),
            self.reader.steps(self.inputs[place]),
        )
        require(
            len(scales) == 1 and not any(zeros) and weights.ndim == 2,
            "each matrix must have one scale, and no zero point",
        )
        return weights, scales[0]

    def window(
        self, options: Table, size: Pair, dilation: Pair = (1, 1), shape: Sequence[int] = ()
    ) -> Window:
        """Over its first input, or a map of that `shape`."""
        require(options.Padding() in (_SAME, _VALID), f"its padding, {options.Padding()}, is not known")
        window = Window(size, (options.StrideH(), options.StrideW()), dilation)
        shape = shape or self.activation(0).shape
        return window.keeping(shape) if options.Padding() == _SAME else window
