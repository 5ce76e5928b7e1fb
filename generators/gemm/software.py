"""The GEMM as software sees it: a version for a CPU, and the registers of a third party's Stratus design for ESP."""

from tilewright.hls.binding import Binding
from tilewright.hls.values.expr import Register, as_expr

SOFTWARE = """\
for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
        uint32_t sum = 0;
        for (int p = 0; p < k; p++)
            sum += (uint32_t)a[i * k + p] * (uint32_t)b[p * n + j];
        c[i * n + j] = (int32_t)sum;
    }
"""


def stratus_binding(m: Register, n: Register, k: Register, element_bytes: int) -> Binding:
    """One buffer holds dense A, then B transposed, then C at the next multiple of 4 bytes."""
    a_bytes, b_bytes = m * k * element_bytes, n * k * element_bytes
    return Binding(
        {"gemm_k": k, "gemm_n": n, "gemm_m": m},
        {
            "b_transposed": as_expr(1),
            "a_address": as_expr(0),
            "b_address": a_bytes,
            "c_address": (a_bytes + b_bytes + (4 - element_bytes)) // 4 * 4,
            "a_stride": k * element_bytes,
            "b_stride": k * element_bytes,
            "c_stride": n * 4,
        },
        name="gemm_accelerator",
        device_id=0x095,
    )
