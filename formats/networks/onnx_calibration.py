"""Has onnxruntime quantise a float ONNX model, from a file of typical inputs."""

import io
import logging
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.extras import optional
from tilewright.formats.files import MOST_DATA_BYTES, check_size, reading
from tilewright.formats.networks.layers import Network, Unsupported
from tilewright.formats.networks.onnx_constants import fold
from tilewright.formats.networks.onnx_file import is_float, load, read_onnx
from tilewright.formats.networks.onnx_graph import OnnxGraph, Proto, onnx, type_name
from tilewright.formats.networks.onnx_rewrites import NORMAL, with_layer_norms

MOST_COMPARED = 8
_PER_CHANNEL_OPSET = 13
_ALSO_QUANTISED = ("Sub", "Max", "Min", "ReduceMean", "ReduceSum", "PRelu")
"""onnxruntime leaves these in floats unless it is asked."""


class Calibrated(NamedTuple):
    network: Network
    examples: int
    """How many the file has."""
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    """The first `MOST_COMPARED` of each input, and what the float model makes of them."""


def calibrated(path: Path, calibration: Path) -> Calibrated:
    check_size([path, calibration], MOST_DATA_BYTES, "Use a smaller model, or fewer inputs.")
    with reading(path):
        model = load(path, path.read_bytes())
    if not is_float(model):
        raise InputError(f"{path} is quantised already. Leave --calibration out.")
    runtime = optional("onnxruntime", "networks", "Float models")
    examples = _examples(calibration, _input_shapes(path, model))
    feeds = [dict(zip(examples, each, strict=True)) for each in zip(*examples.values(), strict=True)]
    try:
        with _quiet():
            options = runtime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
            results = [session.run(None, feed) for feed in feeds[:MOST_COMPARED]]
            content = quantised(model, feeds)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        if "opset" in reason.lower() or "IR version" in reason:
            raise InputError(
                f"This onnxruntime cannot run {path}, which has operator set {OnnxGraph(model).opset} and IR version "
                f"{model.ir_version}. Export it with operator set 17 and IR version 9, or upgrade onnxruntime."
            ) from error
        raise InputError(f"onnxruntime cannot quantise {path}. Export it again. It says: {reason}") from error
    inputs = [each[:MOST_COMPARED] for each in examples.values()]
    return Calibrated(
        read_onnx(path, content), len(feeds), inputs, [*map(np.stack, zip(*results, strict=True))]
    )


def _input_shapes(path: Path, model: Proto) -> dict[str, tuple[int, ...]]:
    """A free batch size is 1."""
    shapes, constants = {}, {each.name for each in model.graph.initializer}
    for port in (each for each in model.graph.input if each.name not in constants):
        sizes, kind = (
            [size.dim_value for size in port.type.tensor_type.shape.dim],
            port.type.tensor_type.elem_type,
        )
        if kind != onnx.TensorProto.FLOAT:
            raise InputError(f"In {path}, {port.name} is {type_name(kind)}. Export it with float32 inputs.")
        if not (sizes and all(sizes[1:])):
            raise InputError(
                f"In {path}, {port.name} has a size that is not fixed. Export it with fixed sizes."
            )
        shapes[port.name] = (sizes[0] or 1, *sizes[1:])
    return shapes


def _examples(file: Path, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, np.ndarray]:
    """For each input, by its name in the model, an array with one more axis in front."""
    with reading(file):
        content = io.BytesIO(file.read_bytes())
    try:
        found = np.load(content)
        arrays = {"x": found} if isinstance(found, np.ndarray) else dict(found)
    except (ValueError, EOFError, OSError, BadZipFile) as error:
        raise InputError(
            f"{file} is not a whole .npy or .npz file of numbers. Save it with NumPy."
        ) from error
    examples, names = {}, [f"x{n if len(shapes) > 1 else ''}" for n in range(len(shapes))]
    for name, (own, shape) in zip(names, shapes.items(), strict=True):
        key = (
            next(iter(arrays))
            if len(arrays) == len(shapes) == 1
            else own
            if shapes.keys() <= arrays.keys()
            else name
        )
        if key not in arrays:
            raise InputError(f"{file} has no array {name}. Give a .npz file with {', '.join(names)}.")
        array, bare = arrays[key], shape[shape[0] == 1 :]
        if not array.size or not {array.shape, array.shape[1:]} & {shape, bare}:
            raise InputError(
                f"In {file}, {name} has shape {array.shape}. Give inputs of shape {bare}, along one more axis in front."
            )
        if array.dtype.kind != "f" or not np.isfinite(array).all():
            raise InputError(
                f"In {file}, {name} must be finite floats. Give real values, scaled as in training."
            )
        examples[own] = array.astype(np.float32).reshape(-1, *shape)
    if len({*map(len, examples.values())}) > 1:
        raise InputError(f"The arrays of {file} differ in length. Give as many of each input.")
    return examples


@contextmanager
def _quiet() -> Iterator[None]:
    """onnxruntime's advice is for those who call it themselves."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def _inside_layer_norms(model: Proto) -> list[str]:
    """The names of the nodes that become one layer if they stay in floats."""
    graph, nodes = OnnxGraph(model), list(model.graph.node)
    for node in nodes:
        with suppress(Unsupported):
            fold(graph, node)
    graph.connect(nodes)
    pairs = zip(nodes, with_layer_norms(graph, nodes), strict=True)
    return [old.name for old, new in pairs if not new or new.op_type == NORMAL]


def quantised(model: Proto, feeds: list[dict[str, np.ndarray]]) -> bytes:
    """The file of the model in QDQ form."""
    from onnxruntime import quantization
    from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

    class Feeds(quantization.CalibrationDataReader):  # type: ignore[misc, unused-ignore]
        left = iter(feeds)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.left, None)

    if OnnxGraph(model).opset < _PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    for number, node in enumerate(model.graph.node):
        node.name = node.name or f"{node.op_type}_{number}"
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, source := Path(folder, "float.onnx"))
        quantization.quantize_static(
            source,
            target := Path(folder, "int8.onnx"),
            Feeds(),
            per_channel=True,
            op_types_to_quantize=sorted({*QLinearOpsRegistry, *QDQRegistry, *_ALSO_QUANTISED}),
            nodes_to_exclude=_inside_layer_norms(model),
            extra_options={"ForceQuantizeNoInputCheck": True},
        )
        return target.read_bytes()
