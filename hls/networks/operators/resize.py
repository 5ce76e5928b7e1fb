"""Resizing a map, to its nearest pixel or between the nearest four."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from tilewright.formats.networks.layers import (
    MOST_ELEMENTS,
    Layer,
    Reshape,
    Window,
    require,
)
from tilewright.formats.networks.onnx_graph import RESIZES, OnnxGraph, Proto, StoredTensor, attributes
from tilewright.formats.networks.operators import reads_onnx, reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks.engine import DIGIT_BITS, DIGITS
from tilewright.hls.networks.lowering import (
    lower,
    sliding,
)
from tilewright.hls.networks.operators.moves import Take, takes
from tilewright.hls.networks.reference import (
    Array,
    halved,
    meaning,
    split_ratio,
)
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import PixelLoop, Taps, Work

STEP = 1 << 10
"""A place between two pixels counts in such parts."""
_LARGEST_WEIGHT = (1 << DIGIT_BITS) - 1


class Between(NamedTuple):
    """A place along one axis: `share` of the way, in `STEP`s, from pixel `low` to the next."""

    low: int
    share: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Bilinear(Layer):
    """It works on the bytes as they are, and rounds ties away from 0."""

    places: tuple[Sequence[Between], Sequence[Between]]
    """Of each row and each column of the output."""

    def shape(self) -> tuple[int, ...]:
        require(len(self.x.shape) == 4, "it takes a 2-D map")
        return (self.x.shape[0], *map(len, self.places), self.x.shape[3])

    @property
    def kind(self) -> str:
        return "resize"


def between(place: int, size: int) -> Between:
    """For a `place` in `STEP`s. One past the map's edge takes the pixel at the edge."""
    return Between(*divmod(min(max(place, 0), (size - 1) * STEP), STEP))


