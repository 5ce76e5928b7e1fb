"""What a whole frame holds."""

from tilewright.hls import Stream, Unsigned, bincount, cast, kernel
from tilewright.hls.kernel import Value
from tilewright.hls.library.checks import need_pixels, power_of_two
from tilewright.hls.values.source import mistake


def histogram(x: Stream, bins: int | None = None) -> Stream:
    """`cv2.calcHist` over the whole range of a pixel: for each frame, one line of `bins` counts.

    `bins` is a power of two, by default one for each value.
    """
    pixel = need_pixels("histogram", x)
    if x.type.dims or pixel.signed:
        raise mistake(
            f"histogram() takes one unsigned word a pixel, not {x.type}.", "Take one channel in a kernel."
        )
    most = 1 << min(pixel.width, 16)
    bits = (
        power_of_two("histogram", "bins", 1 << pixel.width if bins is None else bins, 2, most).bit_length()
        - 1
    )

    @kernel
    def bin_of(x: Value) -> Value:
        return cast(x.bits(pixel.width - bits, pixel.width), Unsigned(bits))

    return bincount(bin_of(x))
