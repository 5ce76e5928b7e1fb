"""Layers that pick or reorder the bytes of one input. On integer constants, such as shapes, the same operators
are worked out while reading."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tilewright.formats.networks.layers import (
    Activation,
    Layer,
    Reshape,
    Transpose,
    Unsupported,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    Proto,
    StoredTensor,
    attributes,
    plain,
)
from tilewright.formats.networks.onnx_operands import onnx_axes, with_rank
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks.lowering import (
    copying,
    expand,
    lower,
    strides,
    tabulate,
)
from tilewright.hls.networks.operators.joins import Pad
from tilewright.hls.networks.reference import (
    Array,
    meaning,
)
from tilewright.hls.networks.work import Location, PixelLoop, Taps, Work, merged

_FEW_PLANES = 8
"""Up to so many are interleaved by dot products."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Viewed(Layer):
    """What `view` makes of its input: a NumPy view, with the values in the output's order."""

    view: Callable[[Array], Array]
    name: str = "slice"
    takes_unsigned = True

    def shape(self) -> None:
        try:
            size = self.view(np.empty(self.x.shape, np.int8)).size
        except (ValueError, IndexError) as error:
            raise Unsupported(f"it does not suit the shape {self.x.shape}") from error
        require(size == self.output.size, f"it gives {size} values, and not the shape {self.output.shape}")
        require(self.x.signed == self.output.signed, "its input and output must have one type")

    @property
    def kind(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False, kw_only=True)
class Take(Layer):
    """The input at constant `places` along an axis."""

    axis: int
    places: Array
    name: str = "gather"

    def shape(self) -> None:
        require(0 <= self.axis < len(self.x.shape), f"there is no axis {self.axis}")
        length = self.x.shape[self.axis]
        require(
            ((self.places >= 0) & (self.places < length)).all(), f"an index is not from 0 to {length - 1}"
        )
        require(
            self.x.size // length * self.places.size == self.output.size,
            f"it cannot give {self.output.shape}",
        )

    @property
    def kind(self) -> str:
        return self.name


def takes(x: Activation, y: Activation, places: dict[int, Array], name: str) -> list[Layer]:
    """Along each of several axes in turn."""
    layers = list[Layer]()
    for number, (axis, own) in enumerate(places.items(), 1):
        result = (
            y
            if number == len(places)
            else x.like([len(own) if n == axis else size for n, size in enumerate(x.shape)])
        )
        layers.append(Take(inputs=(x,), output=result, axis=axis, places=own, name=name))
        x = result
    return layers


def _viewed(
    op: TfliteOperator, view: Callable[[Array], Array], place: int = 0, number: int = 0
) -> list[Layer]:
    """Output `number` as a view of the input at `place`."""
    if op.gives("int32", "int64"):
        op.fold(view(op.integers(place)), number)
        return []
    name = op.name.lower().removesuffix("_nd").removesuffix("_v").replace("_", " ")
    return [Viewed(inputs=(op.activation(place),), output=op.output(number), view=view, name=name)]


@reads_tflite("SHAPE")
def _tflite_shape(op: TfliteOperator) -> None:
    op.fold(np.array(op.reader.shape(op.inputs[0])))


@reads_tflite("CAST")
def _tflite_cast(op: TfliteOperator) -> None:
    op.fold(op.integers(0).astype(op.reader.check_type(op.outputs[0], "int32", "int64")))


@reads_tflite("RESHAPE", "SQUEEZE", "EXPAND_DIMS", inputs=(1, 2))
def _tflite_reshape(op: TfliteOperator) -> Layer | None:
    if op.gives("int32", "int64") and op.inputs[0] in op.reader.activations:
        op.reader.indices(op.outputs[0])
    elif op.gives("int32", "int64"):
        op.fold(op.integers(0))
        return None
    return Reshape(**op.ends())


