"""The filter in C, for a CPU to be compared with."""

import numpy as np

from tilewright.generators.fir.parameters import Parameters

_SOURCE = """\
enum {{ TAPS = {count}, UP = {p.up}, DOWN = {p.down}, CHANNELS = {p.channels}, SHIFT = {p.shift} }};
enum {{ X_PARTS = {x_parts}, TAP_PARTS = {tap_parts}, Y_PARTS = {y_parts} }};
{storage}const int32_t taps[TAPS * TAP_PARTS] = {{{table}}};
const int64_t limit = INT64_C(1) << {top};
for (int at = 0; at < (int)tokens / CHANNELS * UP; at += DOWN)
    for (int channel = 0; channel < CHANNELS; channel++) {{
        int64_t sums[3] = {{0, 0, 0}};
        for (int k = at % UP, n = at / UP; k < TAPS && n >= 0; k += UP, n--)
            for (int a = 0; a < TAP_PARTS; a++)
                for (int b = 0; b < X_PARTS; b++)
                    sums[a + b] += (int64_t)taps[k * TAP_PARTS + a] * x[(n * CHANNELS + channel) * X_PARTS + b];
        sums[0] -= sums[2];
        for (int part = 0; part < Y_PARTS; part++) {{
            const int64_t rounded = (sums[part] + (INT64_C(1) << SHIFT >> 1)) >> SHIFT;
            *y++ = rounded < -limit ? -limit : rounded >= limit ? limit - 1 : rounded;
        }}
    }}
"""


def software(p: Parameters, taps: np.ndarray, registers: list[str]) -> str:
    """`registers` name the words of loadable taps."""
    return _SOURCE.format(
        p=p,
        count=len(taps),
        x_parts=1 + p.complex,
        tap_parts=taps.ndim,
        y_parts=max(1 + p.complex, taps.ndim),
        storage="" if registers else "static ",
        table=", ".join(registers or map(str, taps.ravel())),
        top=(p.out_bits or 63) - 1,
    )
