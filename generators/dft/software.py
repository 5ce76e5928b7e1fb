"""The transform in C, as a plain matrix product, for a CPU to be compared with."""

import numpy as np

_SOURCE = """\
enum {{ N = {n}, SHIFT = {shift} }};
static const int32_t cosine[N] = {{{cosine}}}, sine[N] = {{{sine}}};
const int64_t limit = INT64_C(1) << {top};
for (int t = 0; t < tokens; t++, x += 2 * N)
    for (int bin = 0; bin < N; bin++) {{
        int64_t sums[2] = {{0, 0}};
        for (int i = 0, turn = 0; i < N; i++, turn += turn + bin < N ? bin : bin - N) {{
            sums[0] += (int64_t)x[2 * i] * cosine[turn] - (int64_t)x[2 * i + 1] * sine[turn];
            sums[1] += (int64_t)x[2 * i] * sine[turn] + (int64_t)x[2 * i + 1] * cosine[turn];
        }}
        for (int part = 0; part < 2; part++) {{
            const int64_t rounded = (sums[part] + (INT64_C(1) << (SHIFT - 1))) >> SHIFT;
            *y++ = rounded < -limit ? -limit : rounded >= limit ? limit - 1 : rounded;
        }}
    }}
"""


def software(n: int, inverse: bool, shift: int, out_bits: int) -> str:
    angle = 2 * np.pi * np.arange(n) / n
    cosine, sine = (
        ", ".join(str(int(word)) for word in np.rint(32768 * wave))
        for wave in (np.cos(angle), np.sin(angle) * (1 if inverse else -1))
    )
    return _SOURCE.format(n=n, shift=15 + shift, top=out_bits - 1, cosine=cosine, sine=sine)
