"""Scaling a frame by a fixed ratio."""

import math
import numbers
from dataclasses import replace
from fractions import Fraction

from tilewright.hls import Stream, cast, kernel, line, lookup, place, select, stretch
from tilewright.hls.kernel import Array, Token, Value
from tilewright.hls.library.checks import need_pixels, one_of
from tilewright.hls.library.vision.borders import neighbours
from tilewright.hls.values.source import mistake

WEIGHT_FRACTION = 11
MOST_TERM, MOST_SCALE = 256, 16
HALF = Fraction(1, 2)


def resize(x: Stream, scale: float | tuple[float, float], *, interpolation: str = "linear") -> Stream:
    """`cv2.resize` by `scale`: one ratio such as `720 / 1080`, or one for the rows and one for the columns.

    `nearest` equals OpenCV's. `linear` rounds only once, and is within 1 of it.
    """
    pixel = need_pixels("resize", x)
    one_of("interpolation", interpolation, ("linear", "nearest"))
    down, across = map(
        _ratio, scale if isinstance(scale, tuple | list) and len(scale) == 2 else (scale, scale)
    )
    for axis, ratio in enumerate((down, across)):
        if ratio != 1:
            x = _linear(x, axis, ratio) if interpolation == "linear" else _picked(x, axis, ratio, Fraction(0))

    @kernel
    def resized(x: Token) -> Token:
        return cast(x, pixel, "half_up", "saturate")

    return resized(x)


def _ratio(scale: object) -> Fraction:
    if isinstance(scale, numbers.Real) and 1 / MOST_SCALE <= float(scale) <= MOST_SCALE:
        ratio = Fraction(float(scale)).limit_denominator(MOST_TERM)
        if math.isclose(ratio, scale, rel_tol=1e-9):
            return ratio
    raise mistake(
        f"resize() cannot scale by {scale!r}.",
        f"Give a ratio from 1/{MOST_SCALE} to {MOST_SCALE} whose denominator is at most {MOST_TERM}, such as 2 / 3.",
    )


def _picked(x: Stream, axis: int, ratio: Fraction, offset: Fraction) -> Stream:
    """For each output, the input that lies under the point `offset` into it."""
    sources = [math.floor((n + offset) / ratio) for n in range(ratio.numerator)]
    copies = [sources.count(n) for n in range(ratio.denominator)]
    return stretch(x, columns=copies) if axis else stretch(x, rows=copies)


def _linear(x: Stream, axis: int, ratio: Fraction) -> Stream:
    """Each output starts from the input under its centre, and leans towards one neighbour."""
    leans = [(n + HALF) / ratio % 1 - HALF for n in range(ratio.numerator)]
    if not any(leans):
        return _picked(x, axis, ratio, HALF)
    frac = next(
        (n for n in range(WEIGHT_FRACTION) if not any(lean * 2**n % 1 for lean in leans)), WEIGHT_FRACTION
    )
    size = 3 if max(leans) > 0 else 2
    # A row for every value that the bits of the phase could hold.
    table = [leans[n % len(leans)] for n in range(max(1 << (len(leans) - 1).bit_length(), 2))]
    patches = _picked(neighbours(x, (1, size) if axis else (size, 1), "replicate"), axis, ratio, HALF)

    @kernel
    def blend(patch: Array, phase: Value) -> Token:
        before, own, *after = patch[0] if axis else patch[:, 0]
        other = select(lookup([lean > 0 for lean in table], phase), after[0], before) if after else before
        mixed = own + lookup([round(abs(lean) * 2**frac) for lean in table], phase) * (other - own) / 2**frac
        # It lies between two pixels, which the ranges alone do not show.
        return cast(mixed, replace(x.type.scalar, width=x.type.width + frac, frac=x.type.frac + frac))

    return blend(patches, (place if axis else line)(patches, len(leans)))
