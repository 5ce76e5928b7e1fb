"""Kernels on 8-bit pixels. An RGBA pixel is four bytes, with R first."""

from tilewright.hls.kernel import Array, Token, Value, cast, kernel, lookup, maximum, minimum, select
from tilewright.hls.library.checks import one_of
from tilewright.hls.values.types import Unsigned

BYTE = Unsigned(8)
RGBA = BYTE[4]


@kernel
def rgba2hue(pixel: Array, hue: str = "opencv") -> Value:
    """The hue, 0 to 255: as OpenCV's `COLOR_RGB2HSV_FULL` gives it, or as AMD's mlir-aie kernel does."""
    one_of("hue arithmetic", hue, ("opencv", "aie"))
    r, g, b = pixel[:3]
    spread = cast(maximum(maximum(r, g), b) - minimum(minimum(r, g), b), BYTE)
    if hue == "opencv":
        red, green = (r >= g) & (r >= b), g >= b
        turn = select(red, g - b, select(green, b - r, r - g)) + select(
            red, 0, select(green, 2 * spread, 4 * spread)
        )
        sixth = lookup([0, *(round(4096 * 256 / (6 * d)) for d in range(1, 256))], spread)
        return cast((turn * sixth + 2048) >> 12, BYTE)
    green, red = (g >= r) & (g >= b), r >= b
    base = select(spread == 0, 0, select(green, 171, select(red, 1, 341)))
    difference = select(green, b - r, select(red, g - b, r - g))
    sixth = lookup([0, *(43520 // d for d in range(1, 256))], spread)
    return cast((512 * base + difference * sixth) >> 10, BYTE)


@kernel
def threshold(value: Token, level: Token | int, kind: str = "binary", maxval: Token | int = 255) -> Token:
    """OpenCV's five thresholds, each of which tests `value > level`."""
    results = {
        "binary": (maxval, 0),
        "binary_inv": (0, maxval),
        "trunc": (level, value),
        "tozero": (value, 0),
        "tozero_inv": (0, value),
    }
    one_of("threshold", kind, results)
    return select(value > level, *results[kind])


@kernel
def in_range(value: Token, low: Token, high: Token) -> Token:
    """255 from `low` to `high`, else 0. Where `low` is above `high` the range wraps round, as hues do."""
    above, below = threshold(value, low - 1), threshold(value, high, "binary_inv")
    return select(low > high, above | below, above & below)


@kernel
def bitwise_or(a: Token, b: Token) -> Token:
    return a | b


@kernel
def bitwise_and(a: Token, b: Token) -> Token:
    return a & b


@kernel
def gray2rgba(gray: Value) -> list[Value | int]:
    """An opaque grey pixel."""
    return [gray, gray, gray, 255]
