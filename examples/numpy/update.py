"""A scaled matrix product as three loops, as written for Numba. Each sum keeps its order."""

import numpy as np


def update(c, a, b, alpha, beta):
    rows, columns = c.shape
    for i in range(rows):
        for j in range(columns):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = alpha * total + beta * c[i, j]


def example(rng):
    shapes = {"c": (100, 120), "a": (100, 110), "b": (110, 120)}
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()} | {
        "alpha": 1.5,
        "beta": 0.25,
    }
