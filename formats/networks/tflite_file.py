"""Reads TensorFlow Lite's flatbuffers."""

import struct
from pathlib import Path

from tilewright.errors import InputError
from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Carried, Copy, Layer, Network, Problem, Unsupported
from tilewright.formats.networks.operators import TFLITE_OPERATORS
from tilewright.formats.networks.tflite_graph import TfliteGraph, WrongType, numbers, tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.formats.notes import note

_VERSION = 3
_QUANTISE = (
    "Convert it with full integer quantisation: give TFLiteConverter a representative_dataset, and set "
    "optimizations to [tf.lite.Optimize.DEFAULT] and target_spec.supported_ops to "
    "[tf.lite.OpsSet.TFLITE_BUILTINS_INT8]."
)
_INT16 = "Convert it with target_spec.supported_ops set to [tf.lite.OpsSet.TFLITE_BUILTINS_INT8], and not to 16 x 8."


def read_tflite(path: Path, content: bytes) -> Network:
    if content[4:8] != b"TFL3":
        raise layers.broken(path, "TensorFlow Lite")
    try:
        return _network(path, content)
    except (struct.error, ValueError, IndexError, TypeError, AttributeError) as error:
        raise layers.broken(path, "TensorFlow Lite") from error


def _network(path: Path, content: bytes) -> Network:
    model, problems = tflite.Model.GetRootAs(content, 0), list[Problem]()
    if (version := model.Version()) != _VERSION:
        raise InputError(
            f"{path} has schema version {version}, and only {_VERSION} is known. Convert it again."
        )

    def run(graph: TfliteGraph, *ends: list[int]) -> list[Layer]:
        found, spoilt = [], set[int]()
        for number in range(graph.graph.OperatorsLength()):
            operator = TfliteOperator(graph, graph.graph.Operators(number))
            try:
                found += [] if ends and operator.moves_an_end(*ends) else operator.layers()
            except Unsupported as error:
                # What an operator that was refused would have made is no constant and no table, through no fault here.
                if not (
                    operator.name in TFLITE_OPERATORS
                    and str(error).endswith("not sparse")
                    and spoilt & {*operator.inputs}
                ):
                    problems.append(Problem(operator.name, str(number), str(error), _advice(error)))
                spoilt.update(operator.outputs)
        return found

    graph = TfliteGraph(content, model, 0, run)
    ends = numbers(graph.graph.InputsAsNumpy()), numbers(graph.graph.OutputsAsNumpy())
    found, state = run(graph, *ends), []
    if problems:
        raise layers.refusal(path, problems)
    try:
        inputs, outputs = ([graph.activation(index) for index in side] for side in ends)
        for each in graph.variables.values():
            if each.before and each.now and each.initial is not None:
                state.append(Carried(each.before, each.before.like(each.before.shape), each.initial))
                found.append(Copy(inputs=(each.now,), output=state[-1].after))
    except Unsupported as error:
        raise InputError(f"In {path}, {error}. {_advice(error)}") from error
    if (count := model.SubgraphsLength()) > len(graph.called):
        note(f"{path} holds {count} graphs. As in TFLite Micro, only the first is run.")
    return layers.network_of(path, inputs, outputs, found, state)


def _advice(error: Unsupported) -> str:
    reason = str(error)
    if reason.endswith("not supported"):
        return f"{layers.REPLACE} These are supported: {', '.join(sorted(TFLITE_OPERATORS))}."
    if " is int16, " in reason:
        return _INT16
    unquantised = isinstance(error, WrongType) and not any(
        f" is {each}, " in reason for each in ("int32", "int64", "bool")
    )
    return _QUANTISE if unquantised or reason.endswith("uint8") else layers.REPLACE
