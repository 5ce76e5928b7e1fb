"""Resizing a map, to its nearest pixel or between the nearest four."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from tilewright.formats.networks.layers import (
    Layer,
    Window,
    require,
)
from tilewright.formats.networks.operators import reads_tflite
from tilewright.formats.networks.tflite_operator import TfliteOperator
from tilewright.hls.networks.engine import DIGIT_BITS, DIGITS
from tilewright.hls.networks.lowering import (
    lower,
    sliding,
)
from tilewright.hls.networks.operators.moves import takes
from tilewright.hls.networks.reference import (
    Array,
    halved,
    meaning,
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