@reads_tflite("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR", inputs=(2, 2))
def _tflite_resize(op: TfliteOperator) -> list[Layer]:
    x, y, nearest = op.activation(0), op.output(), op.name != "RESIZE_BILINEAR"
    options = op.options(*("ResizeNearestNeighborOptions", 2) if nearest else ("ResizeBilinearOptions", 4))
    corners, centres = options.AlignCorners(), options.HalfPixelCenters()
    require(len(x.shape) == len(y.shape) == 4, "it takes a 2-D map")
    require(nearest or not (corners and centres), "it cannot have both align_corners and half_pixel_centers")
    spans = [(x.shape[n], y.shape[n], int(corners and y.shape[n] > 1)) for n in (1, 2)]
    if nearest:
        places = {}
        for axis, (old, new, less) in enumerate(spans, 1):
            real = (np.arange(new, dtype=np.float32) + centres / 2) * (
                np.float32(old - less) / np.float32(new - less)
            )
            places[axis] = np.minimum(np.floor(real.astype(np.float64) + corners / 2), old - 1).astype(int)
        return takes(x, y, places, "resize")
    steps = [(STEP * (old - less) + (new - less) // 2) // (new - less) for old, new, less in spans]
    down, across = (
        [between(n * step + centres * (step // 2 - STEP // 2), old) for n in range(new)]
        for (old, new, _), step in zip(spans, steps, strict=True)
    )
    return [Bilinear(inputs=(x,), output=y, places=(down, across))]


@dataclass(frozen=True, eq=False, kw_only=True)
class RescaledBilinear(Bilinear):
    """It works on the real values, and rounds once, to the output's steps."""


def _onnx_places(mode: str, old: int, new: int, scale: float) -> Array:
    """Where each output lies in the input, in float32 as onnxruntime has it."""
    at, ratio, half = np.arange(new, dtype=np.float32), np.float32(scale), np.float32(0.5)
    centred = (at + half) / ratio - half
    modes = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + np.float32(old / 2 * (1 - new / (scale * old))),
        "pytorch_half_pixel": centred * (new > 1),
        "align_corners": at * np.float32(old - 1) / np.float32(max(new - 1, 1)),
        "asymmetric": at / ratio,
        "tf_half_pixel_for_nn": (at + half) / ratio,
    }
    require(
        mode in modes, f"its coordinate_transformation_mode is {mode}, and must be one of {', '.join(modes)}"
    )
    return np.asarray(modes[mode], np.float64)


_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@reads_onnx(
    *RESIZES,
    attributes=(
        *("mode", "coordinate_transformation_mode", "nearest_mode", "axes", "scales", "antialias"),
        *("keep_aspect_ratio_policy", "cubic_coeff_a", "exclude_outside", "extrapolation_value"),
    ),
)
def _onnx_resize(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given: dict[str, Any] = {
        key: value.decode() if isinstance(value, bytes) else value for key, value in attributes(node).items()
    }
    mode, early, rank = given.get("mode", "nearest"), graph.opset < 11, len(x.shape)
    require(mode in ("nearest", "linear"), f"its mode is {mode}, and must be nearest or linear")
    require(not given.get("antialias"), "it cannot have antialias")
    require(given.get("keep_aspect_ratio_policy", "stretch") == "stretch", "it cannot keep the aspect ratio")
    scales, sizes = (
        graph.operand(node, 1 if early else 2, given.get("scales", [])),
        graph.operand(node, 3, []),
    )
    transform = "asymmetric" if early else given.get("coordinate_transformation_mode", "half_pixel")
    places, grows = {}, {}
    for axis, number in zip(given.get("axes", range(rank)), sizes if len(sizes) else scales, strict=True):
        old = x.shape[axis]
        new, scale = (int(number), number / old) if len(sizes) else (int(np.float32(old) * number), number)
        require(0 < new <= MOST_ELEMENTS, f"it gives an axis of {new} values")
        if scale != 1:
            places[axis % rank], grows[axis % rank] = _onnx_places(transform, old, new, scale), scale > 1
    if mode == "linear" and places:
        return _onnx_bilinear(graph, node, x, places)
    for axis, at in places.items():
        rounding = given.get(
            "nearest_mode", ("floor" if grows[axis] else "ceil") if early else "round_prefer_floor"
        )
        require(rounding in _NEAREST, f"its nearest_mode is {rounding}")
        shape = [len(at) if n == x.order[axis] else size for n, size in enumerate(x.activation.shape)]
        own = np.clip(_NEAREST[rounding](at), 0, x.shape[axis] - 1).astype(int)
        x = graph.add(Take, [x], shape, axis=x.order[axis], places=own, name="resize")
    return x


def _onnx_bilinear(graph: OnnxGraph, node: Proto, x: StoredTensor, places: dict[int, Array]) -> StoredTensor:
    steps = x.steps if x.integers or graph.is_last(node) else graph.steps_of(node)
    first = min(min(places), len(x.shape) - 2)
    require(first >= 0 and max(places) <= first + 1, "it can only interpolate along two neighbouring axes")
    # The axes of a map lie between its batch and its channels.
    others = [axis for axis in range(len(x.shape)) if axis not in (first, first + 1)]
    x = graph.stored_as(x, np.argsort([*others[:1], first, first + 1, *others[1:]]).tolist())
    shape, start = list(x.activation.shape), x.order[first]
    outer, inner = math.prod(shape[:start]), math.prod(shape[start + 2 :])
    maps = graph.add(Reshape, [x], (outer, *shape[start : start + 2], inner))
    down, across = (
        [between(round(at * STEP), x.shape[axis]) for at in places.get(axis, range(x.shape[axis]))]
        for axis in (first, first + 1)
    )
    shape[start : start + 2] = len(down), len(across)
    kind = Bilinear if steps[:2] == x.steps[:2] else RescaledBilinear
    y = graph.add(kind, [maps], (outer, len(down), len(across), inner), steps, places=(down, across))
    return graph.add(Reshape, [y], shape)


@meaning.register
def _(layer: RescaledBilinear, x: Array) -> Array:
    multiplier, exponent = split_ratio(layer.x.scale / layer.output.scale)
    # Raised so far, the plain layer gives its sums as they are.
    sums = meaning.dispatch(Bilinear)(layer, (x - layer.x.zero) * STEP**2)
    return np.asarray(((sums * multiplier >> 50 - exponent) + 1 >> 1) + layer.output.zero)


@lower.register
def _(layer: RescaledBilinear) -> Iterator[Work]:
    ratio = Scale.of(layer.x.scale / layer.output.scale)
    for work in lower.dispatch(Bilinear)(layer):
        scale = Scale(ratio.multiplier, ratio.shift + work.scales[0].shift - 30, False)
        yield replace(work, source_zero=layer.x.zero, zero=layer.output.zero, scales=[scale])


@meaning.register
def _(layer: Bilinear, x: Array) -> Array:
    for axis, places in enumerate(layer.places, 1):
        low, share = np.array(places).T
        share, high = np.expand_dims(share, tuple(range(1, 4 - axis))), np.minimum(low + 1, x.shape[axis] - 1)
        x = np.take(x, low, axis) * (STEP - share) + np.take(x, high, axis) * share
    return halved(x, 20)


def _runs(places: Sequence[Between]) -> Iterator[tuple[range, int, int, int]]:
    """The outputs along an axis that have one share and lie at even steps, with their first lower pixel, its
    step, and that share."""
    for share in dict.fromkeys(each.share for each in places):
        left = [n for n, each in enumerate(places) if each.share == share]
        while left:
            steps = [(b - a, places[b].low - places[a].low) for a, b in pairwise(left)] or [(1, 0)]
            count = min(
                next((n for n, step in enumerate(steps) if step != steps[0]), len(steps)) + 1, len(left)
            )
            yield range(left[0], left[count - 1] + 1, steps[0][0]), places[left[0]].low, steps[0][1], share
            left = left[count:]


@lower.register
def _(layer: Bilinear) -> Iterator[Work]:
    """A work for each pair of runs. Weights that are not bytes, even in their lowest terms, are cut into digits."""
    work, depth = sliding(layer, Window((2, 2))), layer.x.shape[3]
    planes, rows, columns = work.loops
    for (ys, top, y_step, down), (xs, left, x_step, across) in product(*map(_runs, layer.places)):
        tall, wide = ([STEP - share, share][: 1 + bool(share)] for share in (down, across))
        weights = np.outer(tall, wide)
        common = int(np.gcd.reduce(weights, axis=None))
        weights, shift = weights // common, 50 - (common.bit_length() - 1)
        digits = 1 if weights.max() <= 255 else DIGITS
        cut = (
            [weights >> n * DIGIT_BITS & _LARGEST_WEIGHT for n in range(digits)] if digits > 1 else [weights]
        )
        yield replace(
            work,
            top=top,
            left=left * depth,
            loops=(
                planes,
                PixelLoop(len(ys), down=y_step, target=ys.step * rows.target),
                PixelLoop(len(xs), across=x_step * depth, target=xs.step * columns.target),
            ),
            tap_rows=Taps(weights.shape[0]),
            tap_columns=Taps(weights.shape[1], depth),
            digits=digits,
            weights=np.stack(cut, axis=-1)
            .astype(np.int16)
            .reshape(1, len(weights), -1)
            .repeat(depth, axis=0),
            # Being a little too large, the multiplier sends ties away from 0.
            scales=[Scale((1 << 30) + 1, shift, False)],
            target=work.target.after(ys.start * rows.target + xs.start * columns.target),
        )
