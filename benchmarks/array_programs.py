"""NumPy functions whose figures stand beside those of other tools."""

import numpy as np


def scaled(a, b, c):
    return 1.5 * (a @ b) + 1.25 * c


def three_products(a, b, c, d):
    return (a @ b) @ (c @ d)


def normal(a, x):
    return a.T @ (a @ x)


def counts(data):
    return np.bincount(data, minlength=256)


def counts_by_loop(data):
    found = np.zeros(256, np.int32)
    for value in data:
        found[value] += 1
    return found
