"""One layer in C, for a CPU to be compared with."""

from tilewright.generators.conv.rounding import Rounding

MACROS = """\
#define ROUND(v, shift) (((v) + (INT64_C(1) << (shift) >> 1)) >> (shift))
#define LIMIT(v, low, high) ((v) < (low) ? (low) : (v) > (high) ? (high) : (v))
#define AWAY(v, shift) ((v) < 0 ? -ROUND(-(v), shift) : ROUND(v, shift))
#define TWICE(product, e) ((e) < 0 ? AWAY(ROUND(product, 31), (e) < -40 ? 40 : -(e)) \\
    : (e) < 32 ? ROUND(product, 31 - (e)) : LIMIT(product, -512, 512) * (1 << ((e) > 40 ? 9 : (e) - 31)))
#if TFLITE
#define SCALED(sum, layer, o) TWICE((sum) * (int32_t)multiplier##layer[o], (int8_t)exponent##layer[o])
#else
#define SCALED(sum, layer, o) ROUND((sum) * scale##layer[o], shift##layer)
#endif
"""

_SOURCE = """\
#if DEPTHWISE
const int out_channels = in_channels, depth = 1;
#else
const int depth = in_channels;
#endif
const int low = relu ? y_zero : -128, high = relu && y_zero >= 0 ? 255 : 127, sign = x_signed ? 128 : 0;
for (int row = -pad_top; row + kernel_height <= height + pad_bottom; row += stride)
    for (int column = -pad_left; column + kernel_width <= width + pad_right; column += stride)
        for (int o = 0; o < out_channels; o++) {
            const int taps = kernel_height * kernel_width;
            int64_t sum = (int32_t)bias[o];
            for (int r = row, tap = 0; r < row + kernel_height; r++)
                for (int c = column; c < column + kernel_width; c++, tap++) {
                    const int inside = r >= 0 && r < height && c >= 0 && c < width;
                    int32_t part = 0;
                    const int first = (r * width + c) * in_channels + DEPTHWISE * o;
                    for (int i = 0; i < depth; i++)
                        part += (inside ? ((uint8_t)x[first + i] ^ sign) - sign : pad_value)
                                * (int8_t)w[(o * depth + i) * taps + tap];
                    sum += part;
                }
            sum = SCALED(sum, , o) + y_zero;
#if TFLITE
            sum = LIMIT(sum, y_min, y_max);
#endif
            *y++ = LIMIT(sum, low, high);
        }
"""


def defines(depthwise: bool, rounding: Rounding, **others: int | str) -> str:
    fixed = {"DEPTHWISE": int(depthwise), "TFLITE": int(rounding == "tflite"), **others}
    return "".join(f"#define {name} {value}\n" for name, value in fixed.items()) + MACROS


def software(depthwise: bool, rounding: Rounding) -> str:
    return defines(depthwise, rounding) + _SOURCE
