"""The transform in C, bit for bit, for a CPU to be compared with."""

import numpy as np

from tilewright.generators.fft.parameters import Parameters

_SOURCE = """\
enum {{ N = {p.n}, STAGES = {stages}, RE = {p.inverse:d}, IM = 1 - RE, NATURAL = {natural:d}, SCALED = {scaled:d} }};
static const int32_t cosine[N] = {{{cosine}}};
static const int drops[] = {{{drops}}};
static int64_t z[N][2];
const int64_t limit = INT64_C(1) << {top};
for (int t = 0; t < tokens; t++, x += 2 * N, y += 2 * N) {{
    for (int i = 0; i < N; i++)
        z[i][0] = x[2 * i + RE], z[i][1] = x[2 * i + IM];
    for (int size = N, pass = 0; size > 1; size /= 4, pass++) {{
        for (int half = size / 2; half > 0 && half >= size / 4; half /= 2)
            for (int i = 0; i < N; i++) {{
                if (i & half)
                    continue;
                const int turned = half < size / 2 && (i & size / 2);
                const int64_t b[2] = {{z[i + half][turned], turned ? -z[i + half][0] : z[i + half][1]}};
                for (int part = 0; part < 2; part++)
                    z[i + half][part] = z[i][part] - b[part], z[i][part] += b[part];
            }}
        for (int i = 0, drop = drops[pass]; i < N; i++) {{
            if (size > 4) {{
                const int turn = (i & (size / 4 - 1)) * (!!(i & size / 2) + 2 * !!(i & size / 4)) * (N / size);
                const int64_t c = cosine[turn], s = cosine[(turn + N / 4) % N], re = z[i][0];
                z[i][0] = re * c - z[i][1] * s, z[i][1] = re * s + z[i][1] * c;
            }}
            for (int part = 0; part < 2; part++) {{
                int64_t v = z[i][part];
                if (drop > 0)
                    v = (v + (INT64_C(1) << (drop - 1)) - (size > 4 && !(v >> drop & 1))) >> drop;
                else
                    v *= INT64_C(1) << -drop;
                z[i][part] = !SCALED && size > 4 ? v : v < -limit ? -limit : v >= limit ? limit - 1 : v;
            }}
        }}
    }}
    for (int i = 0; i < N; i++) {{
        int bin = 0;
        for (int bit = 0; bit < STAGES; bit++)
            bin |= (i >> bit & 1) << (NATURAL ? STAGES - 1 - bit : bit);
        y[2 * bin + RE] = z[i][0], y[2 * bin + IM] = z[i][1];
    }}
}}
"""


def software(p: Parameters) -> str:
    stages, unit, drops = p.n.bit_length() - 1, 0, []
    for number, left in enumerate(range(stages - 2, -2, -2)):
        inner = min(p.shift - (left + 1) // 2 - p.guard_bits, 9 + stages - left) if left > 0 else p.shift
        wanted = sum(p.scaling[: number + 1]) if p.scaling else inner
        drops.append(wanted - unit + 16 * (left > 0))
        unit = wanted
    cosine = np.rint(65536 * np.cos(2 * np.pi * np.arange(p.n) / p.n)).astype(int)
    return _SOURCE.format(
        p=p,
        stages=stages,
        natural=p.order == "natural",
        scaled=bool(p.scaling),
        cosine=", ".join(map(str, cosine)),
        drops=", ".join(map(str, drops)),
        top=p.out_bits - 1,
    )
