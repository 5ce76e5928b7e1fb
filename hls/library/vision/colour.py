"""Colour: from a sensor's mosaic, and from one space to another, in OpenCV's fixed-point arithmetic."""

from tilewright.hls import (
    Signed,
    Stream,
    array,
    cast,
    kernel,
    line,
    lookup,
    maximum,
    minimum,
    place,
    reinterpret,
    select,
)
from tilewright.hls.kernel import Array, Token, Value
from tilewright.hls.library.checks import need_pixels, one_of
from tilewright.hls.library.vision.borders import neighbours
from tilewright.hls.library.vision.pixels import BYTE
from tilewright.hls.values.source import mistake

CONVERSIONS = ("rgb2gray", "gray2rgb", "rgb2bgr", "rgb2ycrcb", "ycrcb2rgb", "rgb2yuv", "yuv2rgb", "rgb2hsv")
PATTERNS = ("rggb", "grbg", "gbrg", "bggr")


@kernel
def convert_colour(pixel: Token, conversion: str) -> Token:
    """`cv2.cvtColor` on bytes, by its name in lower case, such as `rgb2gray`."""
    one_of("conversion", conversion, CONVERSIONS)
    parts = array([pixel]).ravel()
    wanted = 1 if conversion == "gray2rgb" else 3
    if len(parts) != wanted or any(
        part.type.signed or part.type.frac or part.type.width > 8 for part in parts
    ):
        raise mistake(
            f"{conversion} takes pixels of {BYTE[3] if wanted > 1 else BYTE}.",
            "Convert them with cast(), and leave an alpha channel out, as in pixel[:3].",
        )
    return cast(_converted(list(parts), conversion), BYTE, overflow="saturate")


def _converted(parts: list[Value], conversion: str) -> Value | list[Value]:
    if conversion in ("gray2rgb", "rgb2bgr"):
        return (parts * 3)[2::-1]
    if conversion.endswith("2rgb"):
        y, first, second = parts[0], parts[1] - 128, parts[2] - 128
        if conversion == "yuv2rgb":
            return [y + _scaled(n) for n in (18678 * second, -6472 * first - 9519 * second, 33292 * first)]
        return [y + _scaled(n) for n in (22987 * first, -11698 * first - 5636 * second, 29049 * second)]
    r, g, b = parts
    if conversion == "rgb2gray":
        return _scaled(9798 * r + 19235 * g + 3735 * b, 15)
    if conversion == "rgb2hsv":
        return _hsv(r, g, b)
    y = _scaled(4899 * r + 9617 * g + 1868 * b)
    differences = (
        (8061 * (b - y), 14369 * (r - y)) if conversion == "rgb2yuv" else (11682 * (r - y), 9241 * (b - y))
    )
    return [y, *(_scaled(n) + 128 for n in differences)]


def _scaled(word: Value, frac: int = 14) -> Value:
    return cast(word >> frac, Signed(32), "half_up")


def _hsv(r: Value, g: Value, b: Value) -> list[Value]:
    """The hue runs from 0 to 179."""
    value = maximum(maximum(r, g), b)
    spread = reinterpret(value - minimum(minimum(r, g), b), BYTE)
    turn = select(value == r, g - b, select(value == g, b - r + 2 * spread, r - g + 4 * spread))
    hue = _scaled(turn * lookup([0, *(round(4096 * 30 / n) for n in range(1, 256))], spread), 12)
    saturation = _scaled(spread * lookup([0, *(round(4096 * 255 / n) for n in range(1, 256))], value), 12)
    return [reinterpret(each, BYTE) for each in (hue + select(hue < 0, 180, 0), saturation, value)]


def demosaic(x: Stream, pattern: str = "rggb") -> Stream:
    """RGB from a Bayer mosaic, by bilinear interpolation. `pattern` names the top left 2 x 2 pixels, row by row.

    It equals `cv2.COLOR_BayerRGGB2RGB` and the like, but for the outermost pixels. OpenCV copies those from their
    neighbours, and here they are interpolated, with a `reflect_101` border.
    """
    pixel = need_pixels("demosaic", x)
    one_of("Bayer pattern", pattern, PATTERNS)
    if x.type.dims:
        raise mistake(
            f"demosaic() takes one word a pixel, not {x.type}.", "Declare the port as Video(Unsigned(8))."
        )
    red_row, red_column = divmod(pattern.index("r"), 2)

    @kernel
    def interpolate(p: Array, row: Value, column: Value) -> Array:
        across, down, corners = p[1, 0] + p[1, 2], p[0, 1] + p[2, 1], p[::2, ::2].sum()
        sums = across >> 1, down >> 1, across + down >> 2, corners >> 2
        across, down, cross, corners = cast(sums, pixel, "half_up")
        on_red_row, on_red_column = row == red_row, column == red_column
        is_green = on_red_row ^ on_red_column
        along, other = select(is_green, across, p[1, 1]), select(is_green, down, corners)
        colours = (
            select(on_red_row, along, other),
            select(is_green, p[1, 1], cross),
            select(on_red_row, other, along),
        )
        return cast(list(colours), pixel)

    patches = neighbours(x, 3)
    return interpolate(patches, line(patches, 2), place(patches, 2))
