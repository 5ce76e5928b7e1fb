"""Procedures that the transforms must make fast or small. `benchmarks/transforms.py` measures them."""

import math

import numpy as np

from tilewright.hls import Float32, Float64, procedure


@procedure
def recurrence(u: Float64[32, 32]):
    p = np.zeros((32, 32))
    for i in range(32):
        for j in range(1, 32):
            p[i, j] = u[i, j] / (p[i, j - 1] + 2.0)
    return p


@procedure
def jacobi(a: Float32[128, 128]):
    b = np.zeros_like(a)
    for i in range(1, 127):
        for j in range(1, 127):
            b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i - 1, j] + a[i + 1, j])
    return b


@procedure
def cholesky(a: Float64[24, 24]):
    low = np.zeros((24, 24))
    for i in range(24):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= low[i, k] * low[j, k]
            low[i, j] = math.sqrt(rest) if i == j else rest / low[j, j]
    return low


def product(rows, columns, terms):
    @procedure
    def matmul(a: Float32[rows, terms], b: Float32[terms, columns]):
        c = np.zeros((rows, columns), np.float32)
        for i in range(rows):
            for j in range(columns):
                for k in range(terms):
                    c[i, j] += a[i, k] * b[k, j]
        return c

    return matmul


long_product = product(200, 220, 240)