@reads_tflite("TRANSPOSE", inputs=(2, 2))
def _tflite_transpose(op: TfliteOperator) -> Layer:
    return Transpose(**op.ends(), order=tuple(op.integers(1).tolist()))


@reads_tflite("SLICE", inputs=(3, 3))
def _tflite_slice(op: TfliteOperator) -> list[Layer]:
    spans = zip(op.integers(1).tolist(), op.integers(2).tolist(), strict=True)
    key = tuple(slice(start, None if size == -1 else start + size) for start, size in spans)
    return _viewed(op, lambda x: x[key])


@reads_tflite("STRIDED_SLICE", inputs=(4, 4))
def _tflite_strided_slice(op: TfliteOperator) -> list[Layer]:
    options, key = op.options("StridedSliceOptions", 6), list[slice]()
    require(
        not options.EllipsisMask() | options.NewAxisMask(), "TFLite Micro has no ellipsis and no new axis"
    )
    starts, ends, steps = (op.integers(place).tolist() for place in (1, 2, 3))
    for axis, (start, end, step, size) in enumerate(
        zip(starts, ends, steps, op.reader.shape(op.inputs[0]), strict=False)
    ):
        begins, finishes, shrinks = (
            mask >> axis & 1 for mask in (options.BeginMask(), options.EndMask(), options.ShrinkAxisMask())
        )
        require(step, "a stride is 0")
        first = slice(None if begins else start, None, step).indices(size)[0]
        end = end + first if options.Offset() else end
        key.append(
            slice(first, first + 1)
            if shrinks
            else slice(None if begins else start, None if finishes else end, step)
        )
    return _viewed(op, lambda x: x[tuple(key)])


