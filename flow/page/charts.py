"""Axes, line charts and pictures."""

import base64
import io
import math
from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from tilewright.errors import InputError
from tilewright.flow.page.svg import FAINT, GRID, SERIES, label, picture, tag
from tilewright.hls.interface.insight import Picture, Plot

_MOST_POINTS = 2000
_MOST_PIXELS = 640


class AxisScale:
    """Maps values onto the pixels from `start` to `end`, with round ticks."""

    def __init__(self, values: ArrayLike, start: float, end: float, *, log: bool = False) -> None:
        array = np.asarray(values, float).ravel()
        array = array[np.isfinite(array)]
        low, high = (float(array.min()), float(array.max())) if array.size else (0.0, 1.0)
        self.start, self.end, self.log = start, end, log and low > 0 and high > 4 * low
        if self.log:
            self.low, self.high = low / 1.2, high * 1.2
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            ticks = [
                digit * 10.0**power
                for power in decades
                for digit in (1, 2, 5)[: 1 if len(decades) > 5 else 3]
            ]
        else:
            margin = 0.06 * (high - low) * log if high > low else abs(high) / 10 or 1
            self.low, self.high = low - margin, high + margin
            power = 10.0 ** math.floor(math.log10((self.high - self.low) / 6))
            step = next(n * power for n in (1, 2, 5, 10) if (self.high - self.low) / (n * power) <= 7)
            ticks = [n * step for n in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        self.ticks = [tick for tick in ticks if self.low <= tick <= self.high]

    def __call__(self, value: float) -> float:
        low, high, value = (math.log(v) if self.log else v for v in (self.low, self.high, value))
        return self.start + (self.end - self.start) * (value - low) / (high - low)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def axes(x: AxisScale, y: AxisScale, x_label: str, y_label: str) -> Iterator[Markup]:
    for tick in x.ticks:
        yield tag("line", x1=x(tick), x2=x(tick), y1=y.start, y2=y.end, stroke=GRID)
        yield label(number(tick), x(tick), y.start + 16, "middle", FAINT)
    for tick in y.ticks:
        yield tag("line", x1=x.start, x2=x.end, y1=y(tick), y2=y(tick), stroke=GRID)
        yield label(number(tick), x.start - 6, y(tick) + 4, "end", FAINT)
    yield tag("path", d=f"M{x.start} {y.end}V{y.start}H{x.end}", fill="none", stroke=FAINT)
    yield label(x_label, (x.start + x.end) / 2, y.start + 36, "middle")
    yield label(y_label, -(y.start + y.end) / 2, 14, "middle", transform="rotate(-90)")


def legend(entries: Sequence[tuple[str, str]], left: float, top: float) -> Iterator[Markup]:
    """A row of names, each after a patch of its colour."""
    for name, colour in entries:
        yield tag("rect", x=left, y=top - 9, width=10, height=10, rx=2, fill=colour)
        yield label(name, left + 14, top)
        left += 28 + 6.8 * len(name)


def line_chart(plot: Plot) -> Markup:
    along = np.asarray(plot.x, float)
    curves = {name: np.asarray(values, float) for name, values in plot.curves.items()}
    if along.ndim != 1 or not curves or any(values.shape != along.shape for values in curves.values()):
        raise InputError(f"Plot {plot.title!r} needs one or more curves, each with a value for every x.")
    x, y = AxisScale(along, 68, 500, log=plot.log), AxisScale(list(curves.values()), 250, 32, log=plot.log)
    colours = [(name, SERIES[index % len(SERIES)]) for index, name in enumerate(curves)]
    parts = [*axes(x, y, plot.x_label, plot.y_label), *legend(colours, 68, 16)]
    for (_, colour), values in zip(colours, curves.values(), strict=True):
        kept = np.flatnonzero(np.isfinite(values) & np.isfinite(along))
        # Of each run of points, the lowest and the highest stay, so that no peak is lost.
        runs = np.array_split(kept, min(len(kept), _MOST_POINTS // 2)) if len(kept) else []
        shown = sorted({run[pick(values[run])] for run in runs for pick in (np.argmin, np.argmax)})
        points = " ".join(f"{x(along[n]):.1f},{y(values[n]):.1f}" for n in shown)
        parts.append(tag("polyline", points=points, fill="none", stroke=colour, stroke_width=1.6))
    return picture(plot.title, 520, 295, parts)


def png_address(image: Picture) -> str:
    """A `data:` address of the picture, thinned out if it is large."""
    from PIL import Image

    pixels = np.asarray(image.pixels)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise InputError(
            f"Picture {image.title!r} must have the shape (height, width), or 3 or 4 channels after that, "
            f"not {pixels.shape}."
        )
    step = -(-max(pixels.shape[:2]) // _MOST_PIXELS)
    pixels = pixels[::step, ::step].clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).save(png := io.BytesIO(), "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
