"""The block in C, for a CPU to be compared with. It keeps three rows of the first layer's results."""

from tilewright.generators.bottleneck.parameters import Parameters
from tilewright.generators.conv.software import defines

_SOURCE = """\
#define FINISH(sum, layer, o, zero, low) \\
    (wide = SCALED((int64_t)(sum) + (int32_t)bias##layer[o], layer, o) + (zero), (int)LIMIT(wide, low, (low) + 255))
#if TFLITE
#define TIMES(v, name) (wide = (v) * name##_multiplier, TWICE(wide, name##_exponent))
#else
const int main_zero = 0, skip_zero = 0;
#endif
#define X(row, column, i) (((uint8_t)x[((row) * width + (column)) * channels + (i)] ^ sign) - sign)
static uint8_t narrow[3][WIDTH][MID], mixed[MID];
const int sign = x_signed ? 128 : 0, depth = DEPTHWISE ? 1 : mid_channels;
int64_t wide;
for (int row = 0, ready = 0; row < height; row += STRIDE) {
    for (; ready <= row + 1 && ready < height; ready++)
        for (int column = 0; column < width; column++)
            for (int o = 0; o < mid_channels; o++) {
                int32_t sum = 0;
                for (int i = 0; i < channels; i++) sum += X(ready, column, i) * (int8_t)w1[o * channels + i];
                narrow[ready % 3][column][o] = FINISH(sum, 1, o, 0, 0);
            }
    for (int column = 0; column < width; column += STRIDE) {
        for (int o = 0; o < mid_channels; o++) {
            int32_t sum = 0;
            for (int tap = 0; tap < 9; tap++) {
                const int r = row + tap / 3 - 1, c = column + tap % 3 - 1;
                if (r < 0 || r >= height || c < 0 || c >= width) continue;
                for (int i = 0; i < depth; i++)
                    sum += narrow[r % 3][c][DEPTHWISE * o + i] * (int8_t)w2[(o * depth + i) * 9 + tap];
            }
            mixed[o] = FINISH(sum, 2, o, 0, 0);
        }
        for (int o = 0; o < OUTPUTS; o++) {
            int32_t sum = 0, skip = 0;
            for (int i = 0; i < mid_channels; i++) sum += mixed[i] * (int8_t)w3[o * mid_channels + i];
#if PROJECTS
            for (int i = 0; i < channels; i++) skip += X(row, column, i) * (int8_t)w_skip[o * channels + i];
            skip = FINISH(skip, _skip, o, skip_zero, -128);
#else
            skip = X(row, column, o);
#endif
            sum = FINISH(sum, 3, o, main_zero, -128);
#if TFLITE
            int64_t total = TIMES((sum - main_zero) * (INT64_C(1) << 20), main);
            total += TIMES((skip - skip_zero) * (INT64_C(1) << 20), skip);
            total = TIMES(total, sum) + y_zero;
#else
            const int64_t total = ROUND(sum * main_scale + skip * skip_scale, shift4);
            (void)skip_zero;
#endif
            *y++ = LIMIT(total, 0, 255);
        }
    }
}
"""


def software(p: Parameters) -> str:
    fixed = {"WIDTH": p.max_width, "MID": p.mid_channels, "STRIDE": p.stride, "PROJECTS": int(p.projects)}
    outputs = "out_channels" if p.projects else "channels"
    return defines(p.depthwise, p.rounding, **fixed, OUTPUTS=outputs) + _SOURCE
