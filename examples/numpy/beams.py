"""The mean power of an antenna array's beams, in decibels, on complex samples."""

import numpy as np


def beams(weights, samples):
    formed = np.einsum("ba,ta->bt", weights.conj(), samples)
    return 10 * np.log10(np.mean(np.abs(formed) ** 2, axis=1))


def example(rng):
    shapes = {"weights": (24, 32), "samples": (600, 32)}
    return {
        name: (rng.standard_normal((*shape, 2)) @ [1, 1j]).astype(np.complex64)
        for name, shape in shapes.items()
    }
