"""The block in C, for a CPU to be compared with. It keeps three rows of the first layer's results."""

from tilewright.generators.bottleneck.parameters import Parameters

_SOURCE = """\
#define ROUND(v, shift) (((v) + (INT64_C(1) << (shift) >> 1)) >> (shift))
#define CLAMP(v, low) ((v) < (low) ? (low) : (v) > (low) + 255 ? (low) + 255 : (int)(v))
#define FINISH(sum, layer, o, low) \\
    CLAMP(ROUND(((int64_t)(sum) + (int32_t)bias##layer[o]) * scale##layer[o], shift##layer), low)
#define X(row, column, i) (((uint8_t)x[((row) * width + (column)) * channels + (i)] ^ sign) - sign)
static uint8_t narrow[3][WIDTH][MID], mixed[MID];
const int sign = x_signed ? 128 : 0;
for (int row = 0, ready = 0; row < height; row += STRIDE) {
    for (; ready <= row + 1 && ready < height; ready++)
        for (int column = 0; column < width; column++)
            for (int o = 0; o < mid_channels; o++) {
                int32_t sum = 0;
                for (int i = 0; i < channels; i++) sum += X(ready, column, i) * (int8_t)w1[o * channels + i];
                narrow[ready % 3][column][o] = FINISH(sum, 1, o, 0);
            }
    for (int column = 0; column < width; column += STRIDE) {
        for (int o = 0; o < mid_channels; o++) {
            int32_t sum = 0;
            for (int tap = 0; tap < 9; tap++) {
                const int r = row + tap / 3 - 1, c = column + tap % 3 - 1;
                if (r < 0 || r >= height || c < 0 || c >= width) continue;
                for (int i = 0; i < mid_channels; i++)
                    sum += narrow[r % 3][c][i] * (int8_t)w2[(o * mid_channels + i) * 9 + tap];
            }
            mixed[o] = FINISH(sum, 2, o, 0);
        }
        for (int o = 0; o < OUTPUTS; o++) {
            int32_t sum = 0, skip = 0;
            for (int i = 0; i < mid_channels; i++) sum += mixed[i] * (int8_t)w3[o * mid_channels + i];
#if PROJECTS
            for (int i = 0; i < channels; i++) skip += X(row, column, i) * (int8_t)w_skip[o * channels + i];
            skip = FINISH(skip, _skip, o, -128);
#else
            skip = X(row, column, o);
#endif
            *y++ = CLAMP(ROUND(FINISH(sum, 3, o, -128) * main_scale + skip * skip_scale, shift4), 0);
        }
    }
}
"""


def software(p: Parameters) -> str:
    fixed = {"WIDTH": p.max_width, "MID": p.mid_channels, "STRIDE": p.stride, "PROJECTS": int(p.projects)}
    outputs = f"#define OUTPUTS {'out_channels' if p.projects else 'channels'}\n"
    return "".join(f"#define {name} {value}\n" for name, value in fixed.items()) + outputs + _SOURCE