@reads_tflite("SPLIT", "SPLIT_V", "UNPACK", inputs=(1, 3), outputs=(1, math.inf))
def _tflite_split(op: TfliteOperator) -> list[Layer]:
    place = int(op.name == "SPLIT")
    axis = (
        op.options("UnpackOptions", 2).Axis()
        if op.name == "UNPACK"
        else op.integers(0 if place else 2).item()
    )
    length, count = op.reader.shape(op.inputs[place])[axis], len(op.outputs)
    sizes = op.integers(1).ravel() if op.name == "SPLIT_V" else np.full(count, length // count)
    ends = np.where(sizes < 0, length - sizes[sizes >= 0].sum(), sizes).cumsum().tolist()
    require(
        len(ends) == count and ends[-1] == length, f"it cannot cut {length} values into those {count} parts"
    )

    def part(number: int) -> Callable[[Array], Array]:
        return lambda x: np.split(x, ends, axis)[number]

    return [layer for number in range(count) for layer in _viewed(op, part(number), place, number)]


@reads_tflite("GATHER", inputs=(2, 2))
def _tflite_gather(op: TfliteOperator) -> Layer | None:
    options, places = op.options("GatherOptions", 2), op.integers(1)
    require(not options.BatchDims(), "it cannot have batch_dims")
    axis = options.Axis() + len(op.reader.shape(op.inputs[0])) * (options.Axis() < 0)
    if op.gives("int32", "int64"):
        op.fold(np.take(op.integers(0), places, axis))
        return None
    return Take(**op.ends(), axis=axis, places=places.ravel())


@reads_tflite("BROADCAST_TO", "REVERSE_V2", inputs=(2, 2))
def _tflite_broadcast(op: TfliteOperator) -> list[Layer]:
    given = op.integers(1).ravel().tolist()
    return _viewed(
        op, lambda x: np.broadcast_to(x, given) if op.name == "BROADCAST_TO" else np.flip(x, given)
    )


@reads_tflite("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")
def _tflite_depth(op: TfliteOperator) -> list[Layer]:
    deepens = op.name == "SPACE_TO_DEPTH"
    block = op.options("SpaceToDepthOptions" if deepens else "DepthToSpaceOptions", 1).BlockSize()
    require(block > 0 and len(op.activation(0).shape) == 4, "it takes a 2-D map, and a block size above 0")
    count, height, width, _ = op.activation(0).shape
    shape = (
        (count, height // block, block, width // block, block, -1)
        if deepens
        else (count, height, width, block, block, -1)
    )
    return _viewed(op, lambda x: x.reshape(shape).swapaxes(2, 3))


@reads_tflite("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", inputs=(3, 3))
def _tflite_batch(op: TfliteOperator) -> list[Layer]:
    x, y, blocks, edges = (
        op.activation(0),
        op.output(),
        op.integers(1).tolist(),
        op.integers(2).reshape(-1, 2).tolist(),
    )
    rank = len(blocks)
    require(
        rank == len(edges) == len(x.shape) - 2 and min(blocks) > 0,
        "it needs a block for each axis of its map",
    )
    widths = ((0, 0), *map(tuple, edges), (0, 0))
    # From (blocks, batch, places, channels) to (batch, each axis's places and its block, channels).
    order = (rank, *(axis for n in range(rank) for axis in (rank + 1 + n, n)), 2 * rank + 1)
    if op.name == "BATCH_TO_SPACE_ND":
        whole = x.like([size + sum(pair) for size, pair in zip(y.shape, widths, strict=True)])
        key = tuple(slice(before, before + size) for size, (before, _) in zip(y.shape, widths, strict=True))
        return [
            Viewed(
                inputs=(x,),
                output=whole,
                view=lambda a: a.reshape(*blocks, -1, *x.shape[1:]).transpose(order),
                name="batch to space",
            ),
            Viewed(inputs=(whole,), output=y, view=lambda a: a[key]),
        ]
    # TFLite Micro pads with a byte that it never sets. LiteRT pads with the zero point.
    whole = x.like([size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)])
    shape = (x.shape[0], *(n for pair in zip(y.shape[1:], blocks, strict=False) for n in pair), -1)
    return [
        Pad(inputs=(x,), output=whole, widths=widths, fill=y.zero),
        Viewed(
            inputs=(whole,),
            output=y,
            view=lambda a: a.reshape(shape).transpose(np.argsort(order)),
            name="space to batch",
        ),
    ]


@reads_tflite("MIRROR_PAD", inputs=(2, 2))
def _tflite_mirror_pad(op: TfliteOperator) -> list[Layer]:
    x, repeats_edge = op.activation(0), op.options("MirrorPadOptions", 1).Mode()
    pairs = zip(x.shape, op.integers(1).reshape(-1, 2).tolist(), strict=True)
    places = {
        axis: np.pad(np.arange(size), pair, "symmetric" if repeats_edge else "reflect")
        for axis, (size, pair) in enumerate(pairs)
        if any(pair) or not axis
    }
    return takes(x, op.output(), places, "mirror pad")


@reads_onnx("Reshape", "Flatten", "Squeeze", "Unsqueeze", attributes=("allowzero", "axis", "axes"))
def _onnx_reshape(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    like, given = np.broadcast_to(np.int8(0), x.shape), attributes(node)
    if node.op_type == "Flatten":
        like = like.reshape(math.prod(x.shape[: given.get("axis", 1)]), -1)
    elif node.op_type == "Reshape":
        sizes = graph.operand(node, 1).tolist()
        like = like.reshape(
            sizes if given.get("allowzero") else [size or x.shape[axis] for axis, size in enumerate(sizes)]
        )
    else:
        axes = tuple(np.ravel(graph.operand(node, 1, given.get("axes", ()))).tolist())
        like = like.squeeze(axes or None) if node.op_type == "Squeeze" else np.expand_dims(like, axes)
    return graph.reshaped(x, like.shape)


@reads_onnx("Transpose", attributes=("perm",))
def _onnx_transpose(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    rank = len(x.order)
    order = normalize_axis_tuple(attributes(node).get("perm", plain(rank)[::-1]), rank)
    require(len(order) == rank, f"{order} is no order of {rank} axes")
    return replace(x, order=tuple(x.order[axis] for axis in order))


def _onnx_view(
    graph: OnnxGraph, x: StoredTensor, view: Callable[[Array], Array], name: str = "slice"
) -> StoredTensor:
    """`view` takes the file's order of axes, and keeps their number. The result is stored as `x` is."""

    def stored(array: Array) -> Array:
        return view(array.transpose(x.order)).transpose(np.argsort(x.order))

    shape = stored(np.broadcast_to(np.int8(0), x.activation.shape)).shape
    return graph.add(Viewed, [x], shape, view=stored, name=name)


@reads_onnx("Slice", attributes=("starts", "ends", "axes"))
def _onnx_slice(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, key = attributes(node), [slice(None)] * len(x.shape)
    starts, ends = graph.operand(node, 1, given.get("starts")), graph.operand(node, 2, given.get("ends"))
    axes, steps = (
        onnx_axes(graph, node, len(key), 3) or range(len(starts)),
        graph.operand(node, 4, [1] * len(starts)),
    )
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        key[axis] = slice(max(int(start), -x.shape[axis]), int(end), int(step))
    return _onnx_view(graph, x, lambda array: array[tuple(key)])


@reads_onnx("Split", attributes=("axis", "split", "num_outputs"))
def _onnx_split(graph: OnnxGraph, node: Proto, x: StoredTensor) -> list[StoredTensor]:
    given, count = attributes(node), len(node.output)
    length = x.shape[axis := given.get("axis", 0)]
    even = np.diff(np.minimum(np.arange(count + 1) * math.ceil(length / count), length))
    ends = np.cumsum(graph.operand(node, 1, given.get("split", even))).tolist()
    require(
        len(ends) == count and ends[-1] == length, f"it cannot cut {length} values into those {count} parts"
    )

    def part(number: int) -> StoredTensor:
        return _onnx_view(graph, x, lambda array: np.split(array, ends, axis)[number], "split")

    return [*map(part, range(count))]


@reads_onnx("Gather", attributes=("axis",))
def _onnx_gather(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    axis, places = plain(len(x.shape))[attributes(node).get("axis", 0)], graph.operand(node, 1)
    shape, own = list(x.activation.shape), np.ravel(places + x.shape[axis] * (places < 0))
    shape[x.order[axis]] = own.size
    y = graph.add(Take, [x], shape, axis=x.order[axis], places=own)
    return (
        y if places.ndim == 1 else graph.reshaped(y, (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]))
    )


@reads_onnx("Expand")
def _onnx_expand(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    shape = np.broadcast_shapes(x.shape, tuple(graph.operand(node, 1).tolist()))
    x = with_rank(graph, x, len(shape))
    return _onnx_view(graph, x, lambda array: np.broadcast_to(array, shape), "expand")


@reads_onnx("DepthToSpace", "SpaceToDepth", attributes=("blocksize", "mode"))
def _onnx_depth(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    block, mode = attributes(node)["blocksize"], attributes(node).get("mode", b"DCR")
    require(block > 0 and len(x.shape) == 4, "it takes a 2-D map, and a block size above 0")
    require(mode in (b"DCR", b"CRD"), "its mode must be DCR or CRD")
    x, (count, depth, height, width) = graph.stored_as(x, (0, 3, 1, 2)), x.shape
    if node.op_type == "SpaceToDepth":
        name, shape = "space to depth", (count, height // block, width // block, depth * block**2)
        cut, order = (count, shape[1], block, shape[2], block, depth), (0, 1, 3, 2, 4, 5)
        order = order if mode == b"DCR" else (0, 1, 3, 5, 2, 4)
    else:
        name, shape = "depth to space", (count, height * block, width * block, depth // block**2)
        cut, order = (count, height, width, block, block, shape[3]), (0, 1, 3, 2, 4, 5)
        if mode == b"CRD":
            cut, order = (count, height, width, shape[3], block, block), (0, 1, 4, 2, 5, 3)
    return graph.add(Viewed, [x], shape, view=lambda array: array.reshape(cut).transpose(order), name=name)


@reads_onnx("Identity", "Dropout", attributes=("ratio", "seed"))
def _onnx_dropout(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    require(not graph.operand(node, 2), "it is in training mode. Export the model for inference")
    return x


@meaning.register
def _(layer: Transpose, x: Array) -> Array:
    return x.transpose(layer.order)


@meaning.register
def _(layer: Viewed, x: Array) -> Array:
    return layer.view(x)


@meaning.register
def _(layer: Take, x: Array) -> Array:
    return np.take(x, layer.places, layer.axis)


@tabulate.register
def _(layer: Reshape, x: Array) -> Array:
    return x


def _walk(layer: Viewed | Transpose) -> tuple[int, tuple[PixelLoop, ...]]:
    """Where its first value lies in its input, and the loops over its values."""
    x = np.empty(layer.x.shape, np.int8)
    seen = layer.view(x) if isinstance(layer, Viewed) else x.transpose(layer.order)
    assert np.may_share_memory(x, seen)
    steps = zip(seen.shape, seen.strides, strides(seen.shape), strict=True)
    return seen.ctypes.data - x.ctypes.data, merged(
        [PixelLoop(size, step, target=to) for size, step, to in steps]
    )


@expand.register
def _(layer: Viewed | Transpose | Take | Pad) -> list[Layer]:
    """One that moves nothing is a reshape."""
    if isinstance(layer, Viewed | Transpose):
        still = all(loop.source == 1 for loop in _walk(layer)[1])
    else:
        still = isinstance(layer, Pad) or np.array_equal(layer.places, np.arange(layer.places.size))
    return (
        [Reshape(inputs=layer.inputs, output=layer.output)]
        if still and layer.x.size == layer.output.size
        else []
    )


@lower.register
def _(layer: Viewed | Transpose) -> Iterator[Work]:
    (start, loops), y = _walk(layer), Location(layer.output)
    *outer, inner = loops or [PixelLoop(1)]
    if inner.source <= 1 or inner.trips > _FEW_PLANES:
        yield from copying(Location(layer.x, start), y, loops)
        return
    # Each plane is a tap, and its weights are 0 or 1. Wider pixels then take several bytes of each plane in one read.
    yield Work(
        source=Location(layer.x, start),
        rows=inner.trips,
        row_bytes=1,
        pitch=inner.source,
        loops=tuple(outer),
        tap_rows=Taps(inner.trips),
        run=1,
        channels=inner.trips,
        weights=np.eye(inner.trips, dtype=np.int8)[:, :, None, None],
        target=y,
    )


@lower.register
def _(layer: Take) -> Iterator[Work]:
    """Cuts the places into runs of one step, and takes together the runs that repeat at even steps."""
    x, y, places, done = layer.x, layer.output, layer.places.tolist(), 0
    planes, inner = math.prod(x.shape[: layer.axis]), math.prod(x.shape[layer.axis + 1 :])

    def repeats(length: int) -> tuple[int, int]:
        """How often the next `length` places come in a row, each time so much further on."""
        step, count = places[min(done + length, len(places) - 1)] - places[done], 1
        while places[done + count * length :][:length] == [
            each + count * step for each in places[done:][:length]
        ]:
            count += 1
        return count, step

    while done < len(places):
        (length, near), whole = repeats(1), PixelLoop(planes, x.size // planes, target=y.size // planes)
        count, far = repeats(length)
        runs = (
            PixelLoop(count, far * inner, target=length * inner),
            PixelLoop(length, near * inner, target=inner),
        )
        yield from copying(
            Location(x, places[done] * inner),
            Location(y, done * inner),
            [whole, *runs, PixelLoop(inner, 1, target=1)],
        )
        done += count * length
