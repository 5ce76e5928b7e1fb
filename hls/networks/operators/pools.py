"""Pooling over a window of a map."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from tilewright.formats.networks.layers import (
    Layer,
    Window,
    require,
)
from tilewright.formats.networks.onnx_graph import (
    OnnxGraph,
    Proto,
    StoredTensor,
    attributes,
)
from tilewright.formats.networks.onnx_operands import SLIDING, on_map, onnx_window
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks import scaling
from tilewright.hls.networks.lowering import (
    lower,
    sliding,
)
from tilewright.hls.networks.reference import (
    Array,
    meaning,
    rescaled,
    taps_of,
)
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Work


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Layer):
    """The largest or the mean of the taps inside the map. As in TFLite, it works on the bytes as they are."""

    window: Window
    largest: bool
    rescales: bool = False
    """Whether a mean is of the real values, and is rounded to the output's steps."""
    counts_padding: bool = False

    def shape(self) -> tuple[int, ...]:
        window = self.window
        require(window.dilation == (1, 1), "a pool cannot be dilated")
        pads = zip((*window.before, *window.after), 2 * window.size, strict=True)
        require(all(pad < size for pad, size in pads), "its padding must be less than its kernel")
        require(math.prod(window.size) < 1 << 16, "a pool may have at most 65,535 taps")
        # TFLite Micro allows the scales this much difference.
        same = self.x.zero == self.output.zero and abs(self.x.scale - self.output.scale) <= 1e-6
        require(same or self.rescales, "its input and output must share one scale")
        return (self.x.shape[0], *window.places(self.x.shape), self.x.shape[3])

    @property
    def kind(self) -> str:
        return "max pool" if self.largest else "average pool"


@reads_tflite("AVERAGE_POOL_2D", "MAX_POOL_2D")
def _tflite_pool(op: TfliteOperator) -> Layer:
    options = op.options("Pool2DOptions", 6)
    ends = op.ends(1, options)
    window = op.window(options, (options.FilterHeight(), options.FilterWidth()))
    return Pool(**ends, window=window, largest=op.name == "MAX_POOL_2D")


@reads_onnx(
    "AveragePool",
    "MaxPool",
    "GlobalMaxPool",
    attributes=(*SLIDING, "ceil_mode", "count_include_pad", "storage_order"),
)
@on_map
def _onnx_pool(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given = attributes(node)
    require(not any(node.output[1:]), "it cannot give indices")
    window = onnx_window(node, tuple(given.get("kernel_shape", x.shape[2:])), x)
    shape = (x.shape[0], *window.places(x.activation.shape), x.shape[1])
    if "Max" in node.op_type:
        return graph.add(Pool, [x], shape, window=window, largest=True)
    (steps, clip), counts = graph.result(node), bool(given.get("count_include_pad"))
    options = {"window": window, "largest": False, "rescales": True, "counts_padding": counts}
    return graph.add(Pool, [x], shape, steps, clip=clip, **options)  # type: ignore[arg-type]


@meaning.register
def _(layer: Pool, x: Array) -> Array:
    if layer.largest:
        return np.asarray(taps_of(x, layer.window, -128).max(axis=(4, 5)))
    count = taps_of(np.ones_like(x[..., :1]), layer.window, int(layer.counts_padding)).sum(axis=(4, 5))
    if layer.rescales:
        sums = taps_of(x - layer.x.zero, layer.window).sum(axis=(4, 5))
        return rescaled(sums, layer.x.scale / layer.output.scale / count) + layer.output.zero
    sums = taps_of(x, layer.window).sum(axis=(4, 5))
    return np.asarray(np.sign(sums) * ((np.abs(sums) + count // 2) // count))


@lower.register
def _(layer: Pool) -> Iterator[Work]:
    work, x, y, window = sliding(layer, layer.window), layer.x, layer.output, layer.window
    if layer.largest:
        yield replace(work, largest=True, source_zero=-128, zero=-128)
        return

    def bands(axis: int) -> Iterator[tuple[int, int, int]]:
        """The first and the count of each run of outputs that have as many taps, and those taps."""
        starts = np.arange(y.shape[1 + axis]) * window.stride[axis] - window.before[axis]
        places = starts[:, None] + np.arange(window.size[axis])
        inside = ((places >= 0) & (places < x.shape[1 + axis]) | layer.counts_padding).sum(axis=1).tolist()
        for taps, run in groupby(range(len(inside)), inside.__getitem__):
            outputs = list(run)
            yield outputs[0], len(outputs), taps

    if layer.rescales:
        work = replace(work, source_zero=x.zero, zero=y.zero)
    for row, rows, tall in bands(0):
        for column, columns, wide in bands(1):
            part, count = work.part(1, row, rows).part(2, column, columns), tall * wide
            if layer.rescales:
                yield replace(part, scales=[Scale.of(x.scale / y.scale / count)])
            else:
                yield replace(part, weights=scaling.POOL_WEIGHT, scales=[Scale.dividing(count)])
